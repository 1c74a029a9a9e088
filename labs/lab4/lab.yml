title: "Lab 4: Several nodes"
summary: >-
  Take the GPT to a cluster. Write its batch script, find the rank that holds up the others and the one that hangs them,
  predict how far it will scale, and bring it back after a failure.

title: "Lab 6: A GPT at full speed"
summary: >-
  How to train a real GPT fast on one GPU. The whole lab covers its arithmetic, its memory and the cost of launches, and
  ends with a race against a compiled PyTorch loop.

title: "Lab 6: A GPT at full speed"
summary: >-
  Train a real GPT on one GPU. Count its arithmetic and its memory, mend what the profiler shows, remove the cost of
  launches, and then race a compiled PyTorch loop.

title: "Lab 6: A GPT at full speed"
summary: >-
  How to train a real GPT fast on one GPU. The whole lab covers its arithmetic, its memory and the cost of launches, and
  ends with a race against a compiled PyTorch loop.
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.
  - Lab 6 needs Triton on a GPU.

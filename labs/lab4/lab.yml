title: "Lab 4: Several nodes"
summary: >-
  How to train a GPT on a cluster. The whole lab covers the batch script, finding a rank that slows or hangs the others,
  predicting how far a job will scale, resuming after a failure, and training with Megatron-Core.
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.

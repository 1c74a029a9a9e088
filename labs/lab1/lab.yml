title: "Lab 1: Profiling"
summary: >-
  How to find out where a training loop spends its time. The whole lab covers timing GPU work, profiling with Nsight
  Systems, and repairing a slow loop without changing what the model learns.
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.

title: "Lab 5: Kernels"
summary: >-
  How fast an operation could be, and how to write a kernel that gets there. The whole lab covers the roofline, CUDA
  C++, Triton, Nsight Compute's counters and compute-sanitizer's reports, and ends with a matrix product and
  FlashAttention.
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.
  - Lab 5 needs Triton and g++, and on a GPU also CuPy. It expects you to read a little C++.

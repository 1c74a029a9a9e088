title: "Lab 5: Kernels"
summary: >-
  How fast an operation could be, and how to write a kernel that gets there. The whole lab covers the roofline, CUDA
  C++, Triton, Nsight Compute's counters and compute-sanitizer's reports, and ends with a matrix product and
  FlashAttention.

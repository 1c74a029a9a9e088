title: "Lab 5: Kernels"
summary: >-
  Work out how fast an operation could be, then write a kernel that gets there, in CUDA C++ and in Triton. Read Nsight
  Compute's counters when it is slow, and compute-sanitizer's reports when it is wrong.

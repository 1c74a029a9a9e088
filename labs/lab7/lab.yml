title: "Lab 7: N ways to the GPU"
summary: >-
  How to take a C or Fortran program to the GPU. The whole lab ports one small simulation with OpenACC, OpenMP, the
  language's own parallelism and Python, and compares them. It needs no other lab.
environment: compilers
variants:
  c: ["c/*", "answers/c/*"]
  fortran: ["fortran/*", "answers/fortran/*"]
steps:
  crash: {c/crash.c: answers/c/crash.c, fortran/crash.f90: answers/fortran/crash.f90}
  cores: {c/cores.c: answers/c/cores.c, fortran/cores.f90: answers/fortran/cores.f90}
  offload: {c/acc.c: answers/c/acc_offload.c, fortran/acc.f90: answers/fortran/acc_offload.f90}
  reduce: {c/acc.c: answers/c/acc_reduce.c, fortran/acc.f90: answers/fortran/acc_reduce.f90}
  resident: {c/acc.c: answers/c/acc_resident.c, fortran/acc.f90: answers/fortran/acc_resident.f90}
  vectors: {c/acc.c: answers/c/acc_vectors.c, fortran/acc.f90: answers/fortran/acc_vectors.f90}
  fused: {c/acc.c: answers/c/acc_fused.c, fortran/acc.f90: answers/fortran/acc_fused.f90}
  atomic: {c/acc.c: answers/c/acc_atomic.c, fortran/acc.f90: answers/fortran/acc_atomic.f90}
prerequisites:
  - Lab 7 expects you to know C or Fortran. It needs gdb, make, gfortran for Fortran, and GCC with its offloading to NVIDIA's GPUs.

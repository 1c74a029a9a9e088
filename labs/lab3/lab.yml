title: "Lab 3: Several GPUs"
summary: >-
  How GPUs work together to train one GPT. The whole lab covers a ring all-reduce, DDP's buckets, a sharded optimiser,
  split layers and a pipeline, each checked against one process.
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.
  - Lab 3's halo exchange uses Open MPI, mpi4py and NVSHMEM.

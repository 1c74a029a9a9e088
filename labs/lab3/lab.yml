title: "Lab 3: Several GPUs"
summary: >-
  Build the ways of training one GPT on several GPUs: a ring all-reduce, DDP's buckets, a sharded optimiser, split layers and
  a pipeline. Prove each against one process, and set it beside PyTorch's own.

title: "Lab 3: Several GPUs"
summary: >-
  How GPUs work together to train one GPT. The whole lab covers a ring all-reduce, DDP's buckets, a sharded optimiser,
  split layers and a pipeline, each checked against one process.

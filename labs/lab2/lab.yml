title: "Lab 2: FP8"
summary: >-
  How to train with eight-bit numbers. The whole lab covers the formats, matrix products on Tensor Cores, a faster
  transformer layer with a kernel of your own, testing that a model still learns, and a race with Transformer Engine.
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.
  - Lab 2 needs Triton, and its last lesson needs Transformer Engine.

title: "Lab 8: Serve a model"
summary: >-
  How an inference server works. In the whole lab you build one, from its cache and its scheduler to its streaming
  endpoint, and then put it under load.
data: [smollm, smollm-tokenizer]
prerequisites:
  - PyTorch 2.11 or newer. You have written a training loop in it, and need no CUDA programming.
  - Lab 8 needs Triton, transformers, aiohttp and openai.

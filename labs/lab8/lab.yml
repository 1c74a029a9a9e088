title: "Lab 8: Serve a model"
summary: >-
  How an inference server works. In the whole lab you build one, from its cache and its scheduler to its streaming
  endpoint, and then put it under load.
data: [smollm, smollm-tokenizer]

"""Scripts that measure PyTorch's own ways. Each takes a size, and then `yours` to measure your answer too."""

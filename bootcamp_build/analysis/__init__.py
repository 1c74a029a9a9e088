"""Static analysis: read a folder of notebooks, and infer what its code does without running it."""

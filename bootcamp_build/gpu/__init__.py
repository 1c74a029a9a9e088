"""What is particular to GPUs: their common errors, a check that they work, and leases on them."""

"""The exercises' checks. Each names the likely mistake, or returns the answer for the lesson to use."""

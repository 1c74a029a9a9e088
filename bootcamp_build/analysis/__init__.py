"""Read any folder of notebooks, and work out what its code does without running it."""

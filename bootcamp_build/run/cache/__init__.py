"""Keep each run, and tell whether it still holds."""

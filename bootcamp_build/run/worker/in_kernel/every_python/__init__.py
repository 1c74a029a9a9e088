"""The folder that a lesson's kernel puts on PYTHONPATH."""

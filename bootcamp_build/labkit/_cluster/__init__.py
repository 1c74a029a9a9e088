"""Run commands as a scheduler's jobs."""

"""Each run's statuses and figures, and the drift that they show."""

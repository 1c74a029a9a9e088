"""The instructor's live page, and the same figures for Prometheus."""

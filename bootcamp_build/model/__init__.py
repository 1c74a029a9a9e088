"""Frozen data that every product shares: settings, lessons, results and recordings."""

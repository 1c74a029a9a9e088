"""Read who is in a class."""

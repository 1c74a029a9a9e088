"""Jinja, with this project's delimiters and limits."""

"""Helpers that know nothing of books: files, Markdown, processes and quoting."""

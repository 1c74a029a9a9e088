"""Read text, YAML and archives. Nothing here knows what a book is."""

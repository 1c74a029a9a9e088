"""Generate the first files of a book, a lab or a lesson."""

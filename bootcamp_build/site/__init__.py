"""The attendee edition and its executions -> a Jupyter Book site."""

# Each page's text for the search, and the class of what it leaves out.
SECTIONS_FOLDER = "_sections/"
UNSEARCHED = "unsearched"
FOOTER = "lesson-footer"

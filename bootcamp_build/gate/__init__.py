"""The gate: all that leaves for attendees, a site, an image or a report passes it. docs/privacy.md has its rules."""

# The ids of its warnings: a secret in the sources, and a file that stays behind.
SECRET = "secret-in-source"
WITHHELD = "withheld-file"

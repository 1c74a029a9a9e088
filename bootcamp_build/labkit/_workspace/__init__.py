"""An attendee's workspace: what is delivered to it, and what it reports."""

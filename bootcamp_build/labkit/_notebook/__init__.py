"""What labkit adds to an attendee's kernel."""

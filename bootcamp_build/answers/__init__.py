"""What attendees must not see: how an answer is marked, how it is taken out, and how a leak is found."""

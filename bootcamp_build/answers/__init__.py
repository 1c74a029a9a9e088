"""What attendees must not see: how an answer is marked, how it is taken out, and how a leak is found."""

# The ids of the rules: an answer that attendees would see, a likely one, and one that they have solved by then.
LEAK = "solution-leak"
DOUBT = "doubtful-solution"
ECHO = "solution-echo"

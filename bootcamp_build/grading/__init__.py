"""Judge collected work: put each person's answers into the instructor's own lesson, and run its checks."""

"""A plain folder of notebooks: read it, work out what its code would do, and make units of work of it."""

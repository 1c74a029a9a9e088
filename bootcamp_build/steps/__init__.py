"""The steps that the commands share, with their locks and progress reports."""

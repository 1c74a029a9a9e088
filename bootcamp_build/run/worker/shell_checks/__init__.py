"""Add checks to a cell's shell commands, so that a failure which the script does not handle is seen.

`syntax` parses a script, `intent` says which statuses its author expects, and `instrument` inserts calls to the
functions of in_kernel/watch.sh. The kernel has no parser, so it asks `server` for this before it runs a script.
"""

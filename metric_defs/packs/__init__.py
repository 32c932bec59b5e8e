"""Definition files that `builtin:NAME` refers to."""

"""Find Pegasus and DAGMan runs, and read their files as events."""

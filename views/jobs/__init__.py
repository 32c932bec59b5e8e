"""Reports on finished jobs."""

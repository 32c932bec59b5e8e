"""Sources of snapshots, and their way onto the bus."""

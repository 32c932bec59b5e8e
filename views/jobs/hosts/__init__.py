"""What ran on a host, what changed on it, and which hosts fail more than they should."""

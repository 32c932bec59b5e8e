"""The raw log in the archive. Each day of each source stands alone, as a log of changes to its ads."""

"""The commands that read or look after the archive."""

"""How the archive looks after itself: compaction, roll-ups, retention, and the deleting of old files."""

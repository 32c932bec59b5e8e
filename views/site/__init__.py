"""A site at one moment, and through a period."""

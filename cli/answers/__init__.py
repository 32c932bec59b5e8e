"""The commands that answer tickets: where their ads come from."""

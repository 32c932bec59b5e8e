"""The definition language, and the shipped packs."""

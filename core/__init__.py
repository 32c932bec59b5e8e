"""Ads and their file formats, the message formats, points, and the config."""

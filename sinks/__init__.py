"""Destinations for points."""

"""Recompute the past: `replay`, and the retry of dead letters."""

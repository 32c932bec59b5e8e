"""Workflows' events, and the model that they describe."""

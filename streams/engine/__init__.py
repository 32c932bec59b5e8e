"""The pure engine: raw messages in, points and documents out."""

from poolstream.streams.engine.engine import Engine, Output, SourceKey

__all__ = ["Engine", "Output", "SourceKey"]

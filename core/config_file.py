"""The name under which sites' scripts import the reader of the config."""

from poolstream.core.config.loading import load_config

__all__ = ["load_config"]

"""The table [sinks.file]."""

from poolstream.core.config_values import LocalPath, Section


class File(Section):
    path: LocalPath | None = None  # standard output
    documents: bool = False

"""The file sink."""

from poolstream.core.registry import SinkType

FILE = SinkType(
    name="file",
    settings="poolstream.sinks.file.config:File",
    make="poolstream.sinks.file.sink:make_sink",
    check="poolstream.sinks.file.checks:check",
    has_role=False,
)

"""The types of source and of sink. Each declares itself in its own folder, and has one line here.

The config, the wiring, `doctor`, `status`, `init` and the command line read these tables. A declaration imports
nothing heavy, and names its code by dotted paths, so that `--help` is quick and a producer loads no sink's libraries.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poolstream.core.config import Pool

_SOURCE_TYPES = (
    "poolstream.producers.htcondor:COLLECTOR",
    "poolstream.producers.htcondor:QUEUE",
    "poolstream.producers.htcondor:HISTORY",
    "poolstream.producers.htcondor:EPOCHS",
    "poolstream.producers.files:FILES",
    "poolstream.producers.cctools:CATALOG",
    "poolstream.producers.workflows:WORKFLOWS",
    "poolstream.producers.htcondor:HISTORY_FILE",
    "poolstream.producers.htcondor:EPOCH_FILE",
)
_SINK_TYPES = (
    "poolstream.sinks.archive:ARCHIVE",
    "poolstream.sinks.opensearch:OPENSEARCH",
    "poolstream.sinks.otlp:OTLP",
    "poolstream.sinks.prometheus:PROMETHEUS",
    "poolstream.sinks.file:FILE",
)


@dataclass(frozen=True, kw_only=True)
class SourceType:
    name: str  # of its source in the raw log. It ends in @ if a pool may have several, as history@SCHEDD
    key: str  # of [pools.NAME], which turns it on
    settings: str | None = None  # the class of that key's table, unless the key is one of the pool's general ones
    # Returns the sources that a pool's settings ask for, by name, with the seconds between their polls.
    intervals: Callable[["Pool"], dict[str, int]]
    make: str  # a function from a SourceContext to those sources
    asks: str | None = None  # what the daemons that it asks are called; each gets an `up` metric
    gives: str = "ad"  # what `doctor` calls the things that a poll brings
    gives_events: bool = False  # each counts once, whichever poll brings it, and a poll may report gaps
    fix: str  # `doctor`'s advice for a poll that fails, in which {table} is the pool's table
    example: str = ""  # for the config that `init` writes, with {table} too


@dataclass(frozen=True, kw_only=True)
class SinkType:
    name: str  # as in [sinks.NAME] and `poolstream sink NAME`
    settings: str  # the class of that table
    make: str  # a function from those settings and the whole config to a Sink
    check: str  # a function from those settings to `doctor`'s findings
    libraries: tuple[str, ...] = ()  # the modules that it needs of the extra `central`
    store: str | None = None  # which of ExportMetric's stores it is, unless it takes every point
    has_role: bool = True  # it can run on Kafka, as `poolstream sink NAME`
    reads_documents: bool = False  # that role reads the topic of documents too
    reads_raw: bool = False  # and the raw topics
    agent: str = "poolstream.sinks.agent:SinkAgent"  # the class that takes that role's messages to the sink
    takes_the_past: bool = True  # a replay can write to it
    replacer: str = ""  # the class that carries out `replay --replace` in it, if it can delete points
    # For the config that `init` writes: the table's lines, and the help for an option --NAME URL that sets the first.
    example: tuple[str, ...] = ()
    init_option: str | None = None
    is_default: bool = False  # `init` turns it on, as the example has it

    @property
    def role(self) -> str:
        return f"sink-{self.name}"


@cache
def source_types() -> tuple[SourceType, ...]:
    return tuple(map(resolve_name, _SOURCE_TYPES))


@cache
def sink_types() -> dict[str, SinkType]:
    declared: list[SinkType] = list(map(resolve_name, _SINK_TYPES))
    return {sink_type.name: sink_type for sink_type in declared}


def source_type_of(source: str) -> SourceType | None:
    """Return the type whose messages a source's name stands for. Saved files take the names of the live types."""
    name, at, _ = source.partition("@")
    for source_type in source_types():
        if source_type.name == name + at:
            return source_type
    return None


def source_intervals(pool: "Pool") -> dict[str, int]:
    """Return the pool's sources and their intervals, without making them: that would take its secrets and files."""
    intervals: dict[str, int] = {}
    for source_type in source_types():
        intervals |= source_type.intervals(pool)
    return intervals


def worker_roles() -> list[str]:
    """Return the roles that read from Kafka, each in a consumer group of its name."""
    return ["stream", *(sink_type.role for sink_type in sink_types().values() if sink_type.has_role)]

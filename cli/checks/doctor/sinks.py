"""Try each sink without storing anything."""

from collections.abc import Iterator
from pkgutil import resolve_name

from poolstream.cli.running.runtime import has_central, how_to_add_central
from poolstream.core.config import Config
from poolstream.core.errors import Failure
from poolstream.core.findings import Finding
from poolstream.core.registry import sink_types


def check_sink(config: Config, name: str) -> Iterator[Finding]:
    subject = f"sinks/{name}"
    sink_type = sink_types()[name]
    if not has_central(sink_type.libraries):
        # With Kafka this may be a producer's host, which needs no sink. Without, `run` will need it here.
        fix = f"if the sink is to run on this host, {how_to_add_central()}"
        yield Finding("skipped" if config.kafka else "failed", subject, "it needs the extra `central`", fix)
        return
    try:
        yield from resolve_name(sink_type.check)(config.sinks.table(name))
    except Failure as failure:
        yield Finding("failed", subject, str(failure), f"check [sinks.{name}]")

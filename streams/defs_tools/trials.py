"""Run the engine over a few snapshots at hand, and keep all that it gives."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from poolstream.core.points import Labels, as_dicts
from poolstream.core.raw import Part
from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.streams.engine import Engine

Point = dict[str, Any]  # as `eval --format jsonl` prints it, with the `sinks` that ExportMetric names
OWN = "poolstream."
_APART = "poolstream_definition"


@dataclass(frozen=True, eq=False)
class Saved:
    """One snapshot. For each type of ad, as they spell it, it has their number and their attributes."""

    name: str
    time: int
    parts: list[Part]
    types: Counter[str]
    attributes: dict[str, set[str]]


@dataclass
class Result:
    points: list[Point] = field(default_factory=list)
    drops: Counter[str] = field(default_factory=Counter)


class SeriesName(NamedTuple):
    name: str
    labels: Labels
    machine: str
    kind: str

    def __str__(self) -> str:
        return f"{self.name} {label_text(dict(self.labels))}".rstrip()


def label_text(labels: dict[str, str]) -> str:
    return "{" + ", ".join(f"{name}={value}" for name, value in labels.items()) + "}" if labels else ""


def counted(number: int, thing: str) -> str:
    return f"{number} {thing}" + "s" * (number != 1 and not thing.endswith("s"))


def series_of(point: Point, numbered: bool = True) -> SeriesName:
    """Without `numbered`, the points that collide are one series."""
    labels = tuple(sorted(pair for pair in point["labels"].items() if numbered or pair[0] != DUPLICATE))
    return SeriesName(point["name"], labels, point["machine"], point["kind"])


def run(rules: Ruleset, snapshots: Sequence[Saved]) -> list[Result]:
    """Return a result for each snapshot."""
    engine, results = Engine(rules), [Result() for _ in snapshots]
    for snapshot, result in zip(snapshots, results):
        for output in map(engine.process, snapshot.parts):
            for batch in output.batches:
                for family in batch.families:
                    sinks = {"sinks": list(family.metric.sinks)} if family.metric.sinks else {}
                    result.points += (point | sinks for point in as_dicts(batch.with_families([family])))
            if output.complete:
                result.drops += output.complete.drops
    return results


def run_apart(
    rules: Ruleset, definitions: Sequence[Definition], snapshots: Sequence[Saved]
) -> dict[Definition, list[list[Point]]]:
    """Return what each definition gives in each snapshot, if it shares no series or aggregate with another."""
    found: dict[Definition, list[list[Point]]] = {d: [[] for _ in snapshots] for d in definitions}
    if not definitions:
        return found
    marked = [
        replace(definition, digest=str(n), labels=definition.labels | {_APART: Expression.parse(str(n))})
        for n, definition in enumerate(definitions)
    ]
    # The longest Window in force decides how old a sample may be, so its definition stays, with nothing to say.
    longest = max([*rules.definitions, *definitions], key=lambda d: replace(rules, definitions=(d,)).horizon)
    silenced = replace(longest, digest="", requirements=Expression.parse("false"))
    for index, result in enumerate(run(replace(rules, definitions=(*marked, silenced)), snapshots)):
        for point in result.points:
            if (number := point["labels"].pop(_APART, None)) is not None:
                found[definitions[int(number)]][index].append(point)
    return found

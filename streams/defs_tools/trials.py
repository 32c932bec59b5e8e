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
OWN = "poolstream."  # what the names of the program's own metrics begin with
_APART = "poolstream_definition"  # a label that keeps the series of each definition apart


@dataclass(frozen=True, eq=False)
class SavedSnapshot:
    """One snapshot from a file. `types` counts its ads, and `attributes` lists theirs, by MyType as it is spelled."""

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
    if not labels:
        return ""
    pairs = ", ".join(f"{name}={value}" for name, value in labels.items())
    return "{" + pairs + "}"


def counted(number: int, thing: str) -> str:
    """Return "1 ad" or "2 ads"."""
    if number == 1 or thing.endswith("s"):
        return f"{number} {thing}"
    return f"{number} {thing}s"


def series_of(point: Point, numbered: bool = True) -> SeriesName:
    """Without `numbered`, the points that collide are one series."""
    labels = tuple(sorted(pair for pair in point["labels"].items() if numbered or pair[0] != DUPLICATE))
    return SeriesName(point["name"], labels, point["machine"], point["kind"])


def _process(engine: Engine, snapshot: SavedSnapshot) -> Result:
    result = Result()
    for part in snapshot.parts:
        output = engine.process(part)
        for batch in output.batches:
            for family in batch.families:
                sinks = {"sinks": list(family.metric.sinks)} if family.metric.sinks else {}
                result.points += [point | sinks for point in as_dicts(batch.with_families([family]))]
        if output.complete:
            result.drops += output.complete.drops
    return result


def run(rules: Ruleset, snapshots: Sequence[SavedSnapshot]) -> list[Result]:
    """Return a result for each snapshot."""
    engine = Engine(rules)
    return [_process(engine, snapshot) for snapshot in snapshots]


def run_apart(
    rules: Ruleset, definitions: Sequence[Definition], snapshots: Sequence[SavedSnapshot]
) -> dict[Definition, list[list[Point]]]:
    """Return what each definition gives in each snapshot, if it shares no series or aggregate with another."""
    if not definitions:
        return {}
    found: dict[Definition, list[list[Point]]] = {}
    numbered = []
    for number, definition in enumerate(definitions):
        found[definition] = [[] for _ in snapshots]
        labels = definition.labels | {_APART: Expression.parse(str(number))}
        numbered.append(replace(definition, digest=str(number), labels=labels))

    def horizon_of(definition: Definition) -> int:
        return replace(rules, definitions=(definition,)).horizon

    # The longest Window in force decides how old a sample may be, so its definition stays but matches no ad.
    longest = max([*rules.definitions, *definitions], key=horizon_of)
    silenced = replace(longest, digest="", requirements=Expression.parse("false"))
    results = run(replace(rules, definitions=(*numbered, silenced)), snapshots)
    for index, result in enumerate(results):
        for point in result.points:
            mark = point["labels"].pop(_APART, None)
            if mark is not None:
                found[definitions[int(mark)]][index].append(point)
    return found

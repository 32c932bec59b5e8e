"""Hold the points of a user's test against what it expects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.loading import LoadedFiles
from poolstream.streams.defs_tools.explanation import explain
from poolstream.streams.defs_tools.trials import (
    OWN,
    Point,
    Result,
    Saved,
    SeriesName,
    label_text,
    run,
    run_apart,
    series_of,
)

_ROUNDING = 1e-9  # the tolerance for reals where none is given; integers must then be equal
_EXPLAINED = 5  # missing points in a snapshot; each takes several runs of the engine


@dataclass(frozen=True)
class PointSelector:
    """What picks some points: all that is given must fit. A label that is "" must be missing."""

    line: int
    name: str
    machine: str | None = None
    kind: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    value: int | float | str | None = None
    unit: str | None = None
    tolerance: float | None = None  # a share of the value
    store: str | None = None  # one that the point is exported to

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, label_text(self.labels), self.machine, self.kind, self.store)))

    def picks(self, point: Point) -> bool:
        return (
            point["name"] == self.name
            and self.machine in (None, point["machine"])
            and self.kind in (None, point["kind"])
            and (self.store is None or "sinks" not in point or self.store in point["sinks"])
            and all(point["labels"].get(name, "") == value for name, value in self.labels.items())
        )

    def is_met_by(self, point: Point) -> bool:
        value = point["value"]
        same = self.value == value
        if not (same or isinstance(self.value, str | None) or isinstance(value, str)):
            rounding = _ROUNDING if float in (type(self.value), type(value)) else 0
            share = rounding if self.tolerance is None else self.tolerance
            same = abs(value - self.value) <= share * abs(self.value)
        return bool(same) and self.unit in (None, point["unit"])


@dataclass(frozen=True)
class Expected:
    """Of one snapshot."""

    line: int
    snapshot: Saved
    points: list[PointSelector]
    absent: list[PointSelector]
    only: list[str]  # globs of the names that may have no further points
    dropped: dict[str, int]


@dataclass
class Mismatch:
    line: int
    time: int
    problem: str
    expected: PointSelector | None = None
    got: list[Point] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)


def _missing(survey: LoadedFiles, snapshots: Sequence[Saved], name: str) -> list[str]:
    found = explain(survey, snapshots, name)
    obstacles = [f"{one.definition}: {one.obstacle}" for one in found.traces if one.obstacle]
    return [*obstacles[:3], *found.notes]


def _mismatches(survey: LoadedFiles, steps: Sequence[Expected], result: Result, met: list[Point]) -> Iterator[Mismatch]:
    step, explained = steps[-1], 0
    time, accounted = step.snapshot.time, set[int]()
    for wanted in step.points:
        picked = list(filter(wanted.picks, result.points))
        accounted.update(map(id, picked))
        if not picked:
            others = [point for point in result.points if point["name"] == wanted.name]
            explained += 1
            reasons = _missing(survey, [s.snapshot for s in steps], wanted.name) if explained <= _EXPLAINED else []
            problem = "no such point" + "; these have its name" * bool(others)
            yield Mismatch(wanted.line, time, problem, wanted, others, reasons)
        elif len(picked) > 1:
            problem = f"{len(picked)} points fit; say which with machine, kind or labels"
            yield Mismatch(wanted.line, time, problem, wanted, picked)
        elif not wanted.is_met_by(picked[0]):
            differing = "value" if wanted.unit in (None, picked[0]["unit"]) else "unit"
            yield Mismatch(wanted.line, time, f"the {differing} differs", wanted, picked)
        else:
            met += picked
    for wanted in step.absent:
        if picked := list(filter(wanted.picks, result.points)):
            accounted.update(map(id, picked))
            yield Mismatch(wanted.line, time, f"{wanted} should be absent", got=picked)
    rest = (point for point in result.points if id(point) not in accounted and not point["name"].startswith(OWN))
    if extra := [point for point in rest if any(fnmatchcase(point["name"], glob) for glob in step.only)]:
        yield Mismatch(step.line, time, "there are further points, which `only` forbids", got=extra)
    for reason, count in step.dropped.items():
        if result.drops[reason] != count:
            yield Mismatch(step.line, time, f"dropped.{reason} is {result.drops[reason]}, and should be {count}")


def _authors(survey: LoadedFiles, snapshots: Sequence[Saved], met: list[Point]) -> set[Definition]:
    """A point names one definition, but an aggregate may be fed by several."""

    def group(point: Point) -> tuple[int, SeriesName]:
        return point["time"], series_of(point, numbered=False)._replace(machine="")

    digests, definitions = {point.get("definition") for point in met}, survey.rules.definitions
    named = {definition for definition in definitions if definition.digest in digests}
    sums = {definition.digest for definition in named if definition.is_aggregate}
    groups = {group(point) for point in met if point.get("definition") in sums}
    others = [d for d in definitions if d.is_aggregate and d not in named] if groups else []
    own = run_apart(survey.rules, others, snapshots)
    return named | {d for d, found in own.items() if any(group(p) in groups for points in found for p in points)}


def judge(survey: LoadedFiles, steps: Sequence[Expected]) -> tuple[list[Mismatch], set[Definition]]:
    """Return what is not as expected, and the definitions that gave a point which is."""
    snapshots, met, mismatches = [step.snapshot for step in steps], list[Point](), list[Mismatch]()
    for number, result in enumerate(run(survey.rules, snapshots), 1):
        mismatches += _mismatches(survey, steps[:number], result, met)
    return mismatches, _authors(survey, snapshots, met)

"""Hold the points of a user's test against what it expects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from poolstream.metric_defs.definition import Definition, Ruleset
from poolstream.metric_defs.loading import LoadedFiles
from poolstream.streams.defs_tools.explanation import explain
from poolstream.streams.defs_tools.trials import (
    OWN,
    Point,
    Result,
    SavedSnapshot,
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
        parts = (self.name, label_text(self.labels), self.machine, self.kind, self.store)
        return " ".join(part for part in parts if part)

    def picks(self, point: Point) -> bool:
        return (
            point["name"] == self.name
            and self.machine in (None, point["machine"])
            and self.kind in (None, point["kind"])
            and (self.store is None or "sinks" not in point or self.store in point["sinks"])
            and all(point["labels"].get(name, "") == value for name, value in self.labels.items())
        )

    def is_met_by(self, point: Point) -> bool:
        """Whether a point that it picks has the expected value and unit."""
        return self._accepts_value(point["value"]) and self.unit in (None, point["unit"])

    def _accepts_value(self, value: int | float | str) -> bool:
        if self.value == value:
            return True
        if self.value is None or isinstance(self.value, str) or isinstance(value, str):
            return False
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = _ROUNDING if float in (type(self.value), type(value)) else 0
        return abs(value - self.value) <= tolerance * abs(self.value)


@dataclass(frozen=True)
class Expected:
    """What a test expects of one snapshot."""

    line: int
    snapshot: SavedSnapshot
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


class _SnapshotJudge:
    """Holds the result of the last of `snapshots` against what is expected of it."""

    def __init__(
        self, loaded: LoadedFiles, snapshots: Sequence[SavedSnapshot], expected: Expected, result: Result
    ) -> None:
        self._loaded = loaded
        self._snapshots = snapshots
        self._expected = expected
        self._result = result
        self._time = expected.snapshot.time
        self._picked_ids: set[int] = set()
        self._explained = 0
        self.points_as_expected: list[Point] = []

    def mismatches(self) -> Iterator[Mismatch]:
        for wanted in self._expected.points:
            yield from self._check_present(wanted)
        for unwanted in self._expected.absent:
            picked = self._pick(unwanted)
            if picked:
                yield Mismatch(unwanted.line, self._time, f"{unwanted} should be absent", got=picked)
        line = self._expected.line
        forbidden = [point for point in self._result.points if self._is_forbidden_by_only(point)]
        if forbidden:
            yield Mismatch(line, self._time, "there are further points, which `only` forbids", got=forbidden)
        for reason, count in self._expected.dropped.items():
            dropped = self._result.drops[reason]
            if dropped != count:
                yield Mismatch(line, self._time, f"dropped.{reason} is {dropped}, and should be {count}")

    def _pick(self, selector: PointSelector) -> list[Point]:
        picked = [point for point in self._result.points if selector.picks(point)]
        self._picked_ids.update(id(point) for point in picked)
        return picked

    def _is_forbidden_by_only(self, point: Point) -> bool:
        if id(point) in self._picked_ids or point["name"].startswith(OWN):
            return False
        return any(fnmatchcase(point["name"], glob) for glob in self._expected.only)

    def _check_present(self, wanted: PointSelector) -> Iterator[Mismatch]:
        picked = self._pick(wanted)
        if not picked:
            namesakes = [point for point in self._result.points if point["name"] == wanted.name]
            problem = "no such point; these have its name" if namesakes else "no such point"
            yield Mismatch(wanted.line, self._time, problem, wanted, namesakes, self._why_missing(wanted.name))
        elif len(picked) > 1:
            problem = f"{len(picked)} points fit; say which with machine, kind or labels"
            yield Mismatch(wanted.line, self._time, problem, wanted, picked)
        elif not wanted.is_met_by(picked[0]):
            differing = "value" if wanted.unit in (None, picked[0]["unit"]) else "unit"
            yield Mismatch(wanted.line, self._time, f"the {differing} differs", wanted, picked)
        else:
            self.points_as_expected += picked

    def _why_missing(self, name: str) -> list[str]:
        if self._explained >= _EXPLAINED:
            return []
        self._explained += 1
        found = explain(self._loaded, self._snapshots, name)
        obstacles = [f"{trace.definition}: {trace.obstacle}" for trace in found.traces if trace.obstacle]
        return [*obstacles[:3], *found.notes]


def _aggregate_group(point: Point) -> tuple[int, SeriesName]:
    return point["time"], series_of(point, numbered=False)._replace(machine="")


def _definitions_behind(rules: Ruleset, snapshots: Sequence[SavedSnapshot], points: list[Point]) -> set[Definition]:
    """A point names one definition, but an aggregate may be fed by several."""
    digests = {point.get("definition") for point in points}
    found = {definition for definition in rules.definitions if definition.digest in digests}
    aggregate_digests = {definition.digest for definition in found if definition.is_aggregate}
    groups = {_aggregate_group(point) for point in points if point.get("definition") in aggregate_digests}
    if not groups:
        return found
    others = [definition for definition in rules.definitions if definition.is_aggregate and definition not in found]
    for definition, points_by_snapshot in run_apart(rules, others, snapshots).items():
        for own_points in points_by_snapshot:
            if any(_aggregate_group(point) in groups for point in own_points):
                found.add(definition)
    return found


def judge(loaded: LoadedFiles, steps: Sequence[Expected]) -> tuple[list[Mismatch], set[Definition]]:
    """Return what is not as expected, and the definitions that gave a point which is."""
    snapshots = [step.snapshot for step in steps]
    mismatches: list[Mismatch] = []
    points_as_expected: list[Point] = []
    for index, result in enumerate(run(loaded.rules, snapshots)):
        snapshot_judge = _SnapshotJudge(loaded, snapshots[: index + 1], steps[index], result)
        mismatches += snapshot_judge.mismatches()
        points_as_expected += snapshot_judge.points_as_expected
    return mismatches, _definitions_behind(loaded.rules, snapshots, points_as_expected)

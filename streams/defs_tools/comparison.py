"""How the series of two sets of definitions differ, over the same snapshots."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from poolstream.metric_defs.definition import Ruleset, store_of
from poolstream.streams.defs_tools.trials import OWN, Point, SavedSnapshot, SeriesName, run, series_of

FIELDS = ("value", "unit", "group", "title", "description", "cluster", "ip", "sinks")
Change = Literal["appears", "vanishes", "changes"]


@dataclass(frozen=True)
class Difference:
    change: Change
    series: SeriesName
    old: Point | None
    new: Point | None
    fields: tuple[str, ...] = ()  # those that change


_Timeline = dict[int, Point]
_SeriesInStore = tuple[SeriesName, str]  # the store is "" unless overrides give each store a series of its own


def _timelines(rules: Ruleset, snapshots: Sequence[SavedSnapshot]) -> dict[_SeriesInStore, _Timeline]:
    """Return the points of each series by their time, without the program's own metrics."""
    found: dict[_SeriesInStore, _Timeline] = {}
    for result in run(rules, snapshots):
        for point in result.points:
            if "definition" not in point and point["name"].startswith(OWN):
                continue
            store = store_of(point.get("definition", ""))
            timeline = found.setdefault((series_of(point), store), {})
            timeline[point["time"]] = point
    return found


def _newest_difference(series: SeriesName, before: _Timeline, after: _Timeline) -> Difference | None:
    if not before:
        return Difference("appears", series, None, after[max(after)])
    if not after:
        return Difference("vanishes", series, before[max(before)], None)
    for time in sorted(before.keys() | after.keys(), reverse=True):
        old = before.get(time)
        new = after.get(time)
        if old is None or new is None:
            return Difference("changes", series, old, new, ("value",))
        fields = tuple(key for key in FIELDS if old.get(key) != new.get(key))
        if fields:
            return Difference("changes", series, old, new, fields)
    return None


def compare(old: Ruleset, new: Ruleset, snapshots: Sequence[SavedSnapshot]) -> tuple[list[Difference], int]:
    """Return the newest difference of each series that has any, and the number of those that have none."""
    before = _timelines(old, snapshots)
    after = _timelines(new, snapshots)
    differences = []
    unchanged = 0
    for key in sorted(before.keys() | after.keys()):
        series, _store = key
        difference = _newest_difference(series, before.get(key, {}), after.get(key, {}))
        if difference:
            differences.append(difference)
        else:
            unchanged += 1
    return differences, unchanged

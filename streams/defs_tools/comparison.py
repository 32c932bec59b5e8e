"""How the series of two sets of definitions differ, over the same snapshots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from poolstream.metric_defs.definition import Ruleset, store_of
from poolstream.streams.defs_tools.trials import OWN, Point, Saved, SeriesName, run, series_of

FIELDS = ("value", "unit", "group", "title", "description", "cluster", "ip", "sinks")


@dataclass(frozen=True)
class Difference:
    change: Literal["appears", "vanishes", "changes"]
    series: SeriesName
    old: Point | None
    new: Point | None
    fields: tuple[str, ...] = ()  # those that change


_Timeline = dict[int, Point]
_SeriesInStore = tuple[SeriesName, str]  # the store is "" unless overrides give each store a series of its own


def _timelines(rules: Ruleset, snapshots: Sequence[Saved]) -> dict[_SeriesInStore, _Timeline]:
    found: dict[_SeriesInStore, _Timeline] = {}
    for point in (point for result in run(rules, snapshots) for point in result.points):
        if "definition" in point or not point["name"].startswith(OWN):
            store = store_of(point.get("definition", ""))
            found.setdefault((series_of(point), store), {})[point["time"]] = point
    return found


def _differences(series: SeriesName, before: _Timeline, after: _Timeline) -> Iterator[Difference]:
    """Yield one for each time at which there is any, the newest first."""
    change: Literal["appears", "vanishes", "changes"] = (
        "changes" if before and after else "appears" if after else "vanishes"
    )
    for time in sorted(before.keys() | after.keys(), reverse=True):
        old, new = before.get(time), after.get(time)
        fields = tuple(key for key in FIELDS if old.get(key) != new.get(key)) if old and new else ("value",)
        if fields:
            yield Difference(change, series, old, new, fields if change == "changes" else ())


def compare(old: Ruleset, new: Ruleset, snapshots: Sequence[Saved]) -> tuple[list[Difference], int]:
    """Return the newest difference of each series that has any, and the number of those that have none."""
    before, after = _timelines(old, snapshots), _timelines(new, snapshots)
    every = sorted(before.keys() | after.keys())
    newest = (next(_differences(key[0], before.get(key, {}), after.get(key, {})), None) for key in every)
    differences = list(filter(None, newest))
    return differences, len(every) - len(differences)

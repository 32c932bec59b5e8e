"""Keep the series of a snapshot apart, and notice the ones that have ended."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import msgspec

from poolstream.core.points import Family, Labels, Metric
from poolstream.metric_defs.definition import Definition, store_of
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.streams.engine.points.readings import scaled

_Key = tuple[str, str, Labels, str]


@dataclass(slots=True)
class SeriesEntry:
    """Some series of a snapshot. A value of None stands for one that is there but has no point, such as a new rate."""

    family: Family
    scale: int | float
    rows: Sequence[int]
    definitions: Collection[Definition]
    ends_at_zero: bool = False

    @property
    def look_back(self) -> int:
        return max([definition.look_back for definition in self.definitions])

    def picking(self, indices: list[int], metric: Metric | None = None) -> "SeriesEntry":
        family = self.family
        machines, values = [family.machines[i] for i in indices], [family.values[i] for i in indices]
        starts = family.starts and [family.starts[i] for i in indices]
        picked = Family(metric or family.metric, machines, values, starts)
        return replace(self, family=picked, rows=[self.rows[i] for i in indices])

    def points(self, drops: Counter[str]) -> Family:
        family = self.family
        values: list[Any] = family.values
        if family.metric.kind == "info":
            return family
        if self.scale != 1:
            values = _all_scaled(values, self.scale)
            family = Family(family.metric, family.machines, values, family.starts)
        try:
            if math.isfinite(sum(values)):
                return family
        except TypeError:  # some are None
            pass
        sound = [index for index, value in enumerate(values) if value is not None and math.isfinite(value)]
        drops["not_finite"] += len(values) - len(sound) - values.count(None)
        return replace(self, family=family).picking(sound).family


def _all_scaled(values: list[Any], scale: int | float) -> list[Any]:
    products = [value and value * scale for value in values]
    if None not in products and min(products) >= -(2**63) and max(products) < 2**63:
        return products
    return [value and scaled(value, scale) for value in values]


def _key(metric: Metric) -> _Key:
    """Overrides give each store a definition of its own, and the series of two stores never meet."""
    return metric.name, metric.kind, metric.labels, store_of(metric.definition)


def _members(family: Family) -> Sequence[object]:
    """Over OTLP an info metric's text is a label, so that each text is a series that must be ended."""
    return list(zip(family.machines, family.values)) if family.metric.kind == "info" else family.machines


class SeriesBook:
    """The series of one snapshot."""

    def __init__(self, drops: Counter[str]) -> None:
        self.entries: list[SeriesEntry] = []
        self._drops = drops
        self._uses: dict[_Key, dict[str, int]] = {}

    def claim(self, entries: list[SeriesEntry]) -> list[Family]:
        """Return the entries' points. Where a series is taken, the later ones in the log are labelled 2, 3…"""
        alike: dict[_Key, list[SeriesEntry]] = defaultdict(list)
        for entry in entries:
            alike[_key(entry.family.metric)].append(entry)
        claimed: list[SeriesEntry] = []
        listed: list[str] = []
        fresh: dict[str, int] = {}
        for key, rivals in alike.items():
            machines = rivals[0].family.machines if len(rivals) == 1 else [m for e in rivals for m in e.family.machines]
            if machines is not listed:  # one definition after another has the same list
                listed, fresh = machines, dict.fromkeys(machines, 1)
            uses = self._uses.setdefault(key, {})
            if len(fresh) == len(machines) and (not uses or uses.keys().isdisjoint(fresh)):
                uses.update(fresh)
                claimed += rivals
            else:
                claimed += self._number(rivals, uses)
        self.entries += claimed
        return [family for entry in claimed if (family := entry.points(self._drops)).values]

    def _number(self, rivals: list[SeriesEntry], uses: dict[str, int]) -> Iterator[SeriesEntry]:
        numbered: dict[tuple[int, int], list[int]] = defaultdict(list)
        points = [(row, n, index) for n, entry in enumerate(rivals) for index, row in enumerate(entry.rows)]
        for _, n, index in sorted(points):
            machine = rivals[n].family.machines[index]
            uses[machine] = uses.get(machine, 0) + 1
            numbered[n, uses[machine]].append(index)
        for (n, number), indices in numbered.items():
            metric = rivals[n].family.metric
            if number > 1:
                self._drops["duplicate"] += len(indices)
                labels = tuple(sorted([*metric.labels, (DUPLICATE, str(number))]))
                metric = msgspec.structs.replace(metric, labels=labels)
            yield rivals[n].picking(indices, metric)

    def endings(self, earlier: list[SeriesEntry], blind: set[Definition]) -> Iterator[Family]:
        """Yield a zero or a stale marker for each series among `earlier`, newest first, that this snapshot lacks."""
        families = [entry.family for entry in self.entries]
        # As a rule little has changed, and comparing lists is far quicker than making sets.
        doubtful = [
            entry
            for entry, now in zip_longest(earlier, families[: len(earlier)])
            if now is None or entry.family.metric is not now.metric or _members(entry.family) != _members(now)
        ]
        present: dict[_Key, set[object]] = {_key(entry.family.metric): set() for entry in doubtful}
        for family in families if present else ():
            if (here := present.get(_key(family.metric))) is not None:
                here.update(_members(family))
        for entry in doubtful:
            family, members = entry.family, _members(entry.family)
            here = present[_key(family.metric)]
            if here.issuperset(members) or not blind.isdisjoint(entry.definitions):
                continue
            gone = entry.picking([index for index, member in enumerate(members) if member not in here]).family
            here.update(members)
            values = gone.values if family.metric.kind == "info" else [0] * len(gone.values)
            yield Family(family.metric, gone.machines, list(values), ended=not entry.ends_at_zero)

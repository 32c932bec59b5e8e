"""Keep the series of a snapshot apart, and notice the ones that have ended."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from poolstream.core.points import Family, Labels, Metric
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.streams.readings import scaled

_Key = tuple[str, str, Labels]


@dataclass(slots=True)
class Entry:
    """Some series of a snapshot. A value of None stands for one that is there but has no point, such as a new rate."""

    family: Family
    scale: int | float
    rows: Sequence[int]
    definitions: Collection[Definition]
    ends_at_zero: bool = False

    @property
    def look_back(self) -> int:
        return max(definition.look_back for definition in self.definitions)

    def picking(self, indices: list[int], metric: Metric | None = None) -> "Entry":
        family = self.family
        machines, values = [family.machines[i] for i in indices], [family.values[i] for i in indices]
        starts = family.starts and [family.starts[i] for i in indices]
        picked = Family(metric or family.metric, machines, values, starts)
        return replace(self, family=picked, rows=[self.rows[i] for i in indices])

    def points(self, drops: Counter[str]) -> Family:
        family: Any = self.family
        if family.metric.kind == "info":
            return self.family
        values = family.values
        if self.scale != 1:
            values = [value and scaled(value, self.scale) for value in values]
        entry = replace(self, family=Family(family.metric, family.machines, values, family.starts))
        if None not in values and all(map(math.isfinite, values)):
            return entry.family
        sound = [index for index, value in enumerate(values) if value is not None and math.isfinite(value)]
        drops["not_finite"] += len(values) - len(sound) - values.count(None)
        return entry.picking(sound).family


def _key(metric: Metric) -> _Key:
    return metric.name, metric.kind, metric.labels


def _members(family: Family) -> Sequence[object]:
    """Over OTLP an info metric's text is a label, so that each text is a series that must be ended."""
    return list(zip(family.machines, family.values)) if family.metric.kind == "info" else family.machines


class SeriesBook:
    """The series of one snapshot."""

    def __init__(self, drops: Counter[str]) -> None:
        self.entries: list[Entry] = []
        self._drops = drops
        self._uses: dict[_Key, dict[str, int]] = defaultdict(dict)

    def claim(self, entries: list[Entry]) -> list[Family]:
        """Return the entries' points. Where a series is taken, the later ones in the log are labelled 2, 3…"""
        alike: dict[_Key, list[Entry]] = defaultdict(list)
        for entry in entries:
            alike[_key(entry.family.metric)].append(entry)
        claimed: list[Entry] = []
        for key, rivals in alike.items():
            uses = self._uses[key]
            machines = [machine for entry in rivals for machine in entry.family.machines]
            fresh = dict.fromkeys(machines, 1)
            if len(fresh) == len(machines) and uses.keys().isdisjoint(fresh):
                uses.update(fresh)
                claimed += rivals
            else:
                claimed += self._number(rivals, uses)
        self.entries += claimed
        return [family for entry in claimed if (family := entry.points(self._drops)).values]

    def _number(self, rivals: list[Entry], uses: dict[str, int]) -> Iterator[Entry]:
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

    def endings(self, earlier: list[Entry], blind: set[Definition]) -> Iterator[Family]:
        """Yield a zero or a stale marker for each series among `earlier`, newest first, that this snapshot lacks."""
        present: dict[_Key, set[object]] = defaultdict(set)
        for entry in self.entries:
            present[_key(entry.family.metric)].update(_members(entry.family))
        for entry in earlier:
            family, members = entry.family, _members(entry.family)
            here = present[_key(family.metric)]
            if here.issuperset(members) or not blind.isdisjoint(entry.definitions):
                continue
            gone = entry.picking([index for index, member in enumerate(members) if member not in here]).family
            here.update(members)
            values = gone.values if family.metric.kind == "info" else [0] * len(gone.values)
            yield Family(family.metric, gone.machines, list(values), ended=not entry.ends_at_zero)

"""Keep the series of a snapshot apart, and notice the ones that have ended."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from poolstream.core.points import Family, Labels, Metric
from poolstream.metric_defs.definition import Definition, store_of
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.streams.engine.points.readings import scaled

_Key = tuple[str, str, Labels, str]  # a metric's name, kind, labels and store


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
        """Return an entry of just some of the series, perhaps under another metric."""
        family = self.family
        machines = [family.machines[index] for index in indices]
        values = [family.values[index] for index in indices]
        starts = family.starts
        if starts:
            starts = [starts[index] for index in indices]
        rows = [self.rows[index] for index in indices]
        return replace(self, family=Family(metric or family.metric, machines, values, starts), rows=rows)

    def points(self, drops: Counter[str]) -> Family:
        """Return the series that have a finite value, scaled. Those whose value is not finite are counted."""
        family = self.family
        values: list[Any] = family.values
        if family.metric.kind == "info":
            return family
        if self.scale != 1:
            values = _all_scaled(values, self.scale)
            family = Family(family.metric, family.machines, values, family.starts)
        if _all_finite(values):
            return family
        finite = [index for index, value in enumerate(values) if value is not None and math.isfinite(value)]
        drops["not_finite"] += len(values) - len(finite) - values.count(None)
        return replace(self, family=family).picking(finite).family


def _all_finite(values: list[Any]) -> bool:
    """Return True if all are finite numbers. It is also False if only their sum overflows."""
    try:
        return math.isfinite(sum(values))
    except TypeError:  # some are None
        return False


def _all_scaled(values: list[Any], scale: int | float) -> list[Any]:
    """Scale each value but None and zero. `scaled` is slower, and only needed if a product may overflow."""
    products = [value * scale if value else value for value in values]
    if None not in products and min(products) >= -(2**63) and max(products) < 2**63:
        return products
    return [scaled(value, scale) if value else value for value in values]


def _key(metric: Metric) -> _Key:
    """Return what tells series apart, besides the machine. The series of two stores never clash."""
    return metric.name, metric.kind, metric.labels, store_of(metric.definition)


def _members(family: Family) -> Sequence[object]:
    """Return what identifies each series in a family: its machine, and for an info metric its text too.

    Over OTLP that text is a label, so each text is a series that must be ended.
    """
    if family.metric.kind == "info":
        return list(zip(family.machines, family.values))
    return family.machines


def _machines_of(entries: list[SeriesEntry]) -> list[str]:
    if len(entries) == 1:
        return entries[0].family.machines
    machines = []
    for entry in entries:
        machines += entry.family.machines
    return machines


def _same_series(one: Family, other: Family) -> bool:
    if one.metric is not other.metric or one.machines != other.machines:
        return False
    return one.metric.kind != "info" or one.values == other.values


class SeriesBook:
    """The series of one snapshot."""

    def __init__(self, drops: Counter[str]) -> None:
        self.entries: list[SeriesEntry] = []
        self._drops = drops
        self._uses: dict[_Key, dict[str, int]] = {}  # how many points each machine has under each key

    def claim(self, entries: list[SeriesEntry]) -> list[Family]:
        """Return the entries' points. Where a series is taken, the later ones in the log are labelled 2, 3…"""
        by_key: dict[_Key, list[SeriesEntry]] = defaultdict(list)
        for entry in entries:
            by_key[_key(entry.family.metric)].append(entry)

        claimed: list[SeriesEntry] = []
        last_machines: list[str] = []
        used_once: dict[str, int] = {}
        for key, rivals in by_key.items():
            machines = _machines_of(rivals)
            if machines is not last_machines:  # definitions in a row mostly share one list, and so this dict
                last_machines = machines
                used_once = dict.fromkeys(machines, 1)
            uses = self._uses.setdefault(key, {})
            all_distinct = len(used_once) == len(machines)
            if all_distinct and (not uses or uses.keys().isdisjoint(used_once)):
                uses.update(used_once)
                claimed += rivals
            else:
                claimed += self._label_duplicates(rivals, uses)
        self.entries += claimed
        families = [entry.points(self._drops) for entry in claimed]
        return [family for family in families if family.values]

    def _label_duplicates(self, rivals: list[SeriesEntry], uses: dict[str, int]) -> Iterator[SeriesEntry]:
        """Split entries of one key by whether a point is its machine's first, second and so on."""
        in_log_order = []
        for rival, entry in enumerate(rivals):
            in_log_order += [(row, rival, index) for index, row in enumerate(entry.rows)]
        in_log_order.sort()

        numbered: dict[tuple[int, int], list[int]] = defaultdict(list)
        for _, rival, index in in_log_order:
            machine = rivals[rival].family.machines[index]
            uses[machine] = uses.get(machine, 0) + 1
            numbered[rival, uses[machine]].append(index)

        for (rival, number), indices in numbered.items():
            metric = rivals[rival].family.metric
            if number > 1:
                self._drops["duplicate"] += len(indices)
                labels = tuple(sorted([*metric.labels, (DUPLICATE, str(number))]))
                metric = msgspec.structs.replace(metric, labels=labels)
            yield rivals[rival].picking(indices, metric)

    def _changed(self, earlier: list[SeriesEntry]) -> list[SeriesEntry]:
        """Return the entries that differ from this snapshot's at the same position.

        As a rule little has changed, and comparing lists is far quicker than making sets.
        """
        changed = [old for old, new in zip(earlier, self.entries) if not _same_series(old.family, new.family)]
        return changed + earlier[len(self.entries) :]

    def endings(self, earlier: list[SeriesEntry], blind: set[Definition]) -> Iterator[Family]:
        """Yield a zero or a stale marker for each series among `earlier`, newest first, that this snapshot lacks."""
        changed = self._changed(earlier)
        if not changed:
            return
        present: dict[_Key, set[object]] = {_key(entry.family.metric): set() for entry in changed}
        for entry in self.entries:
            key = _key(entry.family.metric)
            if key in present:
                present[key].update(_members(entry.family))

        for entry in changed:
            metric = entry.family.metric
            members = _members(entry.family)
            accounted_for = present[_key(metric)]
            if accounted_for.issuperset(members) or not blind.isdisjoint(entry.definitions):
                continue
            gone = entry.picking([index for index, member in enumerate(members) if member not in accounted_for]).family
            accounted_for.update(members)  # so that an older entry does not end them again
            values = gone.values if metric.kind == "info" else [0] * len(gone.values)
            yield Family(metric, gone.machines, list(values), ended=not entry.ends_at_zero)

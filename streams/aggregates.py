"""Aggregates over the ads of one snapshot."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from poolstream.core.points import Family
from poolstream.metric_defs.definition import Definition
from poolstream.streams.readings import Readings, scaled
from poolstream.streams.series import Entry


def _sum(values: list[Any]) -> Any:
    """Exact for integers, and correctly rounded for reals, so that the order of the ads can't matter."""
    total = sum(values)
    try:
        return total if type(total) is int else math.fsum(values)
    except OverflowError:
        return math.inf


_FUNCTIONS: dict[str, Callable[[list[Any]], Any]] = {
    "SUM": _sum,
    "AVG": lambda values: _sum(values) / len(values),
    "MIN": min,
    "MAX": max,
}


@dataclass(slots=True)
class _Group:
    first: Readings  # supplies the function, the scale, the machine and the texts
    place: tuple[int, ...]
    values: list[Any] = field(default_factory=list)
    definitions: set[Definition] = field(default_factory=set)


class Aggregates:
    def __init__(self) -> None:
        self._groups: dict[object, _Group] = {}

    def __contains__(self, readings: Readings) -> bool:
        return (readings.aggregate_group, readings.metric.kind) in self._groups

    def add(self, readings: Readings, values: list[Any], place: tuple[int, ...]) -> None:
        """`place` orders readings as the log does. Counters add their rates, and so perhaps no values yet."""
        group = self._groups.setdefault((readings.aggregate_group, readings.metric.kind), _Group(readings, place))
        if place < group.place:
            group.first, group.place = readings, place
        group.values += values
        group.definitions.add(readings.definition)

    def results(self, blind: set[Definition]) -> Iterator[Entry]:
        """Yield each group. One that a definition in `blind` could not add to has no value, rather than a low one."""
        short = {d.constant_text("AggregateGroup") or d.constant_text("Name") for d in blind if "Aggregate" in d.texts}
        for group in sorted(self._groups.values(), key=lambda group: group.place):
            first, key = group.first, group.first.aggregate_group
            known = group.definitions.isdisjoint(blind) and (key[0] if isinstance(key, tuple) else key) not in short
            value: Any = None
            if known and group.values:
                value = scaled(_FUNCTIONS[first.aggregate](group.values), first.scale)
            family = Family(first.metric, first.machines[:1], [value])
            yield Entry(family, 1, [0], group.definitions, ends_at_zero=first.aggregate == "SUM")

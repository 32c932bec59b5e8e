"""Aggregates over the ads of one snapshot."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import msgspec

from poolstream.core.points import Family, Metric
from poolstream.metric_defs.definition import Definition
from poolstream.streams.engine.points.readings import Readings, scaled
from poolstream.streams.engine.points.series import SeriesEntry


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
    "COUNT": len,
}


def _outcomes(first: Readings, values: list[Any]) -> Iterator[tuple[Metric, Any]]:
    metric, aggregate = first.head.metric, first.head.aggregate
    if aggregate in _FUNCTIONS:
        yield metric, scaled(_FUNCTIONS[aggregate](values), first.scale)
        return
    ordered = sorted(scaled(value, first.scale) for value in values)
    if aggregate != "HISTOGRAM":  # the nearest rank, so that a percentile is a value which some ad had
        yield metric, ordered[max(1, math.ceil(Fraction(aggregate[1:]) * len(ordered) / 100)) - 1]
        return
    for bound in (*first.definition.buckets, math.inf):
        labels = dict(metric.labels) | {"le": "+Inf" if bound == math.inf else str(bound).removesuffix(".0")}
        yield msgspec.structs.replace(metric, labels=tuple(sorted(labels.items()))), bisect_right(ordered, bound)


@dataclass(slots=True)
class _AggregateGroup:
    first: Readings  # supplies the function, the scale, the machine and the texts
    place: tuple[int, ...]
    values: list[Any]
    definitions: set[Definition]


class Aggregates:
    def __init__(self) -> None:
        self._groups: dict[object, _AggregateGroup] = {}

    def __contains__(self, readings: Readings) -> bool:
        return readings.head.aggregate_group in self._groups

    def add(self, readings: Readings, values: list[Any], place: tuple[int, ...]) -> None:
        """`place` orders readings as the log does. Counters add their rates, and so perhaps no values yet."""
        if (group := self._groups.get(readings.head.aggregate_group)) is None:
            self._groups[readings.head.aggregate_group] = _AggregateGroup(
                readings, place, list(values), {readings.definition}
            )
            return
        if place < group.place:
            group.first, group.place = readings, place
        group.values += values
        group.definitions.add(readings.definition)

    def results(self, blind: set[Definition]) -> Iterator[SeriesEntry]:
        """Yield each group. One that a definition in `blind` could not add to has no value, rather than a low one."""
        short = {d.constant_text("AggregateGroup") or d.constant_text("Name") for d in blind if "Aggregate" in d.texts}
        for group in sorted(self._groups.values(), key=lambda group: group.place):
            first = group.first
            known = group.values and group.definitions.isdisjoint(blind) and first.head.aggregate_group[0] not in short
            definition, adds_up = first.definition, first.head.aggregate in ("SUM", "COUNT", "HISTOGRAM")
            for metric, value in _outcomes(first, group.values or [0]):
                value = value / definition.window if definition.on_history and definition.derivative else value
                values: list[Any] = [value if known else None]
                yield SeriesEntry(Family(metric, first.machines[:1], values), 1, [0], group.definitions, adds_up)

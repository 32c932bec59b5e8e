"""Aggregates over the ads of one snapshot."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import msgspec

from poolstream.core.points import Family, Metric
from poolstream.metric_defs.definition import ENDING_AT_ZERO, Definition
from poolstream.streams.engine.points.metric_texts import AggregateKey
from poolstream.streams.engine.points.readings import Readings, scaled
from poolstream.streams.engine.points.series import SeriesEntry


def _sum(values: list[Any]) -> Any:
    """Add integers exactly and reals correctly rounded, so that the order of the ads can't matter."""
    total = sum(values)
    if type(total) is int:
        return total
    try:
        return math.fsum(values)
    except OverflowError:
        return math.inf


def _average(values: list[Any]) -> Any:
    return _sum(values) / len(values)


_FUNCTIONS: dict[str, Callable[[list[Any]], Any]] = {
    "SUM": _sum,
    "AVG": _average,
    "MIN": min,
    "MAX": max,
    "COUNT": len,
}


def _percentile(ordered: list[Any], percent: Fraction) -> Any:
    """Use the nearest rank, so that a percentile is a value which some ad had."""
    rank = max(1, math.ceil(percent * len(ordered) / 100))
    return ordered[rank - 1]


def _bucket_metric(metric: Metric, bound: float) -> Metric:
    labels = dict(metric.labels)
    labels["le"] = "+Inf" if bound == math.inf else str(bound).removesuffix(".0")
    return msgspec.structs.replace(metric, labels=tuple(sorted(labels.items())))


def _outcomes(first: Readings, values: list[Any]) -> Iterator[tuple[Metric, Any]]:
    """Yield a group's metric and value, or for a histogram those of each bucket."""
    metric = first.texts.metric
    aggregate = first.texts.aggregate
    if aggregate in _FUNCTIONS:
        yield metric, scaled(_FUNCTIONS[aggregate](values), first.scale)
        return
    ordered = sorted(scaled(value, first.scale) for value in values)
    if aggregate == "HISTOGRAM":
        for bound in (*first.definition.buckets, math.inf):
            yield _bucket_metric(metric, bound), bisect_right(ordered, bound)
    else:
        yield metric, _percentile(ordered, Fraction(aggregate.removeprefix("P")))


@dataclass(slots=True)
class _AggregateGroup:
    first: Readings  # supplies the function, the scale, the machine and the texts
    place: tuple[int, ...]
    values: list[Any]
    definitions: tuple[Definition, ...]  # nearly always one, for which a set would take four times the memory


class Aggregates:
    """Collects the values of each aggregate until the snapshot is complete."""

    def __init__(self) -> None:
        self._groups: dict[AggregateKey, _AggregateGroup] = {}

    def __contains__(self, readings: Readings) -> bool:
        return readings.texts.aggregate_group in self._groups

    def add(self, readings: Readings, values: list[Any], place: tuple[int, ...]) -> None:
        """Add values to their group. `place` orders readings as the log does.

        The values of counters are their rates, so there may be none yet.
        """
        key = readings.texts.aggregate_group
        group = self._groups.get(key)
        if group is None:
            self._groups[key] = _AggregateGroup(readings, place, list(values), (readings.definition,))
            return
        if place < group.place:
            group.first = readings
            group.place = place
        group.values += values
        if readings.definition not in group.definitions:
            group.definitions += (readings.definition,)

    def results(self, blind: set[Definition]) -> Iterator[SeriesEntry]:
        """Yield each group. One that a definition in `blind` could not add to has no value, rather than a low one."""
        incomplete_names = set()
        for definition in blind:
            if "Aggregate" in definition.texts:
                incomplete_names.add(definition.constant_text("AggregateGroup") or definition.constant_text("Name"))

        for group in sorted(self._groups.values(), key=lambda group: group.place):
            first = group.first
            complete = blind.isdisjoint(group.definitions) and first.texts.aggregate_group.name not in incomplete_names
            ends_at_zero = first.texts.aggregate in ENDING_AT_ZERO
            # A group without values still has its series, so that they do not count as ended.
            for metric, value in _outcomes(first, group.values or [0]):
                if not complete or not group.values:
                    value = None
                elif first.definition.on_history and first.definition.derivative:
                    value /= first.definition.window
                family = Family(metric, first.machines[:1], [value])
                yield SeriesEntry(family, scale=1, rows=(0,), definitions=group.definitions, ends_at_zero=ends_at_zero)

"""The points that a scrape should see: each source's latest complete snapshot, until that goes stale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from poolstream.core.points import SOURCE_UP, Batch, Metric, Value
from poolstream.core.raw import MAX_AHEAD
from poolstream.core.registry import source_type_of


class ServedPoint(NamedTuple):
    metric: Metric
    pool: str
    machine: str
    value: Value
    time: int


# By name, kind, labels and machine. The definition is left out, so that a reloaded one replaces the old one's points.
_Points = dict[tuple[object, ...], ServedPoint]


def _update(points: _Points, batch: Batch) -> None:
    for family in batch.families:
        metric = family.metric
        for machine, value in zip(family.machines, family.values):
            series = metric.name, metric.kind, metric.labels, machine
            known = points.get(series)
            if known is not None and known.time > batch.time:  # a message that was delivered again
                continue
            if not family.ended:
                points[series] = ServedPoint(metric, batch.pool, machine, value, batch.time)
            elif known is not None and (metric.kind != "info" or known.value == value):
                del points[series]


def _poll_succeeded(batch: Batch) -> bool | None:
    """Return None unless this is the last batch of its poll."""
    for family in batch.families:
        if family.metric.name == SOURCE_UP and not family.metric.definition:
            return family.values == [1]
    return None


@dataclass
class _SourcePoints:
    served: _Points = field(default_factory=dict)
    complete_time: int = -1
    arriving: _Points = field(default_factory=dict)  # of a snapshot that is not complete yet
    newest_time: int = -1

    def add_from_poll(self, batch: Batch) -> None:
        if batch.time == self.complete_time:  # delivered again, perhaps only in part
            _update(self.served, batch)
            return
        if batch.time < self.newest_time:
            return
        if batch.time > self.newest_time:
            self.arriving = {}
        succeeded = _poll_succeeded(batch)
        if succeeded is False:  # the last snapshot stays until it is stale, beside the news of the failure
            self.arriving = {}
            _update(self.served, batch)
            return
        _update(self.arriving, batch)
        if succeeded:
            self.served = self.arriving
            self.arriving = {}
            self.complete_time = batch.time


class LatestPoints:
    """Not for use by two threads at once. `lifetime` gives the seconds for which a pool's source stays fresh."""

    def __init__(self, lifetime: Callable[[str, str], int]) -> None:
        self._lifetime = lifetime
        self._sources: dict[tuple[str, str], _SourcePoints] = {}

    def _forget_stale_sources(self, now: float) -> None:
        for key, source in list(self._sources.items()):
            if source.newest_time < now - self._lifetime(*key):
                del self._sources[key]

    def add(self, batch: Batch, now: float) -> None:
        key = batch.pool, batch.source
        source = self._sources.get(key)
        if source is None or source.newest_time > now + MAX_AHEAD:  # in the second case, the clock has gone back
            self._forget_stale_sources(now)
            source = self._sources[key] = _SourcePoints()
        if source_type_of(batch.source):
            source.add_from_poll(batch)
        else:  # a workflow's points, or a worker's own: each batch is whole
            _update(source.served, batch)
        source.newest_time = max(source.newest_time, batch.time)

    def fresh(self, now: float) -> Iterator[ServedPoint]:
        for key, source in self._sources.items():
            oldest = now - self._lifetime(*key)
            for point in source.served.values():
                if point.time >= oldest:
                    yield point

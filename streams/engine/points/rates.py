"""Rates of counters, each from the samples of one ad."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from poolstream.core.times import valid_time
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.identities import identities

_TIME = attrgetter("time")


class Sample(NamedTuple):
    """A counter's value at one time, and when its daemon started."""

    time: float
    value: int | float
    start: int | None


@dataclass(slots=True)
class _Showing:
    sample: Sample
    last_shown: int  # the time of the last snapshot that had it


class AdStamp(NamedTuple):
    """Which ad a row is, when its values were taken, and when its daemon started."""

    identity: Hashable
    time: float
    start: int | None


Stamps = dict[int, AdStamp]  # by the row in the chunk


def stamps_of(table: AdTable, ad_type: str, met: Counter[Hashable]) -> Stamps:
    """Return each row's stamp. `met` counts the identities that the snapshot has had so far."""
    heard_times = table.attribute("lastheardfrom")
    own_times = table.attribute("mycurrenttime")
    times = [valid_time(heard) or valid_time(own) or table.now for heard, own in zip(heard_times, own_times)]
    starts = [int(start) if valid_time(start) else None for start in table.attribute("daemonstarttime")]
    stamps = map(AdStamp, identities(table, ad_type, met), times, starts)
    return dict(zip(table.rows, stamps))


def _has_restarted(earlier: Sample, later: Sample) -> bool:
    has_new_start = earlier.start is not None and later.start is not None and earlier.start != later.start
    return has_new_start or later.value < earlier.value


class _Accepted:
    """The samples of a counter that are newer than all before them. A lagging replica's are not."""

    __slots__ = ("last_shown", "restarts", "samples")

    def __init__(self) -> None:
        self.samples: list[Sample] = []
        self.last_shown: list[int] = []  # for each sample
        self.restarts: list[Sample] = []  # the last sample before each

    def judge(self, sample: Sample, shown: int) -> None:
        newest = self.samples[-1] if self.samples else None
        if newest is None or sample.time > newest.time:
            if newest and _has_restarted(newest, sample):
                self.restarts.append(newest)
            self.samples.append(sample)
            self.last_shown.append(shown)
        elif sample.time == newest.time:
            self.last_shown[-1] = shown

    def drop_oldest(self, count: int) -> None:
        """At least one sample must stay."""
        del self.samples[:count]
        del self.last_shown[:count]
        del self.restarts[: bisect_left(self.restarts, self.samples[0].time, key=_TIME)]

    def rate(self, window_start: int) -> float | None:
        if len(self.samples) < 2:
            return None
        # The longest window is the horizon, and so has them all.
        first_in_window = 0 if self.last_shown[0] >= window_start else bisect_left(self.last_shown, window_start)
        first = self.samples[min(first_in_window, len(self.samples) - 2)]  # it takes two, even from before the window
        last = self.samples[-1]
        increase: int | float = 0
        counted_from = first.value
        for before_restart in self.restarts[bisect_left(self.restarts, first.time, key=_TIME) :]:
            increase += before_restart.value - counted_from
            counted_from = 0
        increase += last.value - counted_from
        rate = increase / (last.time - first.time)
        return rate if math.isfinite(rate) else None


class _Counter:
    """One ad's counter.

    It keeps what each snapshot showed, and not only the verdicts. Those may rest on snapshots that have since passed
    beyond the horizon, and a rebuilt worker would then differ from a live one.
    """

    __slots__ = ("accepted", "showings")

    def __init__(self) -> None:
        self.showings: list[_Showing] = []
        self.accepted = _Accepted()

    def show(self, sample: Sample, now: int) -> None:
        if self.showings and self.showings[-1].sample == sample:
            self.showings[-1].last_shown = now
        else:
            self.showings.append(_Showing(sample, now))
        self.accepted.judge(sample, now)

    def forget_before(self, time: int) -> None:
        """At least one showing must be of that time or later."""
        count = 0
        while self.showings[count].last_shown < time:
            count += 1
        were_all_accepted = len(self.showings) == len(self.accepted.samples)
        del self.showings[:count]
        if were_all_accepted:
            self.accepted.drop_oldest(count)
            return
        self.accepted = _Accepted()
        for showing in self.showings:
            self.accepted.judge(showing.sample, showing.last_shown)


class RateBook:
    """One source's samples."""

    def __init__(self) -> None:
        self._counters: dict[Hashable, _Counter] = {}

    def forget_before(self, time: int) -> None:
        """Drop the samples that no snapshot has shown since this time."""
        for key, counter in list(self._counters.items()):
            if counter.showings[-1].last_shown < time:
                del self._counters[key]
            elif counter.showings[0].last_shown < time:
                counter.forget_before(time)

    def observe(self, key: Hashable, sample: Sample, now: int, window: int) -> tuple[Sample, float | None]:
        """Return the sample to publish, which is never one from a lagging replica, and the rate per second."""
        counter = self._counters.get(key)
        if counter is None:
            counter = self._counters[key] = _Counter()
        counter.show(sample, now)
        newest = counter.accepted.samples[-1]
        return sample if sample.time == newest.time else newest, counter.accepted.rate(now - window)

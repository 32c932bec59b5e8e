"""Rates of counters, each from the samples of one ad."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from poolstream.core.times import valid_time
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.identities import identities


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


def _increase(earlier: Sample, later: Sample) -> int | float:
    has_new_start = earlier.start is not None and later.start is not None and earlier.start != later.start
    if has_new_start or later.value < earlier.value:  # the daemon restarted, and counts from zero
        return later.value
    return later.value - earlier.value


def _accepted_samples(showings: list[_Showing], window_start: int) -> tuple[list[Sample], int]:
    """Return the samples that are newer than all before them, and the index of the first that the window has shown.

    The index is past the end if the window has shown none of them.
    """
    accepted: list[Sample] = []
    first_in_window = None
    for showing in showings:
        if not accepted or showing.sample.time > accepted[-1].time:
            accepted.append(showing.sample)
        if first_in_window is None and showing.last_shown >= window_start and showing.sample.time == accepted[-1].time:
            first_in_window = len(accepted) - 1
    if first_in_window is None:
        return accepted, len(accepted)
    return accepted, first_in_window


class RateBook:
    """One source's samples.

    It keeps what each snapshot showed, and judges that afresh each time. Keeping only the verdicts would let
    snapshots beyond the horizon bear on a result, and a rebuilt worker would then differ from a live one.
    """

    def __init__(self) -> None:
        self._showings: dict[Hashable, list[_Showing]] = {}

    def forget_before(self, time: int) -> None:
        """Drop the samples that no snapshot has shown since this time."""
        for key, showings in list(self._showings.items()):
            while showings and showings[0].last_shown < time:
                del showings[0]
            if not showings:
                del self._showings[key]

    def observe(self, key: Hashable, sample: Sample, now: int, window: int) -> tuple[Sample, float | None]:
        """Return the sample to publish, which is never one from a lagging replica, and the rate per second."""
        showings = self._showings.setdefault(key, [])
        if showings and showings[-1].sample == sample:
            showings[-1].last_shown = now
        else:
            showings.append(_Showing(sample, now))
        accepted, first_in_window = _accepted_samples(showings, now - window)
        newest = sample if sample.time == accepted[-1].time else accepted[-1]
        if len(accepted) < 2:
            return newest, None
        first_used = min(first_in_window, len(accepted) - 2)  # a rate takes two samples, even from before the window
        used = accepted[first_used:]
        increase = sum(map(_increase, used, used[1:]))
        rate = increase / (used[-1].time - used[0].time)
        if not math.isfinite(rate):
            return newest, None
        return newest, rate

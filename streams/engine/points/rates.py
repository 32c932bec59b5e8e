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
    time: float
    value: int | float
    start: int | None


@dataclass(slots=True)
class _Showing:
    sample: Sample
    last_shown: int


# For each row of a chunk: who the ad is, when its values were taken, and when its daemon started.
Stamps = dict[int, tuple[Hashable, float, int | None]]


def stamps_of(table: AdTable, ad_type: str, met: Counter[Hashable]) -> Stamps:
    clocks = zip(table.attribute("lastheardfrom"), table.attribute("mycurrenttime"))
    times = [valid_time(heard) or valid_time(own) or table.now for heard, own in clocks]
    starts = [valid_time(start) and int(start) for start in table.attribute("daemonstarttime")]
    return dict(zip(table.rows, zip(identities(table, ad_type, met), times, starts)))


def _increase(earlier: Sample, later: Sample) -> int | float:
    started_anew = None not in (earlier.start, later.start) and earlier.start != later.start
    return later.value if started_anew or later.value < earlier.value else later.value - earlier.value


class RateBook:
    """One source's samples.

    It keeps what each snapshot showed, and judges that afresh each time. Keeping only the verdicts would let
    snapshots beyond the horizon bear on a result, and a rebuilt worker would then differ from a live one.
    """

    def __init__(self) -> None:
        self._showings: dict[Hashable, list[_Showing]] = {}

    def forget_before(self, time: int) -> None:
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
        accepted: list[Sample] = []
        first_in_window = None
        for showing in showings:
            if not accepted or showing.sample.time > accepted[-1].time:
                accepted.append(showing.sample)
            if first_in_window is None and showing.sample.time == accepted[-1].time:
                first_in_window = len(accepted) - 1 if showing.last_shown >= now - window else None
        newest = sample if sample.time == accepted[-1].time else accepted[-1]
        if len(accepted) < 2:
            return newest, None
        used = accepted[min(len(accepted) - 2, len(accepted) if first_in_window is None else first_in_window) :]
        rate = sum(map(_increase, used, used[1:])) / (used[-1].time - used[0].time)
        return newest, rate if math.isfinite(rate) else None

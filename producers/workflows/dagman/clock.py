"""From the local times in DAGMan's log, which name no zone, to epoch seconds."""

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from poolstream.core.times import LATEST_TIME

_HOUR = 3600
_DAY = 86400
_QUARTER = 900


class Stamp(NamedTuple):
    local: int  # what the wall clock showed, read as if it were UTC
    steady: int  # the same, had the clock not been changed for summer time since the log began


class Anchor(NamedTuple):
    """A line of the log, and how far its wall clock was ahead of UTC."""

    stamp: Stamp
    offset: int


@lru_cache(maxsize=4096)
def seconds_of(text: str) -> int | None:
    """Read 12/25/26 10:00:00, 12/25/2026 10:00:00 or 2026-12-25 10:00:00 as UTC."""
    try:
        if "/" in text:
            month, day, year = text[:-9].split("/")
            text = f"{year if len(year) == 4 else '20' + year}-{month}-{day}{text[-9:]}"
        seconds = int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None
    return seconds if 30 * _DAY < seconds < LATEST_TIME - 30 * _DAY else None


def anchor(stamp: Stamp, epoch: float | None, tolerance: float) -> Anchor | None:
    """Take a time that is said to be a line's, if they differ by what could be a zone."""
    if epoch is None:
        return None
    offset = round((stamp.local - epoch) / _QUARTER) * _QUARTER
    fits = abs(stamp.local - epoch - offset) <= tolerance and abs(offset) <= 14 * _HOUR
    return Anchor(stamp, offset) if fits else None


def _change(before: int, after: int) -> int:
    """A running DAGMan writes at least every ten minutes, so a change of the clocks shows as a jump at night."""
    if not -_QUARTER <= (before + _HOUR) % _DAY - _HOUR <= 4 * _HOUR:
        return 0
    if -_HOUR <= after - before < -120:
        return -_HOUR
    day = time.gmtime(after)
    in_spring = day.tm_mon in (3, 4, 9, 10) and day.tm_wday >= 4 and before % _HOUR >= _HOUR - _QUARTER
    return _HOUR if in_spring and _HOUR <= after - before <= _HOUR + _QUARTER else 0


class Stamps:
    """Is shown the time of each line, in order."""

    def __init__(self) -> None:
        self.now = Stamp(0, 0)
        self._shift = self._former_shift = self._changed = 0

    def line(self, local: int, running: bool) -> Stamp:
        if (change := _change(self.now.local, local)) < 0 or (change and running):
            self._former_shift = self._shift
            self._changed = self.now.steady
            self._shift += change
        self.now = Stamp(local, local - self._shift)
        return self.now

    def earlier(self, local: int) -> Stamp:
        """For the time of an event that the latest line reports, which may be from before a change."""
        since = self._changed - _QUARTER <= local - self._shift <= self.now.steady + 120
        return Stamp(local, local - (self._shift if since else self._former_shift))


@lru_cache(maxsize=256)
def _machine_offsets(quarter: int, _zone: object) -> list[int]:
    """There are two in the hour that comes twice."""
    local = quarter * _QUARTER
    near = sorted({time.localtime(local + days * _DAY).tm_gmtoff for days in (-1, 1)}, reverse=True)
    return [offset for offset in near if time.localtime(local - offset).tm_gmtoff == offset] or near[-1:]


class Clock:
    """Goes by this machine's zone, whose rules are known, unless the anchor or a jump in the log contradicts it."""

    def __init__(self, start: Stamp, known: Anchor | None) -> None:
        self._zone = time.tzname, time.timezone
        self._ours = known is None or known.offset in self._offsets(known.stamp)
        stamp, self._offset = known or (start, self._offsets(start)[0])
        if self._ours and len(at_start := self._offsets(start)) == 1:
            stamp = start
            self._offset = at_start[0]
        self._lead = stamp.steady - stamp.local + self._offset

    def _offsets(self, stamp: Stamp) -> list[int]:
        return _machine_offsets(stamp.local // _QUARTER, self._zone)

    def epoch(self, stamp: Stamp) -> int:
        expected = max(0, stamp.steady - self._lead)
        if not self._ours or (offsets := self._offsets(stamp)) == [self._offset]:
            return expected
        return min((stamp.local - offset for offset in offsets), key=lambda epoch: abs(epoch - expected))

"""From the local times in DAGMan's log, which name no zone, to epoch seconds."""

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from poolstream.core.times import LATEST_TIME

_HOUR = 3600
_DAY = 86400
_QUARTER = 900


class LogTime(NamedTuple):
    local: int  # what the wall clock showed, read as if it were UTC
    steady: int  # the same, had the clock not been changed for summer time since the log began


class Anchor(NamedTuple):
    """A line of the log, and how far its wall clock was ahead of UTC."""

    stamp: LogTime
    offset: int


@lru_cache(maxsize=4096)
def seconds_of(text: str) -> int | None:
    """Read 12/25/26 10:00:00, 12/25/2026 10:00:00 or 2026-12-25 10:00:00 as UTC."""
    try:
        if "/" in text:
            month, day, year = text[:-9].split("/")
            if len(year) != 4:
                year = f"20{year}"
            text = f"{year}-{month}-{day}{text[-9:]}"
        seconds = int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())
    except ValueError:
        return None
    return seconds if 30 * _DAY < seconds < LATEST_TIME - 30 * _DAY else None


def anchor(stamp: LogTime, epoch: float | None, tolerance: float) -> Anchor | None:
    """Take a time that is said to be a line's, if they differ by what could be a zone."""
    if epoch is None:
        return None
    offset = round((stamp.local - epoch) / _QUARTER) * _QUARTER
    fits = abs(stamp.local - epoch - offset) <= tolerance and abs(offset) <= 14 * _HOUR
    return Anchor(stamp, offset) if fits else None


def _change(before: int, after: int) -> int:
    """A running DAGMan writes at least every ten minutes, so a change of the clocks shows as a jump at night."""
    since_midnight = (before + _HOUR) % _DAY - _HOUR  # negative in the hour before it
    if not -_QUARTER <= since_midnight <= 4 * _HOUR:
        return 0
    jump = after - before
    if -_HOUR <= jump < -120:
        return -_HOUR
    # A jump forward may be a mere pause, so it counts only where clocks are put forward: in the spring of either
    # hemisphere, from Friday to Sunday, on the hour.
    day = time.gmtime(after)
    is_spring_weekend = day.tm_mon in (3, 4, 9, 10) and day.tm_wday >= 4
    is_near_the_hour = before % _HOUR >= _HOUR - _QUARTER
    if is_spring_weekend and is_near_the_hour and _HOUR <= jump <= _HOUR + _QUARTER:
        return _HOUR
    return 0


class Stamps:
    """Is shown the time of each line, in order."""

    def __init__(self) -> None:
        self.now = LogTime(0, 0)
        self._shift = 0  # by which the clocks have been changed since the log began
        self._former_shift = 0  # the same, before the last change
        self._changed = 0  # the steady time of that change

    def line(self, local: int, running: bool) -> LogTime:
        change = _change(self.now.local, local)
        if change < 0 or (change > 0 and running):
            self._former_shift = self._shift
            self._changed = self.now.steady
            self._shift += change
        self.now = LogTime(local, local - self._shift)
        return self.now

    def earlier(self, local: int) -> LogTime:
        """For the time of an event that the latest line reports, which may be from before a change."""
        since = self._changed - _QUARTER <= local - self._shift <= self.now.steady + 120
        return LogTime(local, local - (self._shift if since else self._former_shift))


@lru_cache(maxsize=256)
def _machine_offsets(quarter: int, _zone: object) -> list[int]:
    """There are two in the hour that comes twice."""
    local = quarter * _QUARTER
    near = sorted({time.localtime(local + days * _DAY).tm_gmtoff for days in (-1, 1)}, reverse=True)
    return [offset for offset in near if time.localtime(local - offset).tm_gmtoff == offset] or near[-1:]


class Clock:
    """Goes by this machine's zone, whose rules are known, unless the anchor or a jump in the log contradicts it."""

    def __init__(self, start: LogTime, known: Anchor | None) -> None:
        self._zone = time.tzname, time.timezone
        self._is_this_machines_zone = known is None or known.offset in self._offsets(known.stamp)
        stamp, self._offset = known or (start, self._offsets(start)[0])
        at_start = self._offsets(start)
        if self._is_this_machines_zone and len(at_start) == 1:
            stamp = start
            self._offset = at_start[0]
        self._lead = stamp.steady - stamp.local + self._offset

    def _offsets(self, stamp: LogTime) -> list[int]:
        return _machine_offsets(stamp.local // _QUARTER, self._zone)

    def epoch(self, stamp: LogTime) -> int:
        expected = max(0, stamp.steady - self._lead)
        if not self._is_this_machines_zone:
            return expected
        offsets = self._offsets(stamp)
        if offsets == [self._offset]:
            return expected
        return min((stamp.local - offset for offset in offsets), key=lambda epoch: abs(epoch - expected))

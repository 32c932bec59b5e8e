"""The times at which a source is polled: multiples of its interval, so that pools line up."""

import time
from collections.abc import Callable, Iterator
from threading import Event

from poolstream.core.backoff import QuietLog
from poolstream.core.times import format_time

_LEAST_STEP = 60  # seconds; a smaller jump forward may be a busy or suspended machine
_log = QuietLog(60)  # all sources see the same step, and one line will do


class Ticks:
    """They follow the wall clock wherever it is set, and the log tells of each step."""

    def __init__(self, interval: int, longest_poll: float, clock: Callable[[], float] = time.time) -> None:
        self._interval = interval
        self._longest_poll = longest_poll
        self._clock = clock
        self._alive = time.monotonic()
        self._clock_offset = clock() - time.monotonic()
        self._newest = 0  # of the ticks since the start, leaving out those after a jump forward
        self._has_jumped_forward = False
        self.missed = 0

    def stalled(self) -> bool:
        return time.monotonic() - self._alive > 2 * self._interval + self._longest_poll

    def behind(self) -> int | None:
        """Return the time that was polled already, while the clock is set back before it."""
        if self._clock() < self._newest - self._interval:
            return self._newest
        return None

    def made_progress(self) -> None:
        self._alive = time.monotonic()

    def _current(self) -> int:
        return int(self._clock()) // self._interval * self._interval

    def _notice_jump_forward(self) -> None:
        offset = self._clock() - time.monotonic()
        step = offset - self._clock_offset
        self._clock_offset = offset
        if step > _LEAST_STEP:
            self._has_jumped_forward = True
            _log.warn("forward", f"the clock has jumped forward by {step:.0f} s, to {format_time(self._clock())}")

    def _wait_for_next(self, previous: int, stopping: Event) -> int:
        is_late = self._clock() - (previous + self._interval) > self._interval / 10
        due = (self._current() if is_late else previous) + self._interval
        while not stopping.is_set():
            self.made_progress()
            now = self._clock()
            if now >= due:
                break
            if due - now > 2 * self._interval:  # waiting for it could take days
                self._has_jumped_forward = False
                _log.warn("back", f"the clock has gone back from {format_time(previous)} to {format_time(now)}")
                due = self._current() + self._interval
            stopping.wait(min(due - now, self._interval))
        return max(due, self._current())

    def run(self, stopping: Event, once: bool) -> Iterator[int]:
        """Yield the tick under way at once, and then each as it comes. One that a poll has run into is skipped."""
        tick = self._current()
        while not stopping.is_set():
            self._notice_jump_forward()
            if not self._has_jumped_forward:
                self._newest = max(self._newest, tick)
            yield tick
            if once:
                return
            previous = tick
            tick = self._wait_for_next(previous, stopping)
            self.missed += max(0, (tick - previous) // self._interval - 1)

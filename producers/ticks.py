"""The times at which a source is polled: multiples of its interval, so that pools line up."""

import time
from collections.abc import Callable, Iterator
from threading import Event


class Ticks:
    def __init__(self, interval: int, longest_poll: float, clock: Callable[[], float] = time.time) -> None:
        self._interval, self._longest_poll, self._clock = interval, longest_poll, clock
        self._alive = time.monotonic()
        self.missed = 0

    def stalled(self) -> bool:
        return time.monotonic() - self._alive > 2 * self._interval + self._longest_poll

    def made_progress(self) -> None:
        self._alive = time.monotonic()

    def _current(self) -> int:
        return int(self._clock()) // self._interval * self._interval

    def run(self, stopping: Event, once: bool) -> Iterator[int]:
        """Yield the tick under way at once, and then each as it comes. One that a poll has run into is skipped."""
        tick = self._current()
        while not stopping.is_set():
            yield tick
            if once:
                return
            late = self._clock() - (tick + self._interval) > self._interval / 10
            due = (self._current() if late else tick) + self._interval
            while (pause := due - self._clock()) > 0 and not stopping.wait(min(pause, self._interval)):
                self.made_progress()
            self.made_progress()
            previous, tick = tick, max(due, self._current())
            self.missed += (tick - previous) // self._interval - 1

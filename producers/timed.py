"""What the sources that poll on a schedule share."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from threading import Event

import msgspec

from poolstream.core.raw import Chunk, Summary
from poolstream.core.times import format_time
from poolstream.producers.poll import Poll
from poolstream.producers.ticks import Ticks


def new_poll(tick: int, chunks: list[Chunk], summary: Summary, acknowledge: Callable[[], None] = lambda: None) -> Poll:
    """Return a poll with a snapshot name of its own."""
    return Poll(uuid.uuid4().hex, tick, chunks, summary, acknowledge)


class TimedSource(ABC):
    """A source that is polled at each multiple of its interval. A subclass gives `poll`."""

    endless = True
    perishable = True

    def __init__(self, pool: str, name: str, interval: int, longest_poll: float) -> None:
        """A poll that takes much more than `longest_poll` seconds makes the process unhealthy."""
        self.pool = pool
        self.name = name
        self._ticks = Ticks(interval, longest_poll)

    def problem(self) -> str | None:
        if self._ticks.stalled():
            return f"{self.pool}/{self.name}: polling has stalled"
        if newest := self._ticks.behind():
            return f"{self.pool}/{self.name}: the clock has gone back, to before its poll of {format_time(newest)}"
        return None

    @abstractmethod
    def poll(self, tick: int) -> Poll:
        """Poll once. Do not raise if that fails: return a poll whose summary has the error."""

    def instalments(self, tick: int) -> Iterator[Poll]:
        """Yield a poll as it is made, if the source can tell its beginning before it knows the end."""
        yield self.poll(tick)

    def polls_of_other_sources(self, tick: int) -> Iterator[Poll]:
        """Yield the polls of other sources that this one stands for."""
        return iter(())

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        for tick in self._ticks.run(stopping, once):
            began = time.monotonic()
            yield from takewhile(lambda _: not stopping.is_set(), self.polls_of_other_sources(tick))
            if stopping.is_set():
                return
            for poll in self.instalments(tick):
                if poll.more:
                    paused = time.monotonic()
                    yield poll
                    began += time.monotonic() - paused  # the next stage's time is not the poll's
                    self._ticks.made_progress()
                    if stopping.is_set():
                        return
            figures = {"poll_seconds": round(time.monotonic() - began, 3), "polls_missed": self._ticks.missed}
            summary = msgspec.structs.replace(poll.summary, figures=poll.summary.figures | figures)
            yield replace(poll, summary=summary)

"""The workflows in some folders, played back as if they had been followed while they ran."""

import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from threading import Event
from typing import NamedTuple

from poolstream.core.errors import Failure
from poolstream.core.raw import WORKFLOWS, Summary
from poolstream.core.times import LATEST_TIME
from poolstream.core.workflows import events
from poolstream.producers.files.dumps import find_folders
from poolstream.producers.poll import Poll
from poolstream.producers.timed import new_poll
from poolstream.producers.workflows.config import Workflows
from poolstream.producers.workflows.finding import runs_below
from poolstream.producers.workflows.following import LINGER_SECONDS, PollChain
from poolstream.producers.workflows.reader import RunReader

log = logging.getLogger("poolstream")

_MOST_POLLS = 60  # of one run, since each works out all its statistics


class _TimedEvent(NamedTuple):
    time: float
    root: str
    event: events.Event


def _in_order(by_root: dict[str, list[events.Event]]) -> list[_TimedEvent]:
    """Sort events by time. Many have none: those of an attempt go with its last state, the others with their plan."""
    planned_at: dict[str, float] = {}
    last_state_at: dict[object, float] = {}  # by attempt
    for of_root in by_root.values():
        for event in of_root:
            if isinstance(event, events.Planned):
                planned_at[event.workflow] = event.time
            elif isinstance(event, events.State):
                attempt = (event.workflow, event.job, event.attempt)
                last_state_at[attempt] = max(event.time, last_state_at.get(attempt, event.time))

    def own_time(event: events.Event) -> float:
        if isinstance(event, (events.Started, events.Ended, events.State)):
            return event.time
        if isinstance(event, events.OfAttempt):
            return last_state_at.get((event.workflow, event.job, event.attempt), 0)
        return 0

    timed = []
    for root, of_root in by_root.items():
        for event in of_root:
            moment = max(own_time(event), planned_at.get(event.workflow, 0))
            timed.append(_TimedEvent(moment, root, event))
    return sorted(timed, key=lambda timed_event: timed_event.time)


class RecordedRuns:
    """The source of workflows for a replay."""

    name = WORKFLOWS
    endless = False
    perishable = False

    def __init__(self, pool: str, settings: Workflows, start: int, end: int | None) -> None:
        """With no `end`, each run is played to its own end, or else to the present."""
        self.pool = pool
        self._settings = settings
        self._start = start
        self._end = end
        self._latest = end or 0
        self._outside = 0

    def problem(self) -> None:
        return None

    def _last_poll(self, chain: PollChain, newest_event: int) -> tuple[int, bool]:
        """Return the time of a run's last poll in the period, and whether the run is over by then."""
        end = self._end or int(time.time())
        last = newest_event + 1
        has_ended = chain.is_over(last + LINGER_SECONDS, abandoned_after=LATEST_TIME)
        if has_ended and self._end:
            last += LINGER_SECONDS  # as a live producer would go on for a while
        elif not has_ended and end - last <= self._settings.abandoned_after:
            last = end  # it is still running
        return min(last, end), has_ended and last <= end

    def _play(self, run: RunReader) -> Iterator[Poll]:
        chain = PollChain(run, 0)
        timed = _in_order(chain.read(log.warning) or {})
        if not timed:
            return
        first = max(self._start, int(timed[0].time))
        last, closes = self._last_poll(chain, int(timed[-1].time))
        if first > last:
            self._outside += 1
            return
        step = max(self._settings.interval, math.ceil((last - first) / _MOST_POLLS))
        self._latest = max(self._latest, last)
        waiting = deque(timed)
        for tick in [*range(first, last, step), last]:
            by_root = defaultdict(list)
            while waiting and waiting[0].time <= tick:
                _, root, event = waiting.popleft()
                by_root[root].append(event)
            yield from chain.polls(tick, by_root, closes=False)
        if closes:
            yield from chain.polls(last, {}, closes=True)

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        answered: list[str] = []
        unanswered: list[str] = []
        for pattern in self._settings.folders:
            folders = find_folders(pattern)
            problems = [] if folders else [f"{pattern}: there is no such folder"]
            for folder in folders:
                for run in runs_below(folder, self._settings.depth, problems):
                    try:
                        yield from self._play(run)
                    except Failure as failure:
                        problems.append(str(failure))
            for problem in problems:
                log.warning("%s: %s", self.pool, problem)
            if folders:
                answered.append(pattern)
            else:
                unanswered.append(pattern)
        if self._outside:
            log.warning("%s: workflows that did not run in this period, and are left out: %d", self.pool, self._outside)
        error = None if answered else f"there is no folder {', '.join(unanswered)}"
        yield new_poll(self._latest or int(time.time()), [], Summary(error, tuple(answered), tuple(unanswered)))

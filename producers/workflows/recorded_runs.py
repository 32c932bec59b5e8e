"""The workflows in some folders, played back as if they had been followed while they ran."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from threading import Event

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
_Timed = list[tuple[float, str, events.Event]]  # with each event's root


def _in_order(by_root: dict[str, list[events.Event]]) -> _Timed:
    """Many events have no time. Those of an attempt go with its last state, and the others with their plan."""
    found = [(root, event) for root, some in by_root.items() for event in some]
    times: dict[object, float] = {e.workflow: e.time for _, e in found if isinstance(e, events.Planned)}
    for state in sorted((e for _, e in found if isinstance(e, events.State)), key=lambda state: state.time):
        times[state.workflow, state.job, state.attempt] = state.time

    def time_of(event: events.Event) -> float:
        attempt = (event.workflow, event.job, event.attempt) if isinstance(event, events.OfAttempt) else None
        own = event.time if isinstance(event, (events.Started, events.Ended, events.State)) else times.get(attempt, 0)
        return max(own, times.get(event.workflow, 0))

    return sorted(((time_of(event), root, event) for root, event in found), key=lambda timed: timed[0])


class RecordedRuns:
    name, endless, perishable = WORKFLOWS, False, False

    def __init__(self, pool: str, settings: Workflows, start: int, end: int | None) -> None:
        """With no `end`, each run is played to its own end, or else to the present."""
        self.pool, self._settings, self._start, self._end = pool, settings, start, end
        self._latest, self._outside = end or 0, 0

    def problem(self) -> None:
        return None

    def _play(self, run: RunReader) -> Iterator[Poll]:
        chain, end = PollChain(run, 0), self._end or int(time.time())
        if not (timed := _in_order(chain.read(log.warning) or {})):
            return
        first, last = max(self._start, int(timed[0][0])), int(timed[-1][0]) + 1
        ended = chain.is_over(last + LINGER_SECONDS, abandoned_after=LATEST_TIME)
        if ended:
            last += LINGER_SECONDS if self._end else 0
        elif end - last <= self._settings.abandoned_after:
            last = end
        closes, last = ended and last <= end, min(last, end)
        if first > last:
            self._outside += 1
            return
        step = max(self._settings.interval, -(-(last - first) // _MOST_POLLS))
        self._latest, waiting = max(self._latest, last), deque(timed)
        for tick in [*range(first, last, step), last]:
            by_root = defaultdict(list)
            while waiting and waiting[0][0] <= tick:
                _, root, event = waiting.popleft()
                by_root[root].append(event)
            yield from chain.polls(tick, by_root, closes=False)
        if closes:
            yield from chain.polls(last, {}, closes=True)

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        answered, unanswered = list[str](), list[str]()
        for pattern in self._settings.folders:
            folders = find_folders(pattern)
            problems = [] if folders else [f"{pattern}: there is no such folder"]
            for run in (run for folder in folders for run in runs_below(folder, self._settings.depth, problems)):
                try:
                    yield from self._play(run)
                except Failure as failure:
                    problems.append(str(failure))
            for problem in problems:
                log.warning("%s: %s", self.pool, problem)
            (answered if folders else unanswered).append(pattern)
        if self._outside:
            log.warning("%s: workflows that did not run in this period, and are left out: %d", self.pool, self._outside)
        error = None if answered else f"there is no folder {', '.join(unanswered)}"
        yield new_poll(self._latest or int(time.time()), [], Summary(error, tuple(answered), tuple(unanswered)))

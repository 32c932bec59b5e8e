"""The jobs that finished lately. They are events: each counts once, whichever messages brought it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from poolstream.core.ads import Ad
from poolstream.core.ads.types import JOB_HISTORY
from poolstream.metric_defs.definition import LATE_FINISH
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.identities import finish_times, job_ids
from poolstream.streams.engine.tables import Tables


@dataclass(slots=True)
class _FinishedJob:
    message_time: int
    finished: int
    projection: frozenset[str] | None
    ad: Ad


class FinishedJobs:
    """One source's finished jobs, for as long as a definition's window can include them."""

    def __init__(self, longest_window: int, horizon: int, tables: Tables) -> None:
        self._window = longest_window
        self._horizon = horizon
        self._tables = tables
        self._jobs: dict[Hashable, _FinishedJob] = {}

    def add(self, table: AdTable, projection: frozenset[str] | None) -> None:
        """Remember the jobs of one message."""
        if not self._window:  # no definition reads finished jobs
            return
        for job_id, finished, ad in zip(job_ids(table), finish_times(table), table.ads):
            if finished > table.now + LATE_FINISH:
                table.drops["future"] += 1
                continue
            if finished <= table.now - self._window:
                continue
            # The newest message's copy wins, since that is the one which a rebuild is sure to read.
            known = self._jobs.get(job_id)
            if known is None or known.message_time <= table.now:
                self._jobs[job_id] = _FinishedJob(table.now, finished, projection, ad)

    def forget(self, now: int) -> None:
        """Drop the jobs that finished before every window, or whose message is beyond the horizon."""
        self._jobs = {
            job_id: job
            for job_id, job in self._jobs.items()
            if job.finished > now - self._window and job.message_time >= now - self._horizon
        }

    def tables(self, now: int, drops: Counter[str]) -> Iterator[tuple[AdTable, frozenset[str] | None]]:
        """Yield a table for each projection, with its jobs in the order in which they finished."""

        def finishing_order(job_id: Hashable) -> tuple[int, str]:
            return self._jobs[job_id].finished, str(job_id)

        by_projection = defaultdict(list)
        for job_id in sorted(self._jobs, key=finishing_order):
            job = self._jobs[job_id]
            if job.message_time >= now - self._horizon:
                by_projection[job.projection].append(job.ad)
        for projection, ads in by_projection.items():
            yield self._tables.of(ads, JOB_HISTORY.key, now, drops), projection

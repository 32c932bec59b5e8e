"""The jobs that finished lately. They are events: each counts once, whichever messages brought it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from poolstream.core.ads import Ad
from poolstream.core.ads.types import JOB_HISTORY
from poolstream.metric_defs.definition import LATE_FINISH
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.engine.identities import finish_times, job_ids
from poolstream.streams.engine.tables import Tables


class _FinishedJob(NamedTuple):
    message_time: int
    finished: int
    projection: frozenset[str] | None
    ad: Ad


class FinishedJobs:
    def __init__(self, longest_window: int, horizon: int, tables: Tables) -> None:
        self._tables = tables
        self._window, self._horizon = longest_window, horizon
        self._jobs: dict[Hashable, _FinishedJob] = {}

    def add(self, table: AdTable, projection: frozenset[str] | None) -> None:
        for name, finished, ad in zip(job_ids(table), finish_times(table), table.ads) if self._window else ():
            # The newest message's copy wins, since that is the one which a rebuild is sure to read.
            known = self._jobs.get(name)
            if finished > table.now + LATE_FINISH:
                table.drops["future"] += 1
            elif finished > table.now - self._window and (known is None or known.message_time <= table.now):
                self._jobs[name] = _FinishedJob(table.now, finished, projection, ad)

    def forget(self, now: int) -> None:
        earliest, oldest_message = now - self._window, now - self._horizon
        self._jobs = {n: j for n, j in self._jobs.items() if j.finished > earliest and j.message_time >= oldest_message}

    def tables(self, now: int, drops: Counter[str]) -> Iterator[tuple[AdTable, frozenset[str] | None]]:
        alike = defaultdict(list)
        for _, job in sorted(self._jobs.items(), key=lambda pair: (pair[1].finished, str(pair[0]))):
            if job.message_time >= now - self._horizon:
                alike[job.projection].append(job.ad)
        for projection, ads in alike.items():
            yield self._tables.of(ads, JOB_HISTORY.key, now, drops), projection

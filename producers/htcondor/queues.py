"""All of a pool's queues as one source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import QUEUE, Chunk
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor.bindings import Schedd, jobs_in_range, list_queue, query_queue
from poolstream.producers.htcondor.projection import queue_projection
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.sifting import Listed, Sifter, describe_skipped, may_be_an_ad, quoted
from poolstream.producers.poll import Poll
from poolstream.producers.timed import TimedSource, new_poll

_REMEMBERED_SECONDS = 3600  # after which the jobs that can't be read are looked for anew
_MOST_REMEMBERED = 1000  # the schedd compares each job with each of them


@dataclass(frozen=True)
class _Unreadable:
    jobs: list[Listed]
    found_at: int

    def constraint(self) -> str:
        names = ", ".join(quoted(job.name) for job in self.jobs)
        return f"member(GlobalJobId, {{{names}}})"


class QueueSource(TimedSource):
    def __init__(self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller) -> None:
        super().__init__(pool, QUEUE, poller.settings.interval, 3 * poller.settings.timeout + settings.interval)
        self._settings = settings
        self._rules = rules
        self._poller = poller
        self._unreadable: dict[str, _Unreadable] = {}  # by schedd
        self._log = QuietLog(3600)

    def _fetch(self, schedd: Schedd, constraint: str) -> list[Chunk]:
        projection = queue_projection(self._rules(), self._settings)
        return self._poller.query(query_queue, schedd, constraint, projection, self._settings.redact)

    def _fetch_if_readable(self, schedd: Schedd, constraint: str) -> list[Chunk] | None:
        try:
            return self._fetch(schedd, constraint)
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
            return None

    def _sift(self, schedd: Schedd, tick: int) -> list[Chunk]:
        def fetch(jobs: Sequence[Listed]) -> list[Chunk]:
            return self._fetch(schedd, jobs_in_range(jobs))

        def check(jobs: Sequence[Listed]) -> None:
            self._poller.query(list_queue, schedd, jobs_in_range(jobs))

        listed = self._poller.query(list_queue, schedd, "true")
        sifted = Sifter(fetch, check).run(listed, most_at_once=max(1, len(listed)))
        if sifted.skipped:
            self._unreadable[schedd.name] = _Unreadable(sifted.skipped, tick)
        chunks = []
        for answer in sifted.answers:
            chunks += answer
        return chunks

    def _read(self, schedd: Schedd, tick: int) -> list[Chunk]:
        known = self._unreadable.pop(schedd.name, None)
        constraint = "true"
        if known and 0 <= tick - known.found_at < _REMEMBERED_SECONDS and len(known.jobs) <= _MOST_REMEMBERED:
            is_still_unreadable = self._fetch_if_readable(schedd, known.constraint()) is None
            if is_still_unreadable:
                constraint = f"!{known.constraint()}"
                self._unreadable[schedd.name] = known
        chunks = self._fetch_if_readable(schedd, constraint)
        if chunks is not None:
            return chunks
        self._unreadable.pop(schedd.name, None)
        return self._sift(schedd, tick)

    def poll(self, tick: int) -> Poll:
        answers = self._poller.round(tick, lambda schedd: self._read(schedd, tick))
        chunks: list[Chunk] = []
        skipped = 0
        for name in sorted(answers.results):
            chunks += answers.results[name]
            if unreadable := self._unreadable.get(name):
                skipped += len(unreadable.jobs)
                message = f"{self.pool}: the queue of {name}: {describe_skipped(unreadable.jobs)}"
                self._log.warn(message, message)
        summary = msgspec.structs.replace(answers.summary(), figures={"records_unreadable": skipped})
        return new_poll(tick, chunks, summary)

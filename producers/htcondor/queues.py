"""All of a pool's queues as one source."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import QUEUE, Chunk
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor.bindings import Schedd, jobs_in_range, list_queue, query_queue, query_queue_in_order
from poolstream.producers.htcondor.projection import Projection, queue_projection
from poolstream.producers.htcondor.queue_plan import SORTED_BY, QueuePlan, plan_for, plan_queue
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.sifting import Listed, Sifter, describe_skipped, is_one_of, may_be_an_ad
from poolstream.producers.htcondor.whole import WholeSchedule
from poolstream.producers.poll import Poll
from poolstream.producers.timed import TimedSource, new_poll

_REMEMBERED_SECONDS = 3600  # after which the jobs that can't be read are looked for anew
_MOST_REMEMBERED = 1000  # the schedd compares each job with each of them


@dataclass(frozen=True)
class _Unreadable:
    jobs: list[Listed]
    found_at: int


def _is_one_of(jobs: list[Listed]) -> str:
    return is_one_of(jobs, "GlobalJobId")


class QueueSource(TimedSource):
    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller, is_archived: bool = False
    ) -> None:
        super().__init__(pool, QUEUE, poller.settings.interval, 3 * poller.settings.timeout + settings.interval)
        self._settings = settings
        self._rules = rules
        self._poller = poller
        self._is_archived = is_archived
        self._unreadable: dict[str, _Unreadable] = {}  # by schedd
        self._whole = WholeSchedule(poller.settings.whole_interval)
        self._log = QuietLog(3600)

    def _fetch(self, schedd: Schedd, constraint: str, projection: Projection) -> list[Chunk]:
        query = query_queue_in_order if self._mixes_whole_ads() else query_queue
        chunks = self._poller.query(query, schedd, constraint, projection, self._settings.redact)
        self._ticks.made_progress()
        return chunks

    def _mixes_whole_ads(self) -> bool:
        """Whether some jobs are whole and others not. If the definitions need all attributes, all are always whole."""
        return bool(self._poller.settings.whole_interval) and self._projection() is not None

    def _projection(self) -> Projection:
        return queue_projection(self._rules(), self._settings, self._is_archived)

    def _fetch_if_readable(self, schedd: Schedd, constraint: str, projection: Projection) -> list[Chunk] | None:
        try:
            return self._fetch(schedd, constraint, projection)
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
            return None

    def _sift(self, schedd: Schedd, among: str, projection: Projection) -> tuple[list[Chunk], list[Listed]]:
        """Return the jobs that meet the constraint `among` and can be read, and the names of the others."""

        def fetch(jobs: Sequence[Listed]) -> list[Chunk]:
            return self._fetch(schedd, f"({among}) && {jobs_in_range(jobs)}", projection)

        def check(jobs: Sequence[Listed]) -> None:
            self._poller.query(list_queue, schedd, jobs_in_range(jobs))

        listed = self._poller.query(list_queue, schedd, among)
        sifted = Sifter(fetch, check).run(listed, most_at_once=max(1, len(listed)))
        chunks = []
        for answer in sifted.answers:
            chunks += answer
        return chunks, sifted.skipped

    def _read_projected(self, schedd: Schedd, tick: int, among: str) -> list[Chunk]:
        projection = self._projection()
        known = self._unreadable.pop(schedd.name, None)
        constraint = among
        if known and 0 <= tick - known.found_at < _REMEMBERED_SECONDS and len(known.jobs) <= _MOST_REMEMBERED:
            is_still_unreadable = self._fetch_if_readable(schedd, _is_one_of(known.jobs), projection) is None
            if is_still_unreadable:
                constraint = f"({among}) && !{_is_one_of(known.jobs)}"
                self._unreadable[schedd.name] = known
        chunks = self._fetch_if_readable(schedd, constraint, projection)
        if chunks is not None:
            return chunks
        self._unreadable.pop(schedd.name, None)
        chunks, skipped = self._sift(schedd, among, projection)
        if skipped:
            self._unreadable[schedd.name] = _Unreadable(skipped, tick)
        return chunks

    def _read_whole(self, schedd: Schedd, constraints: list[str]) -> tuple[list[Chunk], list[Listed]]:
        """Return the jobs that meet any of the constraints, and the names of those that can't be read whole."""
        chunks: list[Chunk] = []
        skipped: list[Listed] = []
        for constraint in constraints:
            found = self._fetch_if_readable(schedd, constraint, None)
            if found is None:
                found, unreadable = self._sift(schedd, constraint, None)
                skipped += unreadable
            chunks += found
        return chunks, skipped

    def _plan(self, schedd: Schedd, tick: int) -> QueuePlan:
        try:
            return self._poller.query(plan_queue, schedd, self._whole.is_due(schedd.name, tick))
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
        # A user can spoil an attribute that samples are chosen by. The pages need only the jobs' names.
        listed = self._poller.query(list_queue, schedd, "true")
        message = f"{self.pool}: the queue of {schedd.name}: can't choose idle jobs to fetch whole; one is unreadable"
        self._log.warn(message, message)
        return plan_for(({SORTED_BY: job.name} for job in listed), self._whole.is_due(schedd.name, tick))

    def _read_with_whole_ads(self, schedd: Schedd, tick: int) -> list[Chunk]:
        """The jobs come in the same order at every poll, since the `duplicate` label follows that."""
        plan = self._plan(schedd, tick)
        samples, bad_samples = self._read_whole(schedd, [plan.samples] if plan.samples else [])
        chunks, bad_others = self._read_whole(schedd, [f"{plan.others} && {page}" for page in plan.pages])

        # A job that can't be read whole still counts, as it does where no ad is whole.
        to_project = [] if plan.pages else [plan.others]
        if bad_samples or bad_others:
            to_project.append(_is_one_of(bad_samples + bad_others))
        if to_project:
            chunks += self._read_projected(schedd, tick, " || ".join(to_project))
        else:
            self._unreadable.pop(schedd.name, None)
        if plan.pages:
            self._whole.done(schedd.name, tick)
        return sorted(chunks + samples, key=lambda chunk: chunk.metrics_only)

    def _read(self, schedd: Schedd, tick: int) -> list[Chunk]:
        if self._mixes_whole_ads():
            return self._read_with_whole_ads(schedd, tick)
        return self._read_projected(schedd, tick, "true")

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

"""All of a pool's finished jobs, asked of its schedds, as one source."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import HISTORY, Chunk, Gap
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.child import DeadlinePassed
from poolstream.producers.htcondor import bindings
from poolstream.producers.htcondor.bindings import HistoryPage, HistoryQuery, Schedd
from poolstream.producers.htcondor.harvest import Harvest, ScheddPosition, harvest
from poolstream.producers.htcondor.projection import Projection, history_projection
from poolstream.producers.htcondor.schedds import ScheddPoller
from poolstream.producers.htcondor.sifting import Listed, describe_skipped, may_be_an_ad
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.poll import Poll
from poolstream.producers.timed import TimedSource, new_poll

log = logging.getLogger("poolstream")
T = TypeVar("T")
_LONG_SCAN = 10  # times the timeout, for a scan of the whole history of a schedd that is known to be alive
_USUAL_SCAN_LIMIT = 50_000


class RemoteHistory:
    """One schedd's history, for one poll."""

    def __init__(
        self,
        poller: ScheddPoller,
        schedd: Schedd,
        projection: Projection,
        redacted: list[str],
        alive: Callable[[], None],
    ) -> None:
        self._poller = poller
        self._schedd = schedd
        self._projection = projection
        self._redacted = redacted
        self._alive = alive
        self.page_size = poller.settings.history_page

    def _scan(self, function: Callable[..., T], *arguments: Any) -> T:
        self._alive()
        return self._poller.query(
            function, self._schedd, *arguments, seconds=_LONG_SCAN * self._poller.settings.timeout
        )

    def newest(self, until: str | None, known: str | None) -> HistoryPage | None:
        query = HistoryQuery("true", until, self.page_size, known=known)
        try:
            return self._poller.query(bindings.query_history, self._schedd, query, self._projection, self._redacted)
        except DeadlinePassed:
            # One huge record can take a schedd minutes to read. If it is hung instead, this times out too.
            self.scan_limit()
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
        return None

    def names(self, until: str | None, among: Sequence[Listed] | None = None) -> list[Listed]:
        constraint = bindings.jobs_in_range(among) if among else "true"
        return self._scan(bindings.list_history, constraint, until)

    def fetch(self, until: str | None, jobs: Sequence[Listed]) -> HistoryPage:
        query = HistoryQuery(bindings.jobs_in_range(jobs), until, only=frozenset(job.name for job in jobs))
        return self._scan(bindings.query_history, query, self._projection, self._redacted)

    def scan_limit(self) -> int:
        try:
            return self._poller.query(bindings.history_scan_limit, self._schedd)
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
            return _USUAL_SCAN_LIMIT


class HistorySource(TimedSource):
    perishable = False

    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller, folder: Path
    ) -> None:
        longest_query = _LONG_SCAN * poller.settings.timeout
        super().__init__(pool, HISTORY, poller.settings.interval, longest_query + settings.interval)
        self._settings = settings
        self._rules = rules
        self._poller = poller
        self.checkpoint = Checkpoint(folder, pool, HISTORY, dict[str, ScheddPosition])
        self.positions = self.checkpoint.load() or {}

    def rewind(self) -> None:
        from_the_start = {name: ScheddPosition("", p.oldest, oldest=p.oldest) for name, p in self.positions.items()}
        self.positions = from_the_start | (self.checkpoint.load_fallback() or {})
        self.checkpoint.save_or_raise(self.positions)

    def _report(self, schedd: str, result: Harvest) -> None:
        if result.skipped:
            log.warning("%s: the history of %s: %s", self.pool, schedd, describe_skipped(result.skipped))
        if any(start == 0 for start, _ in result.gaps):
            log.warning(
                "%s: %s gives only the newest jobs of its history. For the older ones, give its history files to "
                "`poolstream replay --files`",
                self.pool,
                schedd,
            )

    def poll(self, tick: int) -> Poll:
        projection = history_projection(self._rules(), self._settings)

        def work(schedd: Schedd) -> Harvest:
            history = RemoteHistory(self._poller, schedd, projection, self._settings.redact, self._ticks.made_progress)
            return harvest(history, self.positions.get(schedd.name), tick)

        answers = self._poller.round(tick, work, skip=frozenset(self._settings.history_files))
        positions = dict(self.positions)  # a copy, since an earlier poll may have yet to save the old ones
        chunks: list[Chunk] = []
        gaps: list[Gap] = []
        skipped = 0
        for name, result in sorted(answers.results.items()):
            self._report(name, result)
            chunks += result.chunks
            gaps += [Gap(name, start, end) for start, end in result.gaps]
            skipped += len(result.skipped)
            if result.position:
                positions[name] = result.position
            else:
                positions.pop(name, None)
        self.positions = positions
        summary = msgspec.structs.replace(answers.summary(), gaps=tuple(gaps), figures={"records_unreadable": skipped})
        return new_poll(tick, chunks, summary, partial(self.checkpoint.save, positions))

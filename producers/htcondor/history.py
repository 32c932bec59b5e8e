"""A history of all of a pool's schedds as one source, and that source for finished jobs."""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.raw import HISTORY, Chunk, Gap, Summary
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
Position = TypeVar("Position")
_LONG_SCAN = 10  # times the timeout, for a scan of the whole history of a schedd that is known to be alive
_USUAL_SCAN_LIMIT = 50_000


@dataclass(frozen=True)
class HistoryQueries:
    """The functions that ask for one kind of history."""

    records: Callable[..., HistoryPage]
    names: Callable[..., list[Listed]]
    in_range: Callable[[Sequence[Listed]], str]


_OF_JOBS = HistoryQueries(bindings.query_history, bindings.list_history, bindings.jobs_in_range)


class RemoteHistory:
    """One schedd's history, for one poll."""

    def __init__(
        self,
        poller: ScheddPoller,
        schedd: Schedd,
        projection: Projection,
        redacted: list[str],
        alive: Callable[[], None],
        queries: HistoryQueries = _OF_JOBS,
    ) -> None:
        self._queries = queries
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
            return self._poller.query(self._queries.records, self._schedd, query, self._projection, self._redacted)
        except DeadlinePassed:
            # One huge record can take a schedd minutes to read. If it is hung instead, this times out too.
            self.scan_limit()
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
        return None

    def names(self, until: str | None, among: Sequence[Listed] | None = None) -> list[Listed]:
        constraint = self._queries.in_range(among) if among else "true"
        return self._scan(self._queries.names, constraint, until)

    def fetch(self, until: str | None, jobs: Sequence[Listed]) -> HistoryPage:
        query = HistoryQuery(self._queries.in_range(jobs), until, only=frozenset(job.name for job in jobs))
        return self._scan(self._queries.records, query, self._projection, self._redacted)

    def scan_limit(self) -> int:
        try:
            return self._poller.query(bindings.history_scan_limit, self._schedd)
        except Failure as failure:
            if not may_be_an_ad(failure):
                raise
            return _USUAL_SCAN_LIMIT


@dataclass
class ScheddNews(Generic[Position]):
    """What one schedd has recorded since the last poll."""

    position: Position | None
    chunks: list[Chunk]
    harvest: Harvest


class PolledHistory(TimedSource, Generic[Position]):
    """Asks each of a pool's schedds for its new records, and keeps a position for each."""

    perishable = False
    history_name: str  # what messages call it
    records_name: str

    def __init__(
        self,
        pool: str,
        settings: Pool,
        rules: Callable[[], Ruleset],
        poller: ScheddPoller,
        name: str,
        checkpoint: Checkpoint[dict[str, Position]],
    ) -> None:
        longest_query = _LONG_SCAN * poller.settings.timeout
        super().__init__(pool, name, poller.settings.interval, longest_query + settings.interval)
        self._settings = settings
        self._rules = rules
        self._poller = poller
        self.checkpoint = checkpoint
        self.positions = self.checkpoint.load() or {}

    @abstractmethod
    def _tailed_schedds(self) -> frozenset[str]:
        """Return the schedds whose files are tailed instead."""

    @abstractmethod
    def _from_the_start(self, position: Position) -> Position:
        """Return the position from which all that came before this one is read again."""

    @abstractmethod
    def _news(self, schedd: Schedd, tick: int) -> ScheddNews[Position] | None:
        """Return None if the schedd keeps no such history. Raise Failure if it does not answer."""

    @abstractmethod
    def _summary(self, summary: Summary, gaps: tuple[Gap, ...], keeping_none: tuple[str, ...]) -> Summary: ...

    def rewind(self) -> None:
        from_the_start = {name: self._from_the_start(position) for name, position in self.positions.items()}
        self.positions = from_the_start | (self.checkpoint.load_fallback() or {})
        self.checkpoint.save_or_raise(self.positions)

    def _report(self, schedd: str, result: Harvest) -> None:
        if result.skipped:
            log.warning("%s: the %s of %s: %s", self.pool, self.history_name, schedd, describe_skipped(result.skipped))
        if any(start == 0 for start, _ in result.gaps):
            log.warning(
                "%s: %s gives only the newest %s of its %s. For the older ones, give its %s files to "
                "`poolstream replay --files`",
                self.pool,
                schedd,
                self.records_name,
                self.history_name,
                self.history_name,
            )

    def poll(self, tick: int) -> Poll:
        answers = self._poller.round(tick, partial(self._news, tick=tick), skip=self._tailed_schedds())
        positions = dict(self.positions)  # a copy, since an earlier poll may have yet to save the old ones
        chunks: list[Chunk] = []
        gaps: list[Gap] = []
        keeping_none = []
        skipped = 0
        for name, news in sorted(answers.results.items()):
            if news is None:
                keeping_none.append(name)
                continue
            self._report(name, news.harvest)
            chunks += news.chunks
            gaps += [Gap(name, start, end) for start, end in news.harvest.gaps]
            skipped += len(news.harvest.skipped)
            if news.position:
                positions[name] = news.position
            else:
                positions.pop(name, None)
        self.positions = positions
        summary = msgspec.structs.replace(answers.summary(), figures={"records_unreadable": skipped})
        summary = self._summary(summary, tuple(gaps), tuple(keeping_none))
        return new_poll(tick, chunks, summary, partial(self.checkpoint.save, positions))


class HistorySource(PolledHistory[ScheddPosition]):
    history_name = "history"
    records_name = "jobs"

    def __init__(
        self, pool: str, settings: Pool, rules: Callable[[], Ruleset], poller: ScheddPoller, folder: Path
    ) -> None:
        checkpoint = Checkpoint(folder, pool, HISTORY, dict[str, ScheddPosition])
        super().__init__(pool, settings, rules, poller, HISTORY, checkpoint)

    def _tailed_schedds(self) -> frozenset[str]:
        return frozenset(self._settings.history_files)

    def _from_the_start(self, position: ScheddPosition) -> ScheddPosition:
        return position.rewound()

    def _news(self, schedd: Schedd, tick: int) -> ScheddNews[ScheddPosition]:
        projection = history_projection(self._rules(), self._settings)
        history = RemoteHistory(self._poller, schedd, projection, self._settings.redact, self._ticks.made_progress)
        result = harvest(history, self.positions.get(schedd.name), tick)
        return ScheddNews(result.position, result.chunks, result)

    def _summary(self, summary: Summary, gaps: tuple[Gap, ...], keeping_none: tuple[str, ...]) -> Summary:
        return msgspec.structs.replace(summary, gaps=gaps)

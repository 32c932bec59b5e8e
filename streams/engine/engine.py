"""The engine: raw messages in, points and documents out. It reads no clock, network or file."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from poolstream.core import ads
from poolstream.core.ads import trimming
from poolstream.core.ads.types import JOB_HISTORY
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import BadMessage
from poolstream.core.points import Batch, Family
from poolstream.core.raw import MAX_AHEAD, Header, Part, Summary, is_workflow
from poolstream.core.results import Result
from poolstream.metric_defs.definition import Ruleset
from poolstream.streams.engine import own_points
from poolstream.streams.engine.documents import documents_of, gap_documents
from poolstream.streams.engine.finished import FinishedJobs
from poolstream.streams.engine.ordering import Ordering
from poolstream.streams.engine.points.rates import RateBook
from poolstream.streams.engine.points.readings import DefinitionReaders
from poolstream.streams.engine.points.series import SeriesEntry
from poolstream.streams.engine.snapshot import Mode, Snapshot
from poolstream.streams.engine.tables import Tables
from poolstream.streams.workflows.book import WorkflowBook

SourceKey = tuple[str, str]  # pool, source


@dataclass(frozen=True)
class TrimmedAd:
    """An ad that lost attributes, to fit a message."""

    name: str
    count: int
    attributes: list[str]  # the first of them


@dataclass
class Output:
    batches: list[Batch] = field(default_factory=list)
    ignored: str | None = None  # why the message did not count
    incomplete: int = 0  # snapshots that are now known to lack parts, and so give no aggregates or rates
    summary: Summary | None = None  # of a poll that has just ended
    complete: Snapshot | None = None  # that poll, if it succeeded and is whole
    documents: list[DocumentBatch] = field(default_factory=list)
    folded: bool = False  # a workflow's poll has just ended, with nothing missing
    over_limit: list[str] = field(default_factory=list)  # the ads for which an expression was given up
    trimmed: list[TrimmedAd] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        return [*self.documents, *self.batches]


def _failure(part: Part) -> Summary | None:
    if part.header.last and part.header.part == 0 and (summary := part.summary()).error is not None:
        return summary
    return None


def _batches(header: Header, families: list[Family], coverage: tuple[int, int] | None = None) -> list[Batch]:
    return [Batch(header.pool, header.source, header.time, families, coverage)] if families else []


class SourceState:
    """All that is remembered of one source."""

    def __init__(self, rules: Ruleset) -> None:
        self._rules = rules
        self.ordering = Ordering()
        self._rates, self._readers = RateBook(), DefinitionReaders()
        self._tables = Tables(rules)
        longest_window = max((definition.window for definition in rules.for_type(JOB_HISTORY.key)), default=0)
        self._finished = FinishedJobs(longest_window, rules.horizon, self._tables)
        self._daemons = own_points.AskedDaemons(rules.horizon)
        self._open: Snapshot | None = None
        # The series of the last complete snapshot and of the partial ones since, with their times.
        self._earlier: list[tuple[int, list[SeriesEntry]]] = []

    def process(self, part: Part, mode: Mode = Mode.LIVE) -> Output:
        """Raise BadMessage if the part's body can't be read. Its snapshot is then incomplete."""
        header, output = part.header, Output()
        if failure := _failure(part):
            if header.time <= self.ordering.time:  # another producer got through, or it is old news
                return Output(ignored="older_snapshot" if header.time < self.ordering.time else "second_snapshot")
            own = own_points.failed_poll(header) + self._daemons.points(header, failure)
            return Output(_batches(header, own), summary=failure)
        output.ignored = self.ordering.refusal(header)
        if not output.ignored:
            if header.time > self.ordering.time:
                output.incomplete += self._open is not None
                self._begin(header)
            self.ordering.accept(header)
        try:
            self._take(part, mode, output)
        except (BadMessage, ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
            self.ordering.whole &= bool(output.ignored)
            if isinstance(error, BadMessage):
                raise
            # The same message would fail again after a restart, and stop every pool that shares its partition.
            raise BadMessage("unprocessable", f"the engine failed on it, which is a bug: {error!r}") from error
        finally:
            output.over_limit = self._tables.take_over_limit()
        return output

    def _take(self, part: Part, mode: Mode, output: Output) -> None:
        header, snapshot = part.header, None if output.ignored else self._open
        documents = self._rules.documents if mode is Mode.LIVE else None
        if header.last:
            summary = part.summary()
            output.documents = gap_documents(header, summary) if documents else []
            if snapshot:
                self._finish(snapshot, header, summary, mode, output)
        elif header.ad_type.lower() == JOB_HISTORY.key:  # events, which count whatever becomes of their poll
            chunk, jobs = part.unpacked()
            table = self._tables.of(jobs, JOB_HISTORY.key, header.time, snapshot.drops if snapshot else Counter())
            self._finished.add(table, part.projection)
            output.documents = documents_of(table, header, documents, Counter(), chunk) if documents else []
            output.ignored = None
            if snapshot:
                snapshot.ad_count += len(table)
        elif snapshot:
            output.batches = _batches(header, snapshot.add(part, mode))
        if header.trimmed and not header.last and not output.ignored:
            output.trimmed = [TrimmedAd(ads.name_of(ad), header.trimmed, trimming.lost_names(ad)) for ad in part.ads()]
            if snapshot:
                snapshot.drops["oversized"] += header.trimmed
        if snapshot:
            output.documents += snapshot.documents
            snapshot.documents = []

    def _begin(self, header: Header) -> None:
        self._close()
        oldest = header.time - self._rules.horizon
        self._rates.forget_before(oldest)
        self._earlier = [(time, entries) for time, entries in self._earlier if time >= oldest]
        self._finished.forget(header.time)
        self._readers.next_snapshot()
        self._open = Snapshot(self._rules, header.time, self._readers, self._rates, self._finished, self._tables)

    def _close(self) -> None:
        if self._open:
            self._earlier.append((self._open.time, self._open.series.entries))
        self._open = None

    def _finish(self, snapshot: Snapshot, header: Header, summary: Summary, mode: Mode, output: Output) -> None:
        output.summary = summary
        daemons = self._daemons.points(header, summary)
        if summary.error is not None:
            output.batches = _batches(header, own_points.failed_poll(header) + daemons)
            output.incomplete += 1
        elif not self.ordering.whole:
            output.batches = _batches(header, daemons)
            output.incomplete += 1
        else:
            per_ad, aggregates = snapshot.finish(header, mode)
            coverage = None
            if summary.unanswered:
                coverage = len(summary.answered), len(summary.answered) + len(summary.unanswered)
            else:
                oldest = header.time - self._rules.horizon
                earlier = [e for time, some in reversed(self._earlier) for e in some if time - e.look_back >= oldest]
                aggregates += snapshot.series.endings(earlier, set(snapshot.blind))
                self._earlier = []
            own = own_points.complete_poll(header, summary, snapshot.ad_count, snapshot.drops, len(snapshot.blind))
            output.batches = _batches(header, per_ad)
            output.batches += _batches(header, aggregates, coverage)
            output.batches += _batches(header, own + daemons)  # last, so that a reader knows that it has the whole poll
            output.complete = snapshot
        self._close()


def _clock_went_back(part: Part, newest: int) -> bool:
    """The log's own clock now says that the source's `newest` snapshot lies in the future.

    The source then starts afresh. Else every true snapshot until that time would be ignored as old.
    """
    return part.received is not None and part.header.time <= part.received + MAX_AHEAD < newest


def _since_clock_went_back(parts: Sequence[Part]) -> Sequence[Part]:
    start, newest = 0, -1
    for index, part in enumerate(parts):
        if _clock_went_back(part, newest):
            start, newest = index, -1
        with suppress(BadMessage):
            if not _failure(part):
                newest = max(newest, part.header.time)
    return parts[start:]


def _last_full_time(parts: Sequence[Part]) -> int:
    """Return the time of the last snapshot that, going by its headers and summary, ended all series before it."""
    ordering, found = Ordering(), -1
    for part in parts:
        with suppress(BadMessage):
            if not _failure(part) and not ordering.refusal(part.header):
                ordering.accept(part.header)
                summary = part.summary() if part.header.last and ordering.whole else None
                if summary and summary.error is None and not summary.unanswered:
                    found = part.header.time
    return found


class Engine:
    def __init__(self, rules: Ruleset, workflows: WorkflowBook | None = None) -> None:
        """`workflows` may be an earlier engine's, since definitions don't bear on them."""
        self.rules, self.workflows = rules, workflows or WorkflowBook()
        self._sources: dict[SourceKey, SourceState] = {}

    def newest(self, key: SourceKey) -> int:
        """Return the time of a source's newest snapshot, or -1."""
        return self._sources[key].ordering.time if key in self._sources else -1

    def forget(self, key: SourceKey) -> None:
        self._sources.pop(key, None)
        self.workflows.forget(key)

    def _fold(self, part: Part, mode: Mode) -> Output:
        outcome = self.workflows.process(part, mode is Mode.LIVE, mode is not Mode.RATES)
        if outcome is None:
            return Output()
        return Output(outcome.batches, incomplete=not outcome.whole, documents=outcome.documents, folded=outcome.whole)

    def process(self, part: Part, mode: Mode = Mode.LIVE) -> Output:
        """Take a source's next message. Raise BadMessage if its body can't be read."""
        if is_workflow(part.header.source):
            return self._fold(part, mode)
        key = part.header.pool, part.header.source
        if key not in self._sources or _clock_went_back(part, self.newest(key)):
            self._sources[key] = SourceState(self.rules)
        return self._sources[key].process(part, mode)

    def rebuild(self, key: SourceKey, parts: Sequence[Part]) -> None:
        """Bring a source to the state that it would have after these messages, with no output."""
        parts = _since_clock_went_back(parts)
        for whole_from in (_last_full_time(parts), -1):
            source, sound = SourceState(self.rules), whole_from < 0
            for part in parts:
                with suppress(BadMessage):  # it went to the dead topic the first time
                    output = source.process(part, Mode.RATES if part.header.time < whole_from else Mode.POINTS)
                    sound = sound or (output.complete is not None and part.header.time == whole_from)
            if sound:  # else that snapshot had a damaged chunk, and the ones before it matter after all
                break
        self._sources[key] = source

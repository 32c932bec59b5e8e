"""The engine: raw messages in, points and documents out. It reads no clock, network or file."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from poolstream.core import ads
from poolstream.core.ads import trimming
from poolstream.core.ads.types import ad_type_named
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import BadMessage
from poolstream.core.points import Batch, Family
from poolstream.core.raw import MAX_AHEAD, Header, Part, Summary, is_workflow
from poolstream.core.results import Result
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.streams.engine import own_points
from poolstream.streams.engine.documents import documents_of, gap_documents
from poolstream.streams.engine.finished import RecentEvents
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
    """What one message gave."""

    batches: list[Batch] = field(default_factory=list)
    ignored: str | None = None  # why the message did not count
    incomplete: int = 0  # snapshots that are now known to lack parts, and so give no aggregates or rates
    summary: Summary | None = None  # of a poll that has just ended
    complete: Snapshot | None = None  # that poll, if it succeeded and is whole
    documents: list[DocumentBatch] = field(default_factory=list)
    workflow_complete: bool = False  # a workflow's poll has just ended, with nothing missing
    over_limit: list[str] = field(default_factory=list)  # the ads for which an expression was given up
    trimmed: list[TrimmedAd] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        return [*self.documents, *self.batches]


@dataclass(frozen=True)
class _PastSeries:
    time: int
    entries: list[SeriesEntry]


def _failure(part: Part) -> Summary | None:
    """Return the summary of a poll that failed before it delivered anything, and None for any other message."""
    if not part.header.last or part.header.part != 0:
        return None
    summary = part.summary()
    return None if summary.error is None else summary


def _coverage(summary: Summary) -> tuple[int, int] | None:
    """Return how many daemons answered and how many were asked, unless all answered."""
    if not summary.unanswered:
        return None
    answered = len(summary.answered)
    return answered, answered + len(summary.unanswered)


def _batches(header: Header, families: list[Family], coverage: tuple[int, int] | None = None) -> list[Batch]:
    return [Batch(header.pool, header.source, header.time, families, coverage)] if families else []


class SourceState:
    """All that is remembered of one source."""

    def __init__(self, rules: Ruleset) -> None:
        self._rules = rules
        self._longest_look_back = max((definition.look_back for definition in rules.definitions), default=0)
        self.ordering = Ordering()
        self._rates = RateBook()
        self._readers = DefinitionReaders()
        self._tables = Tables(rules)
        self._events = RecentEvents(rules, self._tables)
        self._daemons = own_points.AskedDaemons(rules.horizon)
        self._open: Snapshot | None = None
        self._earlier: list[_PastSeries] = []  # of the last complete snapshot, and of the partial ones since

    def process(self, part: Part, mode: Mode = Mode.LIVE) -> Output:
        """Take the next message. Raise BadMessage if its body can't be read; its snapshot is then incomplete."""
        header = part.header
        failure = _failure(part)
        if failure:
            return self._failed_poll(header, failure)

        output = Output(ignored=self.ordering.refusal(header))
        if not output.ignored:
            if header.time > self.ordering.time:
                if self._open is not None:  # its last part never came
                    output.incomplete += 1
                self._begin(header)
            self.ordering.accept(header)
        try:
            self._take(part, mode, output)
        except (BadMessage, ArithmeticError, LookupError, TypeError, ValueError, RuntimeError) as error:
            if not output.ignored:
                self.ordering.whole = False
            if isinstance(error, BadMessage):
                raise
            # The same message would fail again after a restart, and stop every pool that shares its partition.
            raise BadMessage("unprocessable", f"the engine failed on it, which is a bug: {error!r}") from error
        finally:
            output.over_limit = self._tables.take_over_limit()
        return output

    def _failed_poll(self, header: Header, summary: Summary) -> Output:
        if header.time < self.ordering.time:
            return Output(ignored="older_snapshot")
        if header.time == self.ordering.time:  # another producer got through
            return Output(ignored="second_snapshot")
        own = own_points.failed_poll(header) + self._daemons.points(header, summary)
        return Output(_batches(header, own), summary=summary)

    def _take(self, part: Part, mode: Mode, output: Output) -> None:
        header = part.header
        snapshot = None if output.ignored else self._open
        document_rules = self._rules.documents if mode is Mode.LIVE else None
        if header.last:
            summary = part.summary()
            if document_rules:
                output.documents = gap_documents(header, summary)
            if snapshot:
                self._finish(snapshot, header, summary, mode, output)
        elif ad_type_named(header.ad_type).is_event:
            output.documents = self._take_events(part, snapshot, document_rules)
            output.ignored = None  # events count whatever becomes of their poll
        elif snapshot:
            output.batches = _batches(header, snapshot.add(part, mode))

        if header.trimmed and not header.last and not output.ignored:
            output.trimmed = [TrimmedAd(ads.name_of(ad), header.trimmed, trimming.lost_names(ad)) for ad in part.ads()]
            if snapshot:
                snapshot.drops["oversized"] += header.trimmed
        if snapshot:
            output.documents += snapshot.documents
            snapshot.documents = []

    def _take_events(
        self, part: Part, snapshot: Snapshot | None, document_rules: DocumentRules | None
    ) -> list[DocumentBatch]:
        ad_type = part.header.ad_type.lower()
        events = part.shared_ads()
        drops = snapshot.drops if snapshot else Counter()
        table = self._tables.of(events, ad_type, part.header.time, drops)
        self._events.add(ad_type, table, part.projection)
        documents = documents_of(table, part.header, document_rules, Counter()) if document_rules else []
        if snapshot:
            snapshot.ad_count += len(table)
        return documents

    def _begin(self, header: Header) -> None:
        """Open a new snapshot, and forget what lies beyond its horizon."""
        self._close()
        oldest = header.time - self._rules.horizon
        self._rates.forget_before(oldest)
        self._earlier = [past for past in self._earlier if past.time >= oldest]
        self._events.forget(header.time)
        self._readers.next_snapshot()
        self._open = Snapshot(self._rules, header.time, self._readers, self._rates, self._events, self._tables)

    def _close(self) -> None:
        if self._open:
            self._earlier.append(_PastSeries(self._open.time, self._open.series.entries))
        self._open = None

    def _end_vanished_series(self, snapshot: Snapshot) -> list[Family]:
        oldest = snapshot.time - self._rules.horizon
        earlier = []
        for past in reversed(self._earlier):
            # A rebuilt worker would not know of a series that depends on messages beyond the horizon.
            if past.time - self._longest_look_back >= oldest:
                earlier += past.entries
            else:
                earlier += [entry for entry in past.entries if past.time - entry.look_back >= oldest]
        self._earlier = []
        return list(snapshot.series.endings(earlier, set(snapshot.blind)))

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
            if not summary.unanswered:
                aggregates += self._end_vanished_series(snapshot)
            own = own_points.complete_poll(header, summary, snapshot.ad_count, snapshot.drops, len(snapshot.blind))
            output.batches = _batches(header, per_ad)
            output.batches += _batches(header, aggregates, _coverage(summary))
            output.batches += _batches(header, own + daemons)  # last, so that a reader knows that it has the whole poll
            output.complete = snapshot
        self._close()


def _clock_went_back(part: Part, newest: int) -> bool:
    """Return whether the log's own clock says that the source's `newest` snapshot lies in the future.

    The source must then start afresh, or every true snapshot until that time would be ignored as old.
    """
    if part.received is None:
        return False
    latest_credible = part.received + MAX_AHEAD
    return part.header.time <= latest_credible < newest


def _since_clock_went_back(parts: Sequence[Part]) -> Sequence[Part]:
    """Return the messages from the last one at which the source started afresh."""
    start = 0
    newest = -1
    for index, part in enumerate(parts):
        if _clock_went_back(part, newest):
            start = index
            newest = -1
        with suppress(BadMessage):
            if not _failure(part):
                newest = max(newest, part.header.time)
    return parts[start:]


def _last_full_time(parts: Sequence[Part]) -> int:
    """Return the time of the last snapshot whose headers and summary show it whole and fully answered, or -1."""
    ordering = Ordering()
    found = -1
    for part in parts:
        with suppress(BadMessage):
            if _failure(part) or ordering.refusal(part.header):
                continue
            ordering.accept(part.header)
            if part.header.last and ordering.whole:
                summary = part.summary()
                if summary.error is None and not summary.unanswered:
                    found = part.header.time
    return found


class Engine:
    """Turns the messages of any number of sources into points and documents. Each source's must come in order."""

    def __init__(self, rules: Ruleset, workflows: WorkflowBook | None = None) -> None:
        """`workflows` may be an earlier engine's, since definitions don't bear on them."""
        self.rules = rules
        self.workflows = workflows or WorkflowBook()
        self._sources: dict[SourceKey, SourceState] = {}

    def newest(self, key: SourceKey) -> int:
        """Return the time of a source's newest snapshot, or -1."""
        return self._sources[key].ordering.time if key in self._sources else -1

    def forget(self, key: SourceKey) -> None:
        """Drop all that is remembered of a source."""
        self._sources.pop(key, None)
        self.workflows.forget(key)

    def _process_workflow(self, part: Part, mode: Mode) -> Output:
        outcome = self.workflows.process(part, mode is Mode.LIVE, mode is not Mode.RATES)
        if outcome is None:
            return Output()
        incomplete = 0 if outcome.whole else 1
        return Output(
            outcome.batches, incomplete=incomplete, documents=outcome.documents, workflow_complete=outcome.whole
        )

    def process(self, part: Part, mode: Mode = Mode.LIVE) -> Output:
        """Take a source's next message. Raise BadMessage if its body can't be read."""
        if is_workflow(part.header.source):
            return self._process_workflow(part, mode)
        key = part.header.pool, part.header.source
        if key not in self._sources or _clock_went_back(part, self.newest(key)):
            self._sources[key] = SourceState(self.rules)
        return self._sources[key].process(part, mode)

    def rebuild(self, key: SourceKey, parts: Sequence[Part]) -> None:
        """Bring a source to the state that it would have after these messages, with no output."""
        parts = _since_clock_went_back(parts)
        # A full snapshot ends all series before it, so earlier snapshots matter only for their rates.
        full_time = _last_full_time(parts)
        source, complete_times = self._reread(parts, points_from=full_time)
        if full_time >= 0 and full_time not in complete_times:  # it had a damaged chunk, and so ended nothing
            source, _ = self._reread(parts, points_from=-1)
        self._sources[key] = source

    def _reread(self, parts: Sequence[Part], points_from: int) -> tuple[SourceState, set[int]]:
        """Return a new state after these messages, and the times of the snapshots that were complete."""
        source = SourceState(self.rules)
        complete_times = set()
        for part in parts:
            mode = Mode.RATES if part.header.time < points_from else Mode.POINTS
            with suppress(BadMessage):  # it went to the dead topic the first time
                if source.process(part, mode).complete is not None:
                    complete_times.add(part.header.time)
        return source, complete_times

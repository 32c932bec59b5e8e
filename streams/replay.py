"""Run the engine over a stretch of the past. Nothing here joins a consumer group or writes anywhere."""

import fnmatch
import heapq
import time
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from poolstream.core.ads.types import JOB
from poolstream.core.config_values import FOREVER
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import BadMessage
from poolstream.core.kafka.clients import LogReader
from poolstream.core.kafka.topics import Topics
from poolstream.core.points import Family
from poolstream.core.raw import MAX_AHEAD, Header, Part, is_workflow
from poolstream.core.results import Result
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import FIRST_SLOT, Definition, Ruleset
from poolstream.metric_defs.document_rules import DocumentRules
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.admission import admitted
from poolstream.streams.engine import Engine
from poolstream.streams.engine.snapshot import Mode
from poolstream.streams.workflows.points import METRICS as WORKFLOW_METRICS

_READ_AT_ONCE = 50  # messages of each partition, while partitions are read side by side
_SUPPLIED_TO_AUTOCLUSTERS = ("jobcount", "mytype")  # by the engine, whatever the jobs have


@lru_cache(maxsize=100_000)
def _matches(name: str, globs: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, glob) for glob in globs)


@dataclass(frozen=True)
class ReplayRequest:
    start: int
    end: int  # included
    pools: tuple[str, ...] = ()
    globs: tuple[str, ...] = ()
    own_points: bool = True  # they describe the whole set of definitions, so a part of it must not rewrite them

    @property
    def documents(self) -> bool:
        return self.own_points and not self.globs

    @property
    def wants_workflows(self) -> bool:
        return self.own_points and any(map(self.wants_name, WORKFLOW_METRICS))

    def wants_pool(self, pool: str) -> bool:
        return not self.pools or pool in self.pools

    def wants_name(self, name: str) -> bool:
        return not self.globs or _matches(name, self.globs)

    def may_want(self, definition: Definition) -> bool:
        name = definition.constant_text("Name")
        return name is None or definition.regex is not None or self.wants_name(name)


@dataclass(frozen=True)
class Stretch:
    topic: str
    partition: int
    start: int
    end: int
    warm_from: int  # before this time, retention has taken some of what a rate would look back on


@dataclass
class ReplayPlan:
    """What the raw topics hold for a request."""

    stretches: list[Stretch] = field(default_factory=list)
    warm_ups: list[Stretch] = field(default_factory=list)  # of partitions that have nothing in the range itself
    partitions: dict[tuple[str, str], set[int]] = field(default_factory=dict)  # where each source's messages are
    snapshots: int = 0
    warnings: list[str] = field(default_factory=list)
    beyond_retention: list[str] = field(default_factory=list)  # those of the warnings
    unpublished: dict[tuple[str, Definition], tuple[list[str], set[int]]] = field(default_factory=dict)


def describe_unpublished(pool: str, definition: Definition, missing: list[str], times: set[int]) -> str:
    span = f"{format_time(min(times))} to {format_time(max(times))}"
    return (
        f"{definition}: needs {', '.join(missing)}, which {pool} did not publish in {len(times)} snapshots "
        f"from {span}; it gives no points for those"
    )


def _has_first_slot(part: Part) -> bool:
    try:
        return bool(AdTable.of(part.ads(), part.header.time, Counter()).where(FIRST_SLOT))
    except BadMessage:
        return False


def _order_of_arrival(message: tuple[Part, int]) -> tuple[float, int, int]:
    part, _ = message
    return part.received or 0, part.header.time, part.header.part


class LogReplay:
    """The messages that a request needs, from the raw topics as they were when it began."""

    def __init__(self, reader: LogReader, topics: Topics, rules: Ruleset, request: ReplayRequest) -> None:
        self._reader, self._topics, self._rules, self._request = reader, topics, rules, request
        self._oldest = request.start - rules.horizon
        self._lacking = lru_cache(maxsize=1000)(self._find_lacking)

    def _parts(self, topic: str, partition: int, start: int, end: int) -> Iterator[tuple[int, Part]]:
        for delivery, part in admitted(self._reader.read(topic, partition, start, end), self._topics):
            header = part.header
            if self._request.wants_pool(header.pool) and (header.time >= self._oldest or is_workflow(header.source)):
                yield delivery.offset, part

    def _find_lacking(self, ad_type: str, projection: frozenset[str] | None) -> dict[Definition, list[str]]:
        wanted = filter(self._request.may_want, self._rules.for_type(ad_type))
        return {definition: self._rules.lacks(definition, projection) for definition in wanted}

    def _note_unpublished(self, part: Part, survey: ReplayPlan) -> None:
        header, ad_type = part.header, part.header.ad_type.lower()
        lacking = {d: missing for d, missing in self._lacking(ad_type, part.projection).items() if missing}
        # Slots after the first are published with fewer attributes, which is no loss to a definition about hosts.
        if any(definition.only_first_slot(ad_type) for definition in lacking) and not _has_first_slot(part):
            lacking = {d: missing for d, missing in lacking.items() if not d.only_first_slot(ad_type)}
        for definition, missing in lacking.items():
            survey.unpublished.setdefault((header.pool, definition), (missing, set()))[1].add(header.time)

    def _lost_until(self, topic: str, partition: int, first: int, end: int) -> int | None:
        """Return the time up to which retention has deleted messages, if it has."""
        if first == 0:
            return None
        for delivery in list(self._reader.read(topic, partition, first, min(first + 1, end))):
            return int(delivery.appended)
        retention = self._topics.kafka.retention.raw
        return int(time.time()) - (0 if retention == FOREVER else retention)

    def _survey_partition(self, topic: str, partition: int, survey: ReplayPlan) -> None:
        request, (first, end) = self._request, self._reader.extent(topic, partition)
        lost_until, warm_from = self._lost_until(topic, partition, first, end), 0
        if lost_until is not None and lost_until > self._oldest:
            warm_from = lost_until + self._rules.horizon
            what = (
                "the range is partly beyond retention"
                if lost_until > request.start
                else "the warm-up is beyond retention"
            )
            warning = (
                f"{what}: {topic}[{partition}] has nothing from before {format_time(lost_until)}; "
                f"its rates are left as they are until {format_time(warm_from)}"
            )
            survey.warnings.append(warning)
            survey.beyond_retention.append(warning)
        start = self._reader.offset_at(topic, partition, self._oldest - MAX_AHEAD)
        if start is None:
            return
        last = None
        reaches_range = False
        # To the very end, since a spool can deliver a snapshot days after its time.
        for offset, part in self._parts(topic, partition, start, end):
            header = part.header
            if header.time > request.end:
                continue
            last = offset
            survey.partitions.setdefault((header.pool, header.source), set()).add(partition)
            if header.time >= request.start:
                reaches_range = True
                survey.snapshots += header.last
                if header.projection is not None:
                    self._note_unpublished(part, survey)
        if last is not None:
            stretches = survey.stretches if reaches_range else survey.warm_ups
            stretches.append(Stretch(topic, partition, start, last + 1, warm_from))

    def _survey_workflows(self, topic: str, partition: int, survey: ReplayPlan) -> None:
        """The stretch goes back to the start of each chain that reaches into the range."""
        request, (_, end) = self._request, self._reader.extent(topic, partition)
        start, since, last = self._reader.offset_at(topic, partition, request.start - MAX_AHEAD), request.start, None
        for offset, part in self._parts(topic, partition, end if start is None else start, end):
            if request.start <= part.header.time <= request.end:
                since, last = min(since, part.header.since or 0), offset
                survey.snapshots += part.header.last
        if last is not None and (start := self._reader.offset_at(topic, partition, since - MAX_AHEAD)) is not None:
            survey.stretches.append(Stretch(topic, partition, start, last + 1, 0))

    def survey(self) -> ReplayPlan:
        survey = ReplayPlan()
        for topic in self._topics.raw(self._request.pools):
            for partition in self._reader.partitions(topic):
                self._survey_partition(topic, partition, survey)
        for topic in self._topics.workflows(self._request.pools) if self._request.wants_workflows else ():
            for partition in self._reader.partitions(topic):
                self._survey_workflows(topic, partition, survey)
        for (pool, definition), (missing, times) in survey.unpublished.items():
            survey.warnings.append(describe_unpublished(pool, definition, missing, times))
        return survey

    def _in_pieces(self, stretch: Stretch) -> Iterator[tuple[Part, int]]:
        """Leave the reader free between two messages, for the other partitions."""
        for start in range(stretch.start, stretch.end, _READ_AT_ONCE):
            end = min(start + _READ_AT_ONCE, stretch.end)
            for _, part in list(self._parts(stretch.topic, stretch.partition, start, end)):
                yield part, stretch.warm_from

    def messages(self, survey: ReplayPlan) -> Generator[tuple[Part, int], None, None]:
        """Yield each message, with the time from which its rates are sound. A source's messages come in order."""
        if any(len(partitions) > 1 for partitions in survey.partitions.values()):  # the topic has gained partitions
            streams = map(self._in_pieces, survey.stretches + survey.warm_ups)
            yield from heapq.merge(*streams, key=_order_of_arrival)
            return
        for stretch in survey.stretches:
            for _, part in self._parts(stretch.topic, stretch.partition, stretch.start, stretch.end):
                yield part, stretch.warm_from


@dataclass(frozen=True)
class ReplayStep:
    header: Header
    results: list[Result]
    read: bool  # the message was not refused
    recomputed: bool  # this message ended a snapshot, and every point asked for has been worked out for it


class _Projections:
    """Marks the documents that are made from ads which were published without something that they read."""

    def __init__(self, rules: DocumentRules) -> None:
        self._rules = rules
        # For each unfinished snapshot, what its jobs lack for autoclusters.
        self._of_queues: dict[tuple[str, str, str], set[str]] = {}
        self._lacking = lru_cache(maxsize=1000)(self._find_lacking)

    def _find_lacking(self, kind: str, projection: frozenset[str] | None) -> frozenset[str]:
        if projection is None:
            return frozenset()
        needed = self._rules.needs(kind)
        if needed is None:
            return frozenset({"all attributes"})
        supplied = _SUPPLIED_TO_AUTOCLUSTERS if kind == "autocluster" else ()
        return frozenset(name for name in needed if name.lower() not in projection and name.lower() not in supplied)

    def mark(self, part: Part, batches: list[DocumentBatch]) -> list[DocumentBatch]:
        """`batches` is what the engine made of `part`."""
        header = part.header
        snapshot = header.pool, header.source, header.snapshot
        if header.ad_type.lower() == JOB.key:
            self._of_queues.setdefault(snapshot, set()).update(self._lacking("autocluster", part.projection))
        # Autoclusters come with a snapshot's last message, and are made from all its jobs.
        of_queue = self._of_queues.pop(snapshot, set()) if header.last else set()

        marked = []
        for batch in batches:
            lacking = set(self._lacking(batch.kind, part.projection))
            if batch.kind == "autocluster":
                lacking |= of_queue
            marked.append(msgspec.structs.replace(batch, lacking=tuple(sorted(lacking))))
        return marked


class Recomputation:
    """Feeds the engine as a live worker would have, and keeps the results that the request asks for."""

    def __init__(self, rules: Ruleset, request: ReplayRequest) -> None:
        self._engine, self._request = Engine(rules), request
        self._has_rates = any((d.derivative or d.on_history) and request.may_want(d) for d in rules.definitions)
        self._on_history = {definition.digest for definition in rules.definitions if definition.on_history}
        self._projections = _Projections(rules.documents) if rules.documents else None
        self.passed_over: Counter[str] = Counter()
        # For each pool and definition that was asked for: the attributes that were not published, and when.
        self.blind: dict[tuple[str, Definition], tuple[list[str], set[int]]] = {}

    def _note_blind(self, header: Header, blind: dict[Definition, list[str]]) -> None:
        for definition, missing in blind.items():
            if self._request.may_want(definition):
                _, times = self.blind.setdefault((header.pool, definition), (missing, set()))
                times.add(header.time)

    def _wanted(self, family: Family, cold: bool) -> bool:
        metric = family.metric
        if not metric.definition and not self._request.own_points:
            return False
        # A rate that could not look back far enough would overwrite the live one with a worse.
        return self._request.wants_name(metric.name) and not (
            cold and (metric.kind == "rate" or metric.definition in self._on_history)
        )

    def step(self, part: Part, warm_from: int = 0) -> ReplayStep | None:
        """Return None for a message that only warms the engine up."""
        header, request = part.header, self._request
        in_range, cold = request.start <= header.time <= request.end, header.time < warm_from
        warming = Mode.RATES if is_workflow(header.source) else Mode.POINTS
        try:
            output = self._engine.process(
                part, warming if not in_range else Mode.LIVE if request.documents else Mode.POINTS
            )
        except BadMessage as bad:
            self.passed_over[f"{bad.reason} messages"] += in_range
            return ReplayStep(header, [], read=False, recomputed=False) if in_range else None
        if not in_range:
            return None
        if output.ignored:
            self.passed_over[f"messages ignored ({output.ignored})"] += 1
        self.passed_over["incomplete snapshots"] += output.incomplete
        batches = [
            batch.with_families([f for f in batch.families if self._wanted(f, cold)]) for batch in output.batches
        ]
        whole = output.complete is not None and not any(map(request.may_want, output.complete.blind))
        recomputed = output.folded or (whole and not (cold and self._has_rates))
        if output.complete:
            self._note_blind(header, output.complete.blind)
        documents = self._projections.mark(part, output.documents) if self._projections else output.documents
        results: list[Result] = [*documents, *(batch for batch in batches if batch.families)]
        return ReplayStep(header, results, read=True, recomputed=recomputed)

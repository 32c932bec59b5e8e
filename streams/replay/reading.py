"""Find and read the messages of the raw topics that a replay needs."""

import heapq
import time
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from poolstream.core.config_values import FOREVER
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.kafka.admission import admitted
from poolstream.core.kafka.clients import LogReader
from poolstream.core.kafka.topics import Topics
from poolstream.core.raw import MAX_AHEAD, Part, ads_in, is_workflow
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import FIRST_SLOT, Definition, Ruleset
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.streams.replay.request import ReplayRequest

_READ_AT_ONCE = 50  # messages of each partition, while partitions are read side by side


@dataclass(frozen=True)
class OffsetRange:
    """The offsets of one partition that are to be read. `end` is not included."""

    topic: str
    partition: int
    start: int
    end: int
    warm_from: int  # before this time, retention has taken some of what a rate would look back on


@dataclass
class ReplayPlan:
    """What the raw topics hold for a request."""

    stretches: list[OffsetRange] = field(default_factory=list)
    warm_ups: list[OffsetRange] = field(default_factory=list)  # of partitions that have nothing in the range itself
    partitions: dict[tuple[str, str], set[int]] = field(default_factory=dict)  # where each source's messages are
    snapshots: int = 0
    warnings: list[str] = field(default_factory=list)
    beyond_retention: list[str] = field(default_factory=list)  # those of the warnings
    # For each pool and definition: the attributes that were not published, and the times of those snapshots.
    unpublished: dict[tuple[str, Definition], tuple[list[str], set[int]]] = field(default_factory=dict)


def describe_unpublished(pool: str, definition: Definition, missing: list[str], times: set[int]) -> str:
    """Say that a definition gives no points for some snapshots, which lack attributes that it needs."""
    span = f"{format_time(min(times))} to {format_time(max(times))}"
    return (
        f"{definition}: needs {', '.join(missing)}, which {pool} did not publish in {len(times)} snapshots "
        f"from {span}; it gives no points for those"
    )


def _has_first_slot(part: Part) -> bool:
    try:
        data = records.decompress(part.body)
        if b"slotid" not in data.lower():  # as in most chunks, and decoding them all would be a sixth of a replay
            return False
        return bool(AdTable.of(ads_in(data), part.header.time, Counter()).where(FIRST_SLOT))
    except BadMessage:
        return False


def _order_of_arrival(message: tuple[Part, int]) -> tuple[float, int, int]:
    part, _ = message
    return part.received or 0, part.header.time, part.header.part


class LogReplay:
    """The messages that a request needs, from the raw topics as they were when it began."""

    def __init__(self, reader: LogReader, topics: Topics, rules: Ruleset, request: ReplayRequest) -> None:
        self._reader = reader
        self._topics = topics
        self._rules = rules
        self._request = request
        self._oldest = request.start - rules.horizon
        self._lacking = lru_cache(maxsize=1000)(self._find_lacking)

    def _parts(self, topic: str, partition: int, start: int, end: int) -> Iterator[tuple[int, Part]]:
        """Yield the offset and content of each message between two offsets that can bear on the request."""
        for delivery, part in admitted(self._reader.read(topic, partition, start, end), self._topics):
            header = part.header
            is_recent_enough = header.time >= self._oldest or is_workflow(header.source)
            if is_recent_enough and self._request.wants_pool(header.pool):
                yield delivery.offset, part

    def _find_lacking(self, ad_type: str, projection: frozenset[str] | None) -> dict[Definition, list[str]]:
        """Return the wanted definitions that need attributes outside a projection, with those attributes."""
        lacking = {}
        for definition in self._rules.for_type(ad_type):
            missing = self._rules.missing_attributes(definition, projection)
            if missing and self._request.may_want(definition):
                lacking[definition] = missing
        return lacking

    def _note_unpublished(self, part: Part, plan: ReplayPlan) -> None:
        header = part.header
        ad_type = header.ad_type.lower()
        lacking = self._lacking(ad_type, part.projection)
        # Slots after the first are published with fewer attributes, which is no loss to a definition about hosts.
        about_hosts = {definition for definition in lacking if definition.only_first_slot(ad_type)}
        unaffected = about_hosts if about_hosts and not _has_first_slot(part) else set()
        for definition, missing in lacking.items():
            if definition not in unaffected:
                _, times = plan.unpublished.setdefault((header.pool, definition), (missing, set()))
                times.add(header.time)

    def _lost_until(self, topic: str, partition: int, first: int, end: int) -> int | None:
        """Return the time up to which retention has deleted messages, if it has."""
        if first == 0:
            return None
        oldest_kept = list(self._reader.read(topic, partition, first, min(first + 1, end)))
        if oldest_kept:
            return int(oldest_kept[0].appended)
        retention = self._topics.kafka.retention.raw
        now = int(time.time())
        return now if retention == FOREVER else now - retention

    def _check_retention(self, topic: str, partition: int, first: int, end: int, plan: ReplayPlan) -> int:
        """Warn if retention has deleted messages that are needed. Return the time from which rates are sound."""
        lost_until = self._lost_until(topic, partition, first, end)
        if lost_until is None or lost_until <= self._oldest:
            return 0
        warm_from = lost_until + self._rules.horizon
        if lost_until > self._request.start:
            problem = "the range is partly beyond retention"
        else:
            problem = "the warm-up is beyond retention"
        warning = (
            f"{problem}: {topic}[{partition}] has nothing from before {format_time(lost_until)}; "
            f"its rates are left as they are until {format_time(warm_from)}"
        )
        plan.warnings.append(warning)
        plan.beyond_retention.append(warning)
        return warm_from

    def _survey_partition(self, topic: str, partition: int, plan: ReplayPlan) -> None:
        first, end = self._reader.extent(topic, partition)
        warm_from = self._check_retention(topic, partition, first, end, plan)
        start = self._reader.offset_at(topic, partition, self._oldest - MAX_AHEAD)
        if start is None:
            return
        last_needed = None
        reaches_range = False
        # Read to the very end, since a spool can deliver a snapshot days after its time.
        for offset, part in self._parts(topic, partition, start, end):
            header = part.header
            if header.time > self._request.end:
                continue
            last_needed = offset
            plan.partitions.setdefault((header.pool, header.source), set()).add(partition)
            if header.time < self._request.start:
                continue
            reaches_range = True
            if header.last:
                plan.snapshots += 1
            if header.projection is not None:
                self._note_unpublished(part, plan)
        if last_needed is not None:
            stretches = plan.stretches if reaches_range else plan.warm_ups
            stretches.append(OffsetRange(topic, partition, start, last_needed + 1, warm_from))

    def _survey_workflows(self, topic: str, partition: int, plan: ReplayPlan) -> None:
        """Add a stretch that goes back to the start of each chain that reaches into the range."""
        request = self._request
        _, end = self._reader.extent(topic, partition)
        range_start = self._reader.offset_at(topic, partition, request.start - MAX_AHEAD)
        if range_start is None:
            return
        earliest_chain = request.start
        last_needed = None
        for offset, part in self._parts(topic, partition, range_start, end):
            header = part.header
            if request.start <= header.time <= request.end:
                earliest_chain = min(earliest_chain, header.since or 0)
                last_needed = offset
                if header.last:
                    plan.snapshots += 1
        if last_needed is None:
            return
        start = self._reader.offset_at(topic, partition, earliest_chain - MAX_AHEAD)
        if start is not None:
            plan.stretches.append(OffsetRange(topic, partition, start, last_needed + 1, warm_from=0))

    def plan(self) -> ReplayPlan:
        """Read through the topics once, to find what `messages` must read and what the user should be told."""
        plan = ReplayPlan()
        for topic in self._topics.raw(self._request.pools):
            for partition in self._reader.partitions(topic):
                self._survey_partition(topic, partition, plan)
        if self._request.wants_workflows:
            for topic in self._topics.workflows(self._request.pools):
                for partition in self._reader.partitions(topic):
                    self._survey_workflows(topic, partition, plan)
        for (pool, definition), (missing, times) in plan.unpublished.items():
            plan.warnings.append(describe_unpublished(pool, definition, missing, times))
        return plan

    def _in_pieces(self, stretch: OffsetRange) -> Iterator[tuple[Part, int]]:
        """Read a stretch a few messages at a time, so that the one reader can serve other partitions in between."""
        for start in range(stretch.start, stretch.end, _READ_AT_ONCE):
            end = min(start + _READ_AT_ONCE, stretch.end)
            for _, part in list(self._parts(stretch.topic, stretch.partition, start, end)):
                yield part, stretch.warm_from

    def messages(self, plan: ReplayPlan) -> Generator[tuple[Part, int], None, None]:
        """Yield each message, with the time from which its rates are sound. A source's messages come in order."""
        if any(len(partitions) > 1 for partitions in plan.partitions.values()):  # the topic has gained partitions
            streams = map(self._in_pieces, plan.stretches + plan.warm_ups)
            yield from heapq.merge(*streams, key=_order_of_arrival)
            return
        for stretch in plan.stretches:
            for _, part in self._parts(stretch.topic, stretch.partition, stretch.start, stretch.end):
                yield part, stretch.warm_from

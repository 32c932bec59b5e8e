"""The stream's Faust agent: raw messages through the engine to the metrics and documents topics."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from poolstream.core.backoff import QuietLog
from poolstream.core.errors import BadMessage
from poolstream.core.kafka.admission import admit, admitted
from poolstream.core.kafka.records import Delivery, source_key
from poolstream.core.kafka.telemetry import Readings
from poolstream.core.kafka.watchdog import Partition
from poolstream.core.kafka.worker import Worker
from poolstream.core.raw import Header, Part, is_workflow
from poolstream.metric_defs.definition import Ruleset
from poolstream.streams.engine import Engine, Output, SourceKey
from poolstream.streams.engine.snapshot import Mode
from poolstream.streams.lookback import Cadence, Lookback
from poolstream.streams.reporting import report

# A producer imports no OpenTelemetry. Its figures come in each summary, and are exported from here.
_FIGURES = {
    "poll_seconds": "poolstream.poll.duration",
    "polls_missed": "poolstream.poll.missed",
    "records_unreadable": "poolstream.poll.unreadable",
    "spool_bytes": "poolstream.spool.size",
    "spool_dropped": "poolstream.spool.dropped",
}
_REMEMBERED_SECONDS = 7 * 86400  # for which a silent source's age is still reported
_SWEEP_SECONDS = 600


@dataclass
class _FollowedSource:
    """What the agent knows of one source in one partition, besides the engine's state."""

    last_complete: float  # the time of its last complete snapshot
    appended: float = 0  # when its last message reached the broker
    rebuilt_for: int | None = None  # the engine's state is right for messages of this time and later
    looked_for: int = -1  # no other partition has a poll that the engine needs for this time
    cadence: Cadence = field(default_factory=Cadence)
    figures: dict[str, int | float] = field(default_factory=dict)


class _PartitionState:
    """Each partition has an engine of its own, so that results don't depend on which partitions share a worker."""

    def __init__(self, rules: Ruleset) -> None:
        self.engine = Engine(rules)
        self.sources: dict[SourceKey, _FollowedSource] = {}

    def followed(self, header: Header) -> _FollowedSource:
        key = header.pool, header.source
        if key not in self.sources:
            self.sources[key] = _FollowedSource(last_complete=header.time)
        return self.sources[key]

    def forget(self, key: SourceKey) -> None:
        """Free a source's state. It is rebuilt at the source's next message."""
        self.engine.forget(key)
        self.sources[key].rebuilt_for = None

    def start_afresh(self, rules: Ruleset) -> None:
        for key in self.sources:
            self.forget(key)
        self.engine = Engine(rules)


class StreamAgent:
    """Feeds each message to its partition's engine, after rebuilding any state that the message needs."""

    def __init__(self, worker: Worker, rules: Callable[[], Ruleset]) -> None:
        """`rules` returns the definitions in force, which a reload may change."""
        self._worker = worker
        self._rules = rules
        self._lookback = Lookback(worker.reader, worker.topics)
        self._partitions: dict[Partition, _PartitionState] = {}
        self._log = QuietLog(3600)
        self._last_sweep = 0.0
        worker.telemetry.watch("poolstream.source.age", self._source_ages)
        for figure, name in _FIGURES.items():
            worker.telemetry.watch(name, partial(self._producer_figures, figure))

    def _owned_sources(self) -> dict[SourceKey, _FollowedSource]:
        """Return this worker's sources, each where it was last heard. Another thread calls this, hence the copies."""
        found: dict[SourceKey, _FollowedSource] = {}
        for partition, state in self._partitions.copy().items():
            if not self._worker.owns(partition):
                continue
            for key, followed in state.sources.copy().items():
                if key not in found or followed.appended > found[key].appended:
                    found[key] = followed
        return found

    def _source_ages(self) -> Readings:
        for (pool, source), followed in self._owned_sources().items():
            if not is_workflow(source):
                age = max(0, round(time.time() - followed.last_complete))
                yield age, {"pool": pool, "source": source}

    def _producer_figures(self, figure: str) -> Readings:
        for (pool, source), followed in self._owned_sources().items():
            value = followed.figures.get(figure)
            if value is not None and not is_workflow(source):
                yield value, {"pool": pool, "source": source}

    def drop_partition_state(self, partition: Partition) -> None:
        """Drop the partition's state. Called after a rebalance or a skipped offset."""
        if partition in self._partitions:
            self._partitions[partition].start_afresh(self._rules())

    def _sweep(self, now: float) -> None:
        """Free the state of sources that are silent or have moved. Should one come back, it is rebuilt."""
        for partition, state in self._partitions.items():
            owned = self._worker.owns(partition)
            for key, followed in list(state.sources.items()):
                silence = now - followed.appended
                horizon = state.engine.rules.horizon
                if not owned or silence > 2 * horizon:
                    state.forget(key)
                if silence > _REMEMBERED_SECONDS or (silence > horizon and self._has_moved(partition, key)):
                    state.forget(key)
                    del state.sources[key]
        self._last_sweep = now

    def _has_moved(self, partition: Partition, key: SourceKey) -> bool:
        """Say whether a silent source belongs in another partition. Its age is then not ours to report."""
        topic, number = partition
        pool, source = key
        if is_workflow(source):
            return False
        return not self._worker.read_with_retry(lambda: self._lookback.is_home(topic, number, source_key(pool, source)))

    def _rebuild_workflows(self, state: _PartitionState, delivery: Delivery, since: int, live: set[SourceKey]) -> None:
        """Rebuild each workflow that is not in `live` and whose chain began at `since` or later, in one reading."""
        for key in state.engine.workflows.keys() - live:  # an earlier try may have broken off halfway
            state.engine.forget(key)
        for _, part in admitted(self._lookback.earlier(delivery, since), self._worker.topics):
            header = part.header
            chain_start = header.since or 0
            if (header.pool, header.source) in live or chain_start < since:
                continue
            state.followed(header).appended = delivery.appended
            with suppress(BadMessage):  # it went to the dead topic the first time
                state.engine.process(part, Mode.RATES)

    def _prepare_workflow(self, state: _PartitionState, delivery: Delivery, header: Header) -> None:
        """Rebuild a workflow's state if this message continues a chain that the engine has not seen."""
        followed = state.followed(header)
        chain_start = header.since or 0
        begins_chain = header.sequence == 0 and header.part == 0
        already_rebuilt = followed.rebuilt_for is not None and followed.rebuilt_for <= chain_start
        if begins_chain or already_rebuilt or state.engine.workflows.has_chain_start(header):
            return
        live = state.engine.workflows.keys() - {(header.pool, header.source)}
        self._worker.read_with_retry(lambda: self._rebuild_workflows(state, delivery, chain_start, live))
        followed.rebuilt_for = chain_start

    def _needs_rebuild(self, state: _PartitionState, delivery: Delivery, part: Part) -> bool:
        header = part.header
        followed = state.followed(header)
        if followed.rebuilt_for is None:
            return True
        # A failed poll owns no time, so a snapshot that is older than it, and looks further back, can still count.
        if state.engine.newest((header.pool, header.source)) <= header.time < followed.rebuilt_for:
            return True
        if header.time <= followed.looked_for or not followed.cadence.may_have_skipped(header.time):
            return False
        # The source may have been in another partition meanwhile.
        look = partial(self._lookback.elsewhere, (delivery, part), followed.cadence.newest + 1, followed.appended)
        return bool(self._worker.read_with_retry(look))

    def _rebuild(self, state: _PartitionState, delivery: Delivery, part: Part) -> None:
        header = part.header
        key = header.pool, header.source
        oldest = header.time - state.engine.rules.horizon
        history = self._worker.read_with_retry(lambda: self._lookback.history((delivery, part), oldest))
        state.engine.rebuild(key, history)
        followed = state.followed(header)
        followed.rebuilt_for = header.time
        for earlier in history:
            followed.cadence.note(earlier.header)
        if state.engine.newest(key) >= 0:
            followed.last_complete = state.engine.newest(key)

    def _prepare(self, delivery: Delivery, part: Part) -> _PartitionState:
        """Make sure that the partition's engine has the state which this message needs."""
        partition = delivery.topic, delivery.partition
        rules = self._rules()
        if partition not in self._partitions:
            self._partitions[partition] = _PartitionState(rules)
        state = self._partitions[partition]
        if state.engine.rules is not rules:
            state.start_afresh(rules)
        if delivery.appended > self._last_sweep + _SWEEP_SECONDS:
            self._sweep(delivery.appended)

        header = part.header
        if is_workflow(header.source):
            self._prepare_workflow(state, delivery, header)
        elif self._needs_rebuild(state, delivery, part):
            self._rebuild(state, delivery, part)
        followed = state.followed(header)
        followed.appended = delivery.appended
        followed.looked_for = max(followed.looked_for, header.time)
        followed.cadence.note(header)
        return state

    async def consume(self, stream: Any) -> None:
        """Process each message of a Faust stream. Faust commits a message when this loop moves on."""
        async for event in stream.events():
            await self._worker.process(event.message, self)

    def handle(self, delivery: Delivery) -> None:
        """Publish a message's results, or send the message to the dead topic."""
        worker = self._worker
        try:
            part = admit(delivery, worker.topics)
            state = self._prepare(delivery, part)
            output = state.engine.process(part)
            for result in output.results:
                for topic, record in worker.topics.records_for(result):
                    worker.publish(topic, record)
        except BadMessage as bad:
            worker.reject(delivery, bad.reason, str(bad))
        else:
            self._record_outcome(part.header, output, state.followed(part.header))

    def _record_outcome(self, header: Header, output: Output, followed: _FollowedSource) -> None:
        telemetry = self._worker.telemetry
        report(header, output, self._log)
        telemetry.count("poolstream.points.written", sum(result.size() for result in output.results))
        if output.ignored:
            telemetry.dropped("message", output.ignored, pool=header.pool)
        if output.incomplete:
            telemetry.dropped("snapshot", "incomplete", output.incomplete, pool=header.pool)
        if output.summary:
            followed.figures = output.summary.figures
            if output.summary.error:
                self._worker.log.warn(header.pool, f"{header.pool}/{header.source}: {output.summary.error[:500]}")
        if output.complete:
            followed.last_complete = header.time

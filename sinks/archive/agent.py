"""The archive's Faust agent: from the raw topics and those of results into the inbox."""

from contextlib import closing
from typing import NamedTuple

from poolstream.core import results
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.kafka.admission import admit
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.watchdog import Partition
from poolstream.core.kafka.worker import Worker
from poolstream.sinks.agent import SinkAgent
from poolstream.sinks.archive.delta import Table
from poolstream.sinks.archive.inbox import INBOX
from poolstream.sinks.archive.sink import ArchiveSink
from poolstream.sinks.sink import TryLater

_MOST_MESSAGES = 5000  # in one commit


class StoredPosition(NamedTuple):
    """How much of a partition the archive has."""

    next_offset: int
    appended: int  # the broker's time for the last message, in milliseconds

    def includes(self, delivery: Delivery) -> bool:
        """A topic that was made anew counts from 0 again, but its messages are younger."""
        return delivery.offset < self.next_offset and _milliseconds(delivery) <= self.appended


def _milliseconds(delivery: Delivery) -> int:
    return round(1000 * delivery.appended)


def _mark_names(partition: Partition) -> tuple[str, str]:
    topic, number = partition
    return f"offset {topic} {number}", f"appended {topic} {number}"


def _position(inbox: Table, partition: Partition) -> StoredPosition | None:
    next_offset, appended = map(inbox.mark, _mark_names(partition))
    if next_offset is None or appended is None:
        return None
    return StoredPosition(next_offset, appended)


class ArchiveAgent(SinkAgent):
    """Faust commits a message once it is handled, and a commit to the archive for each would be far too slow.

    So a message is stored together with those that follow it, and these are passed over when Faust brings them.
    The archive keeps its own offsets, in the same commit. A copy of it from a backup thus catches up by itself.
    """

    def __init__(self, worker: Worker, sink: ArchiveSink) -> None:
        super().__init__(worker, sink)
        self._archive = sink
        self._positions: dict[Partition, StoredPosition | None] = {}

    def drop_partition_state(self, partition: Partition) -> None:
        self._positions.pop(partition, None)

    def _stored_position(self, partition: Partition) -> StoredPosition | None:
        def attempt() -> StoredPosition | None:
            try:
                return _position(Table(self._archive.folder, INBOX), partition)
            except (Failure, OSError) as error:
                raise TryLater(str(error)) from None

        return self._backoff.retry(attempt, on=TryLater)

    def _hold(self, delivery: Delivery) -> int:
        """Return the number of points or documents."""
        topics = self._worker.topics
        if delivery.topic in (topics.metrics, topics.documents):
            written, _ = self._archive.deliver(results.decode(delivery.record), self._backoff)
            return written
        self._archive.send_raw(admit(delivery, topics))
        return 0

    def _store_from(self, partition: Partition, start: int, position: StoredPosition | None) -> Delivery | None:
        """Store the messages from an offset on, as many as fit a commit. Return the last of them."""
        self._archive.discard()  # of a try that Kafka broke off
        last = None
        written = 0
        faults: list[tuple[Delivery, BadMessage]] = []
        with closing(self._worker.reader.read(*partition, start, start + _MOST_MESSAGES)) as deliveries:
            for last in deliveries:
                try:
                    written += self._hold(last)
                except BadMessage as bad:
                    faults.append((last, bad))
                if self._archive.is_full:
                    break
        if last is None:
            return None
        for delivery, fault in faults:
            self._report(delivery, fault)
        reached = StoredPosition(last.offset + 1, _milliseconds(last))
        marks = dict(zip(_mark_names(partition), reached))
        # The archive may have been restored, or another worker may have gone further while this one was frozen.
        if self._archive.commit_with(self._backoff, marks, lambda inbox: _position(inbox, partition) == position):
            self._positions[partition] = reached
            self._worker.telemetry.count("poolstream.points.written", written)
        else:
            self.drop_partition_state(partition)
        return last

    def _report(self, delivery: Delivery, fault: BadMessage) -> None:
        topics = self._worker.topics
        if delivery.topic in (topics.metrics, topics.documents):
            self._worker.reject(delivery, fault.reason, str(fault))
        else:  # the stream refuses it too, and writes the dead letter
            self._worker.telemetry.dropped("message", fault.reason)

    def _catch_up(self, delivery: Delivery) -> None:
        partition = delivery.topic, delivery.partition
        while True:
            if partition not in self._positions:
                self._positions[partition] = self._stored_position(partition)
            position = self._positions[partition]
            if position and position.includes(delivery):
                return
            is_same_topic = position is not None and position.next_offset <= delivery.offset
            start = position.next_offset if position and is_same_topic else 0
            first, _ = self._worker.reader.extent(*partition)
            last = self._store_from(partition, max(start, first), position)
            if last is None:  # retention has taken the message since Faust read it
                self._worker.telemetry.dropped("message", "retention")
                return
            self._worker.progressed()

    def handle(self, delivery: Delivery) -> None:
        self._worker.read_with_retry(lambda: self._catch_up(delivery))

"""What the agents of the stream and the sinks share: each message once and in order, publishing, and dead letters.

Faust commits an event whose agent raised, and one whose output the broker refused. So a handler returns only
when its work is acknowledged, and any other outcome ends the process on the spot, before Faust can commit.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NoReturn, Protocol, TypeVar

from poolstream.core import points
from poolstream.core.backoff import Backoff, QuietLog
from poolstream.core.config import Config
from poolstream.core.errors import BadMessage, Failure, Interrupted
from poolstream.core.health import serve_health
from poolstream.core.kafka import dead, positions
from poolstream.core.kafka.clients import KafkaUnavailable, LogReader, Publisher
from poolstream.core.kafka.records import Delivery, Record, record_from_client
from poolstream.core.kafka.telemetry import Readings, Telemetry
from poolstream.core.kafka.topics import Topics
from poolstream.core.kafka.watchdog import Partition, Watchdog

log = logging.getLogger("poolstream")
T = TypeVar("T")
_CATCH_UP_MESSAGES = 100  # read at a time, since the handler may need the reader too


class Handler(Protocol):
    def handle(self, delivery: Delivery) -> None:
        """Block until all that comes of a message is acknowledged. The message may then be committed."""

    def drop_partition_state(self, partition: Partition) -> None:
        """Drop the partition's state. Called after a rebalance or a skipped offset."""


def exit_now(status: int) -> NoReturn:
    """End the process with no clean-up, in which Faust would commit the message in hand."""
    logging.shutdown()
    os._exit(status)


class Worker:
    """One process in the consumer group named after its role."""

    def __init__(self, config: Config, role: str, name: str) -> None:
        self.topics = Topics(config)
        self.role = role
        self._inputs: list[str] = []
        self._executor = ThreadPoolExecutor(1)
        kafka = self.topics.kafka
        self._kafka = kafka
        self._stall_timeout = config.monitoring.stall_timeout
        self._watch_every = min(max(10, config.monitoring.interval / 2), self._stall_timeout / 4)
        self.stopping = threading.Event()
        self.log = QuietLog()
        self.reader = LogReader(kafka, role)
        self._backoffs: list[Backoff] = []
        self._bus_backoff = self.backoff("Kafka")
        self._watchdog = Watchdog(LogReader(kafka, role), self._stall_timeout)
        self._expected: dict[Partition, int] = {}
        self._own_publisher = Publisher(kafka)
        self.telemetry = Telemetry(role, name, config.monitoring.interval, self._publish_own)
        self.telemetry.watch("poolstream.consumer.lag", self._lag_readings)

    @cached_property
    def _publisher(self) -> Publisher:
        """A sink seldom needs it, and a client's threads wake each second."""
        return Publisher(self._kafka)

    def _lag_readings(self) -> Readings:
        return [(messages, {"topic": topic}) for topic, messages in self._watchdog.lag.items()]

    def backoff(self, destination: str) -> Backoff:
        """While a backoff from here is waiting, the worker is unhealthy but not stuck."""
        backoff = Backoff(destination, self.stopping)
        self._backoffs.append(backoff)
        return backoff

    def owns(self, partition: Partition) -> bool:
        return self._watchdog.owns(partition)

    def progressed(self) -> None:
        """Say that a handler which takes long is not stuck."""
        self._watchdog.progressed()

    def publish(self, topic: str, record: Record) -> None:
        # Not `publish_with_retry`: the first use makes the client, which can fail and must be retried too.
        self._bus_backoff.retry(lambda: self._publisher.publish(topic, record), on=KafkaUnavailable)

    def reject(self, delivery: Delivery, reason: str, detail: str) -> None:
        """Put a message in the dead topic."""
        self.log.warn(reason, f"{delivery.place} goes to {self.topics.dead} ({reason}): {detail}")
        letter = dead.encode(delivery, self.role, reason, detail)
        try:
            self.publish(self.topics.dead, letter)
        except BadMessage:  # one pool's message must not stop the worker, and the original stays in its topic
            detail = f"{detail}; too large for this topic, so only its key is here"
            bare = Delivery(Record(letter.key[:1000], [], b""), delivery.topic, delivery.partition, delivery.offset, 0)
            self.publish(self.topics.dead, dead.encode(bare, self.role, reason, detail))
        self.telemetry.dropped("message", reason)

    def read_with_retry(self, read: Callable[[], T]) -> T:
        """Repeat something that uses `reader` until Kafka answers."""
        return self._bus_backoff.retry(read, on=KafkaUnavailable)

    def _publish_own(self, batch: points.Batch) -> None:
        for record in points.encode(batch):
            self._own_publisher.publish(self.topics.metrics, record)

    def _waits(self) -> list[str]:
        return [backoff.problem for backoff in self._backoffs if backoff.problem]

    def _handle(self, handler: Handler, delivery: Delivery) -> None:
        handler.handle(delivery)
        self._expected[delivery.topic, delivery.partition] = delivery.offset + 1
        self._watchdog.progressed()
        self.telemetry.count("poolstream.messages.processed")

    def _count_loss(self, partition: Partition, messages: int) -> None:
        log.warning("%d messages of %s[%d] were deleted before they were read", messages, *partition)
        self.telemetry.dropped("message", "retention", messages)

    def _count_loss_without_position(self, partition: Partition, first: int) -> None:
        """The group is new to the partition, or was away for so long that Kafka has forgotten its position."""
        if first == 0:
            return
        kept = positions.kept_position(self._kafka, self.role, *partition)
        if kept is None:
            log.warning(
                "%s has no position in %s[%d], whose first %d messages are deleted, so it may have missed that many; "
                "it is new, or was away for longer than the broker's offsets.retention.minutes",
                self.role,
                *partition,
                first,
            )
            self.telemetry.dropped("message", "unknown_position", first)
        elif kept < first:
            self._count_loss(partition, first - kept)

    def _catch_up(self, handler: Handler, delivery: Delivery) -> None:
        """Handle what lies between the group's position and `delivery`: Faust has been seen to skip offsets."""
        partition = delivery.topic, delivery.partition
        first, _ = self.reader.extent(*partition)
        committed = self.reader.committed(*partition)
        expected = self._expected.get(partition)
        known_positions = [offset for offset in (committed, expected) if offset is not None]
        position = max(known_positions, default=first)
        if not known_positions:
            self._count_loss_without_position(partition, first)
        elif position < first:
            self._count_loss(partition, first - position)
        start = min(max(position, first), delivery.offset)
        if start != expected:
            handler.drop_partition_state(partition)
            self._expected[partition] = start
        for offset in range(start, delivery.offset, _CATCH_UP_MESSAGES):
            end = min(offset + _CATCH_UP_MESSAGES, delivery.offset)
            for missed in list(self.reader.read(*partition, offset, end)):
                self._handle(handler, missed)

    def _deliver(self, handler: Handler, delivery: Delivery) -> None:
        if delivery.offset != self._expected.get((delivery.topic, delivery.partition)):
            self.read_with_retry(lambda: self._catch_up(handler, delivery))
        self._handle(handler, delivery)

    def _watch(self) -> None:
        while not self.stopping.wait(self._watch_every):
            if stall := self._watchdog.check(waiting=bool(self._waits())):
                log.error("%s, so it ends, to be started again", stall)
                exit_now(1)

    def _keep_positions(self) -> None:
        while not self.stopping.wait(positions.KEEP_EVERY):
            try:
                positions.keep_for_absent_roles(self._kafka)
            except Failure as error:
                self.log.warn("positions", f"can't keep the positions of the roles that are away: {error}")

    def assigned(self, partitions: list[Partition]) -> None:
        self._watchdog.assigned(partitions)
        log.info("%s has %d partitions of %s", self.role, len(partitions), ", ".join(self._inputs))

    def revoked(self) -> None:
        self._watchdog.assigned(None)

    async def process(self, message: Any, handler: Handler) -> None:
        """Have one of Faust's messages handled. If this returns, the message may be committed."""
        try:
            record = record_from_client(message.key, message.headers, message.value)
            delivery = Delivery(record, message.topic, message.partition, message.offset, message.timestamp)
            # In a thread, since a handler blocks, and Faust's loop must go on.
            await asyncio.get_running_loop().run_in_executor(self._executor, self._deliver, handler, delivery)
        except Interrupted:
            exit_now(0)
        except BaseException as error:  # cancellation too
            log.error("%s", str(error) or repr(error), exc_info=not isinstance(error, Failure))
            exit_now(1)

    def start(self, inputs: list[str], health: str | None, problems: Callable[[], list[str]] = list) -> None:
        """Check that the topics can be used, and start the watch on the worker's progress and on other `problems`."""
        self._inputs = inputs
        for topic in (*inputs, self.topics.metrics, self.topics.dead):
            self.reader.partitions(topic)  # Faust would retry a wrong address, password or topic in silence
        self.reader.committed(inputs[0], 0)
        if health:
            serve_health(health, lambda: self._waits() + self._watchdog.problems() + problems())
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        threading.Thread(target=self._keep_positions, name="positions", daemon=True).start()

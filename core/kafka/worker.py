"""What the stream and the sinks share of Faust: group membership, delivery in order, and commits. Nothing else.

Faust commits an event whose agent raised, and one whose output the broker refused. So a handler returns only
when its work is acknowledged, and any other outcome ends the process on the spot, before Faust can commit.
"""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, Protocol, TypeVar

import faust

from poolstream.core import points
from poolstream.core.backoff import Backoff, QuietLog
from poolstream.core.config import Config, Kafka
from poolstream.core.errors import BadMessage, Failure, Interrupted
from poolstream.core.health import serve_health
from poolstream.core.kafka import dead, positions
from poolstream.core.kafka.clients import BusError, LogReader, Publisher
from poolstream.core.kafka.records import Delivery, Record, record_from_client
from poolstream.core.kafka.telemetry import Telemetry
from poolstream.core.kafka.topics import Topics
from poolstream.core.kafka.watchdog import Partition, Watchdog

log = logging.getLogger("poolstream")
T = TypeVar("T")
_SHUTDOWN_SECONDS = 20


class Handler(Protocol):
    def handle(self, delivery: Delivery) -> None:
        """Block until all that comes of a message is acknowledged. The message may then be committed."""

    def discontinue(self, partition: Partition) -> None:
        """The partition's next message won't be the one after its last."""


def _exit(status: int) -> NoReturn:
    logging.shutdown()
    os._exit(status)


def _credentials(kafka: Kafka) -> Any:
    context = kafka.transport_tls.context() if kafka.transport_tls else None
    if not (sasl := kafka.sasl):
        return context
    password, mechanism = sasl.password.read(), sasl.mechanism
    return faust.SASLCredentials(username=sasl.username, password=password, ssl_context=context, mechanism=mechanism)


class _StatelessApp(faust.App):
    logger = logging.getLogger("faust.app")  # else it takes this module's name, and its chatter shows in our log

    async def on_first_start(self) -> None:
        """Make no folders for tables. We have no tables, and a deployed role's working directory is read-only."""


def _app(kafka: Kafka, group: str) -> Any:
    return _StatelessApp(
        group,
        broker=[f"kafka://{broker}" for broker in kafka.brokers],
        broker_credentials=_credentials(kafka),
        broker_session_timeout=kafka.session_timeout,
        broker_heartbeat_interval=min(3, kafka.session_timeout / 4),
        broker_rebalance_timeout=max(kafka.session_timeout, 10),
        broker_request_timeout=max(kafka.session_timeout, 10) + 10,
        broker_max_poll_records=64,
        broker_max_poll_interval=10**6,  # a sink that waits for its store must stay in its group
        broker_commit_interval=1,
        consumer_auto_offset_reset="earliest",
        # A broker that is starting may list no topics. A group that forms then has no partitions until it asks again.
        consumer_metadata_max_age_ms=10_000,
        stream_buffer_maxsize=256,  # it counts messages, and ours are large
        stream_wait_empty=True,  # else a stop commits the event in hand
        stream_recovery_delay=0,
        key_serializer="raw",
        value_serializer="raw",
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        reply_create_topic=False,
        web_enabled=False,
    )


class Worker:
    """One process in the consumer group named after its role."""

    def __init__(self, config: Config, role: str, name: str) -> None:
        self.topics, self._role = Topics(config), role
        self._kafka = kafka = self.topics.kafka
        self._stall_timeout = config.monitoring.stall_timeout
        self.stopping = threading.Event()
        self.log = QuietLog()
        self.reader = LogReader(kafka, role)
        self._publisher = Publisher(kafka)
        self._backoffs: list[Backoff] = []
        self._bus_backoff = self.backoff("Kafka")
        self._watchdog = Watchdog(LogReader(kafka, role), self._stall_timeout)
        self._expected: dict[Partition, int] = {}
        self._own_publisher = Publisher(kafka)
        self.telemetry = Telemetry(role, name, config.monitoring.interval, self._publish_own)
        lag = self._watchdog
        self.telemetry.watch("poolstream.consumer.lag", lambda: [(n, {"topic": t}) for t, n in lag.lag.items()])

    def backoff(self, destination: str) -> Backoff:
        """While a backoff from here is waiting, the worker is unhealthy but not stuck."""
        self._backoffs.append(Backoff(destination, self.stopping))
        return self._backoffs[-1]

    def owns(self, partition: Partition) -> bool:
        return self._watchdog.owns(partition)

    def publish(self, topic: str, record: Record) -> None:
        self._publisher.insist(topic, record, self._bus_backoff)

    def reject(self, delivery: Delivery, reason: str, detail: str) -> None:
        """Put a message in the dead topic."""
        self.log.warn(reason, f"{delivery.place} goes to {self.topics.dead} ({reason}): {detail}")
        letter = dead.encode(delivery, self._role, reason, detail)
        try:
            self.publish(self.topics.dead, letter)
        except BadMessage:  # one pool's message must not stop the worker, and the original stays in its topic
            detail = f"{detail}; too large for this topic, so only its key is here"
            bare = Delivery(Record(letter.key[:1000], [], b""), delivery.topic, delivery.partition, delivery.offset, 0)
            self.publish(self.topics.dead, dead.encode(bare, self._role, reason, detail))
        self.telemetry.dropped("message", reason)

    def patiently(self, read: Callable[[], T]) -> T:
        """Repeat something that uses `reader` until Kafka answers."""
        while True:
            try:
                result = read()
                self._bus_backoff.succeeded()
                return result
            except BusError as error:
                self._bus_backoff.wait(str(error))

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
        kept = positions.kept_position(self._kafka, self._role, *partition)
        if kept is None:
            log.warning(
                "%s has no position in %s[%d], whose first %d messages are deleted, so it may have missed that many; "
                "it is new, or was away for longer than the broker's offsets.retention.minutes",
                self._role,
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
        committed, expected = self.reader.committed(*partition), self._expected.get(partition)
        position = max((offset for offset in (committed, expected) if offset is not None), default=first)
        if committed is None and expected is None:
            self._count_loss_without_position(partition, first)
        elif position < first:
            self._count_loss(partition, first - position)
        start = min(max(position, first), delivery.offset)
        if start != expected:
            handler.discontinue(partition)
            self._expected[partition] = start
        for offset in range(start, delivery.offset, 100):  # in pieces, since the handler may need the reader too
            for missed in list(self.reader.read(*partition, offset, min(offset + 100, delivery.offset))):
                self._handle(handler, missed)

    def _deliver(self, handler: Handler, delivery: Delivery) -> None:
        if delivery.offset != self._expected.get((delivery.topic, delivery.partition)):
            self.patiently(lambda: self._catch_up(handler, delivery))
        self._handle(handler, delivery)

    def _watch(self) -> None:
        while not self.stopping.wait(min(10, self._stall_timeout / 4)):
            if stall := self._watchdog.check(waiting=bool(self._waits())):
                log.error("%s, so it ends, to be started again", stall)
                _exit(1)

    def _keep_positions(self) -> None:
        while not self.stopping.wait(positions.KEEP_EVERY):
            try:
                positions.keep_for_absent_roles(self._kafka)
            except Failure as error:
                self.log.warn("positions", f"can't keep the positions of the roles that are away: {error}")

    async def _consume(self, topics: list[str], handler: Handler) -> None:
        app, loop = _app(self._kafka, self._kafka.named(self._role)), asyncio.get_running_loop()
        executor, stop = ThreadPoolExecutor(1), asyncio.Event()

        async def agent(stream: Any) -> None:
            async for event in stream.events():
                try:
                    message = event.message
                    record = record_from_client(message.key, message.headers, message.value)
                    delivery = Delivery(record, message.topic, message.partition, message.offset, message.timestamp)
                    await loop.run_in_executor(executor, self._deliver, handler, delivery)
                except Interrupted:
                    _exit(0)
                except BaseException as error:  # cancellation too
                    log.error("%s", str(error) or repr(error), exc_info=not isinstance(error, Failure))
                    _exit(1)

        async def on_assigned(_: Any, assigned: Any, **__: Any) -> None:
            self._watchdog.assigned([(partition.topic, partition.partition) for partition in assigned])
            log.info("%s has %d partitions of %s", self._role, len(assigned), ", ".join(topics))

        async def on_revoked(*_: Any, **__: Any) -> None:
            self._watchdog.assigned(None)

        app.agent(app.topic(*topics, value_type=bytes, key_type=bytes), name=self._role)(agent)
        app.on_partitions_assigned.connect(on_assigned)
        app.on_partitions_revoked.connect(on_revoked)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)

        async def live() -> None:
            await app.start()
            await app.wait_until_stopped()

        alive = asyncio.create_task(live())
        asked = asyncio.create_task(stop.wait())
        while not (alive.done() or asked.done() or app.crashed):
            await asyncio.wait([alive, asked], timeout=1, return_when=asyncio.FIRST_COMPLETED)
        if not asked.done():
            log.error("Faust has stopped: %r", app.crash_reason or (alive.done() and alive.exception()))
            _exit(1)
        self.stopping.set()
        await asyncio.wait([asyncio.create_task(app.stop())], timeout=_SHUTDOWN_SECONDS)
        self.telemetry.close()
        _exit(0)

    def run(self, inputs: list[str], handler: Handler, health: str | None) -> NoReturn:
        """Consume until a signal or a failure ends the process."""
        for topic in (*inputs, self.topics.metrics, self.topics.dead):
            self.reader.partitions(topic)  # Faust would retry a wrong address, password or topic in silence
        self.reader.committed(inputs[0], 0)
        if health:
            serve_health(health, lambda: self._waits() + self._watchdog.problems())
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        threading.Thread(target=self._keep_positions, name="positions", daemon=True).start()
        asyncio.run(self._consume(inputs, handler))
        _exit(1)

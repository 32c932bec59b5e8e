"""Kafka through confluent-kafka: publishing, and reading outside any consumer group."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from poolstream.core.backoff import Backoff
from poolstream.core.config import Kafka
from poolstream.core.errors import BadMessage, Failure
from poolstream.core.records import MAX_MESSAGE_BYTES, Delivery, Record, record_from_client

T = TypeVar("T")

TIMEOUT = 15
# `raw` and `metrics` take a little more than a message may hold, and `dead` takes more than they do.
TOPIC_MESSAGE_BYTES = MAX_MESSAGE_BYTES + 2**20
DEAD_MESSAGE_BYTES = TOPIC_MESSAGE_BYTES + 2**20

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION)
_VAGUE = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT, KafkaError._MSG_TIMED_OUT, KafkaError._ALL_BROKERS_DOWN)
# A broker answers so while a group or a partition is being made or moved.
_UNSETTLED = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
)


class BusError(Failure):
    """Kafka could not be used, for now or with these settings."""


def settled(ask: Callable[[], T], seconds: float) -> T:
    """Ask until the partition has its leader, or the group its coordinator."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return ask()
        except KafkaException as exception:
            if exception.args[0].code() not in _UNSETTLED or time.monotonic() > deadline:
                raise
        time.sleep(0.25)


class Connection:
    """A client's settings, and what went wrong with it last: a failed call itself only says "timed out"."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._cause = ""
        tls, sasl = kafka.transport_tls, kafka.sasl
        self.settings: dict[str, Any] = {
            "bootstrap.servers": ",".join(kafka.brokers),
            "client.id": "poolstream",
            "security.protocol": ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT"),
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 3000,
            "error_cb": self._note,
            "logger": logging.getLogger("librdkafka"),
        }
        if tls:
            tls.context()  # for its clear errors about the files
            files = {"ssl.ca.location": tls.ca_file or "probe", "ssl.certificate.location": tls.cert_file}
            files["ssl.key.location"] = tls.key_file or tls.cert_file
            self.settings |= {key: path for key, path in files.items() if path}
            self.settings["enable.ssl.certificate.verification"] = tls.verify
            self.settings["ssl.endpoint.identification.algorithm"] = "https" if tls.verify else "none"
        if sasl:
            self.settings["sasl.mechanism"], self.settings["sasl.username"] = sasl.mechanism, sasl.username
            self.settings["sasl.password"] = sasl.password.read()

    def _note(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error.str()

    def explain(self, error: KafkaError, topic: str = "") -> BusError:
        user = f"the user {self._kafka.sasl.username}" if self._kafka.sasl else "this client"
        if error.code() in _NO_TOPIC:
            return BusError(f"Kafka does not know the topic {topic}; if it is new, `poolstream topics create` makes it")
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return BusError(f"the broker's ACLs don't let {user} use the topic {topic}")
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return BusError(f"the broker's ACLs don't let {user} use the groups {self._kafka.named('*')}")
        cause = self._cause if error.code() in _VAGUE and self._cause else error.str()
        return BusError(f"can't use Kafka at {','.join(self._kafka.brokers)}: {cause}")


class Publisher:
    """Not for use by two threads at once."""

    def __init__(self, kafka: Kafka) -> None:
        self._connection = Connection(kafka)
        self._producer = self._connect()

    def _connect(self) -> Producer:
        own = {
            "enable.idempotence": True,
            "acks": "all",
            "partitioner": "murmur2_random",  # as Java's clients do; librdkafka's default differs
            "linger.ms": 0,
            "message.timeout.ms": TIMEOUT * 1000,
            "topic.metadata.propagation.max.ms": 3000,
            "message.max.bytes": DEAD_MESSAGE_BYTES,
        }
        return Producer(self._connection.settings | own)

    def publish(self, topic: str, record: Record) -> None:
        """Return once all in-sync replicas have the record. After a BusError they may have it or not.

        Records go one at a time, so that none can overtake one that failed.
        """
        outcome: list[KafkaError | None] = []
        headers: Any = record.headers
        try:
            self._producer.produce(
                topic, record.value, record.key, headers=headers, on_delivery=lambda error, _: outcome.append(error)
            )
            while not outcome:
                self._producer.poll(1)
        except KafkaException as exception:
            outcome = [exception.args[0]]
        if error := outcome[0]:
            if error.code() in _TOO_LARGE:
                raise BadMessage("oversized", f"{len(record.value)} bytes are more than the topic {topic} takes")
            self._producer = self._connect()  # a fatal error, or a refused topic, would stick to the old one
            raise self._connection.explain(error, topic)

    def insist(self, topic: str, record: Record, backoff: Backoff) -> None:
        while True:
            try:
                self.publish(topic, record)
                return backoff.succeeded()
            except BusError as error:
                backoff.wait(str(error))


class LogReader:
    """Reads by offset. It looks up a group's positions, but never joins the group or commits for it."""

    def __init__(self, kafka: Kafka, group: str) -> None:
        self._connection = Connection(kafka)
        own = {
            "group.id": kafka.named(group),
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_uncommitted",  # as Faust reads
            "queued.max.messages.kbytes": 16384,
            "fetch.max.bytes": 16 * 2**20,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 50,
        }
        self._consumer = Consumer(self._connection.settings | own)

    def close(self) -> None:
        self._consumer.close()

    @contextmanager
    def _explaining(self, topic: str) -> Iterator[None]:
        try:
            yield
        except KafkaException as exception:
            self._consumer.poll(0)  # delivers the cause
            raise self._connection.explain(exception.args[0], topic) from None

    def _settled(self, topic: str, ask: Callable[[], T]) -> T:
        with self._explaining(topic):
            return settled(ask, 2 * TIMEOUT)

    def partitions(self, topic: str) -> list[int]:
        def ask() -> list[int]:
            found = self._consumer.list_topics(topic, timeout=TIMEOUT / 3).topics[topic]
            if found.error:
                raise KafkaException(found.error)
            return sorted(found.partitions)

        return self._settled(topic, ask)

    def extent(self, topic: str, partition: int) -> tuple[int, int]:
        """Return the first offset, and the one after the last."""

        def ask() -> tuple[int, int]:
            extent = self._consumer.get_watermark_offsets(TopicPartition(topic, partition), timeout=TIMEOUT)
            if extent is None:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
            return extent

        return self._settled(topic, ask)

    def _position(self, found: list[TopicPartition]) -> int | None:
        if found[0].error:
            raise KafkaException(found[0].error)
        return found[0].offset if found[0].offset >= 0 else None

    def committed(self, topic: str, partition: int) -> int | None:
        wanted = TopicPartition(topic, partition)
        return self._settled(topic, lambda: self._position(self._consumer.committed([wanted], timeout=TIMEOUT)))

    def offset_at(self, topic: str, partition: int, appended: float) -> int | None:
        """Return the first offset that was appended at or after a time."""
        wanted = TopicPartition(topic, partition, max(0, int(appended * 1000)))
        return self._settled(topic, lambda: self._position(self._consumer.offsets_for_times([wanted], timeout=TIMEOUT)))

    def read(self, topic: str, partition: int, start: int, end: int) -> Iterator[Delivery]:
        """Yield what is left of the offsets from `start` up to, and not including, `end`."""
        if start >= end:
            return
        with self._explaining(topic):
            self._consumer.assign([TopicPartition(topic, partition, start)])
            try:
                while start < end and (message := self._next()) is not None and message.offset() < end:
                    record = record_from_client(message.key(), message.headers(), message.value())
                    start = message.offset() + 1
                    yield Delivery(record, topic, partition, start - 1, message.timestamp()[1] / 1000)
            finally:
                self._consumer.unassign()

    def _next(self) -> Any:
        """Return the next message, or None at the end of the partition."""
        deadline = time.monotonic() + 2 * TIMEOUT
        while (message := self._consumer.poll(0.5)) is None:
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        return None if error else message

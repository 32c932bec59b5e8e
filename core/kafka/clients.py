"""Kafka through confluent-kafka: publishing, and reading outside any consumer group."""

import errno
import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import tenacity
from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    OFFSET_INVALID,
    Consumer,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

from poolstream.core.backoff import Backoff, Retryable
from poolstream.core.config import Kafka
from poolstream.core.config_values import Tls
from poolstream.core.errors import BadMessage, Failure, SetupError
from poolstream.core.kafka.records import MAX_MESSAGE_BYTES, Delivery, Record, record_from_client

T = TypeVar("T")

TIMEOUT = 15
# `raw` and `metrics` take a little more than a message may hold, and `dead` takes more than they do.
TOPIC_MESSAGE_BYTES = MAX_MESSAGE_BYTES + 2**20
DEAD_MESSAGE_BYTES = TOPIC_MESSAGE_BYTES + 2**20

_ANY_PARTITION = -1  # the partitioner chooses

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_NO_TOPIC = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC)
_NO_PARTITION = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION)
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


class KafkaUnavailable(Failure, Retryable):
    """Kafka could not be used, for now or with these settings."""


def retry_on_codes(ask: Callable[[], T], codes: tuple[int, ...], seconds: float, pause: float) -> T:
    """Repeat a request for up to `seconds` while Kafka answers with one of these error codes."""

    def has_code(exception: BaseException) -> bool:
        return isinstance(exception, KafkaException) and exception.args[0].code() in codes

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(has_code),
        stop=tenacity.stop_after_delay(seconds),
        wait=tenacity.wait_fixed(pause),
        reraise=True,
    )
    return retrying(ask)


def retry_until_settled(ask: Callable[[], T], seconds: float) -> T:
    """Ask until the partition has its leader, or the group its coordinator."""
    return retry_on_codes(ask, _UNSETTLED, seconds, pause=0.25)


@contextmanager
def _lack_of_files_as_bus_error() -> Iterator[None]:
    """Make the process's limit on open files a reason to try again, since it is no mistake in the config."""
    try:
        yield
    except SetupError as error:
        cause = error.__context__
        if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
            raise KafkaUnavailable(str(error)) from None
        raise


def _tls_settings(tls: Tls) -> dict[str, Any]:
    with _lack_of_files_as_bus_error():
        tls.context()  # for its clear errors about the files
    settings = {
        "ssl.ca.location": tls.ca_file or "probe",
        "enable.ssl.certificate.verification": tls.verify,
        "ssl.endpoint.identification.algorithm": "https" if tls.verify else "none",
    }
    if tls.cert_file:
        settings["ssl.certificate.location"] = tls.cert_file
        settings["ssl.key.location"] = tls.key_file or tls.cert_file
    return settings


class Connection:
    """A client's settings, and what went wrong with it last: a failed call itself only says "timed out"."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._cause = ""
        tls = kafka.transport_tls
        sasl = kafka.sasl
        transport = "SSL" if tls else "PLAINTEXT"
        self.settings: dict[str, Any] = {
            "bootstrap.servers": ",".join(kafka.brokers),
            "client.id": "poolstream",
            "security.protocol": f"SASL_{transport}" if sasl else transport,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "reconnect.backoff.max.ms": 3000,
            "error_cb": self._remember_cause,
            "logger": logging.getLogger("librdkafka"),
        }
        if tls:
            self.settings |= _tls_settings(tls)
        if sasl:
            self.settings["sasl.mechanism"] = sasl.mechanism
            self.settings["sasl.username"] = sasl.username
            with _lack_of_files_as_bus_error():
                self.settings["sasl.password"] = sasl.password.read()

    def _remember_cause(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = error.str()

    def explain(self, error: KafkaError, topic: str = "") -> KafkaUnavailable:
        """Turn the client's error into one that names the cause."""
        user = f"the user {self._kafka.sasl.username}" if self._kafka.sasl else "this client"
        if error.code() in _NO_TOPIC:
            return KafkaUnavailable(
                f"Kafka does not know the topic {topic}; if it is new, `poolstream topics create` makes it"
            )
        if error.code() == KafkaError._UNKNOWN_PARTITION:
            return KafkaUnavailable(
                f"Kafka does not list a partition of the topic {topic}; it may have just been added"
            )
        if error.code() == KafkaError.NOT_ENOUGH_REPLICAS:
            return KafkaUnavailable(f"the topic {topic} has fewer replicas in step than its min.insync.replicas")
        if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            return KafkaUnavailable(f"the broker's ACLs don't let {user} use the topic {topic}")
        if error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            return KafkaUnavailable(f"the broker's ACLs don't let {user} use the groups {self._kafka.named('*')}")
        cause = self._cause if error.code() in _VAGUE and self._cause else error.str()
        return KafkaUnavailable(f"can't use Kafka at {','.join(self._kafka.brokers)}: {cause}")


class _Placements:
    """The partition to which this process has sent each key.

    Adding partitions to a topic changes where a key belongs, and each client hears of that in its own time. A key stays
    where it is until the process ends, so that no snapshot and no workflow's chain is split between two partitions.
    """

    _MOST_KEYS = 100_000  # each workflow has a key of its own

    def __init__(self) -> None:
        self._partitions: OrderedDict[tuple[str, bytes], int] = OrderedDict()
        self._lock = threading.Lock()

    def partition(self, topic: str, key: bytes) -> int:
        with self._lock:
            return self._partitions.get((topic, key), _ANY_PARTITION)

    def remember(self, topic: str, key: bytes, partition: int) -> None:
        with self._lock:
            self._partitions[topic, key] = partition
            self._partitions.move_to_end((topic, key))
            if len(self._partitions) > self._MOST_KEYS:
                self._partitions.popitem(last=False)

    def forget(self, topic: str, key: bytes) -> None:
        with self._lock:
            self._partitions.pop((topic, key), None)


_placements = _Placements()


class Publisher:
    """Publishes records and waits for each to be acknowledged. It is not for use by two threads at once."""

    def __init__(self, kafka: Kafka) -> None:
        """Raise KafkaUnavailable if no client can be made, as when no file can be opened."""
        self._connection = Connection(kafka)
        try:
            self._producer: Producer | None = self._connect()
        except KafkaException as exception:
            raise self._connection.explain(exception.args[0]) from None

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
        """Return once all in-sync replicas have the record. After a KafkaUnavailable they may have it or not.

        Records go one at a time, so that none can overtake one that failed.
        """
        try:
            partition = self._send(topic, record)
        except KafkaException as exception:
            error = exception.args[0]
        else:
            _placements.remember(topic, record.key, partition)
            return
        if error.code() in _TOO_LARGE:
            raise BadMessage("oversized", f"{len(record.value)} bytes are more than the topic {topic} takes")
        if error.code() in _NO_PARTITION:  # the topic may have been made anew, with fewer
            _placements.forget(topic, record.key)
        self._producer = None  # a fatal error, or a refused topic, would stick to it
        raise self._connection.explain(error, topic)

    def _send(self, topic: str, record: Record) -> int:
        """Return the partition that has the record, or raise KafkaException."""
        if self._producer is None:
            self._producer = self._connect()
        reports: list[tuple[KafkaError | None, Any]] = []
        headers: Any = record.headers
        self._producer.produce(
            topic,
            record.value,
            record.key,
            partition=_placements.partition(topic, record.key),
            headers=headers,
            on_delivery=lambda error, message: reports.append((error, message)),
        )
        while not reports:
            self._producer.poll(1)
        error, message = reports[0]
        if error:
            raise KafkaException(error)
        return int(message.partition())

    def publish_with_retry(self, topic: str, record: Record, backoff: Backoff) -> None:
        backoff.retry(lambda: self.publish(topic, record), on=KafkaUnavailable)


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
        try:
            self._consumer = Consumer(self._connection.settings | own)
        except KafkaException as exception:
            raise self._connection.explain(exception.args[0]) from None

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
            return retry_until_settled(ask, 2 * TIMEOUT)

    def _about_partition(self, topic: str, ask: Callable[[], T]) -> T:
        """Ask again if the partition is unknown: the client lists a topic's partitions only every five minutes."""

        def ask_with_fresh_list() -> T:
            try:
                return ask()
            except KafkaException as exception:
                if exception.args[0].code() not in _NO_PARTITION:
                    raise
            self.partitions(topic)
            return ask()

        return self._settled(topic, ask_with_fresh_list)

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

        return self._about_partition(topic, ask)

    def _position(self, found: list[TopicPartition]) -> int | None:
        if found[0].error:
            raise KafkaException(found[0].error)
        return found[0].offset if found[0].offset >= 0 else None

    def committed(self, topic: str, partition: int) -> int | None:
        wanted = TopicPartition(topic, partition)
        return self._settled(topic, lambda: self._position(self._consumer.committed([wanted], timeout=TIMEOUT)))

    def lag(self, topic: str, partitions: list[int]) -> int:
        """Return how many of these partitions' messages the group has not committed."""

        def offsets(request: Callable[..., list[TopicPartition]], time: int = OFFSET_INVALID) -> dict[int, int]:
            found = request([TopicPartition(topic, partition, time) for partition in partitions], timeout=TIMEOUT)
            return {answer.partition: self._position([answer]) or 0 for answer in found}

        def ask() -> int:
            committed = offsets(self._consumer.committed)
            firsts = offsets(self._consumer.offsets_for_times, OFFSET_BEGINNING)
            ends = offsets(self._consumer.offsets_for_times, OFFSET_END)
            return sum(ends[partition] - max(firsts[partition], committed[partition]) for partition in partitions)

        return self._about_partition(topic, ask)

    def offset_at(self, topic: str, partition: int, appended: float) -> int | None:
        """Return the first offset that was appended at or after a time."""
        wanted = TopicPartition(topic, partition, max(0, int(appended * 1000)))

        def ask() -> int | None:
            return self._position(self._consumer.offsets_for_times([wanted], timeout=TIMEOUT))

        return self._about_partition(topic, ask)

    def read(self, topic: str, partition: int, start: int, end: int) -> Generator[Delivery, None, None]:
        """Yield what is left of the offsets from `start` up to, and not including, `end`."""
        if start >= end:
            return
        with self._explaining(topic):
            self._consumer.assign([TopicPartition(topic, partition, start)])
            try:
                while start < end:
                    message = self._next_message()
                    if message is None or message.offset() >= end:
                        return
                    record = record_from_client(message.key(), message.headers(), message.value())
                    _, milliseconds = message.timestamp()
                    yield Delivery(record, topic, partition, message.offset(), milliseconds / 1000)
                    start = message.offset() + 1
            finally:
                self._consumer.unassign()

    def _next_message(self) -> Any:
        """Return the next message, or None at the end of the partition."""
        deadline = time.monotonic() + 2 * TIMEOUT
        while (message := self._consumer.poll(0.5)) is None:
            if time.monotonic() > deadline:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        error = message.error()
        if not error:
            return message
        if error.code() == KafkaError._PARTITION_EOF:
            return None
        raise KafkaException(error)

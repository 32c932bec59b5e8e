"""Kafka clients that a producer's sources share. Each takes threads and open files, and is idle nearly all the time."""

import threading

from poolstream.core.backoff import Backoff
from poolstream.core.config import Kafka
from poolstream.core.kafka.clients import KafkaUnavailable, Publisher
from poolstream.core.kafka.records import Record

_MOST_CLIENTS = 4


class SharedPublishers:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._turns = threading.Semaphore(_MOST_CLIENTS)
        self._idle = [Publisher(kafka)]  # one is made now, so that wrong settings stop the start

    def _publish(self, topic: str, record: Record) -> None:
        with self._turns:
            try:
                publisher = self._idle.pop()
            except IndexError:
                publisher = Publisher(self._kafka)
            try:
                publisher.publish(topic, record)
            finally:
                self._idle.append(publisher)

    def publish_with_retry(self, topic: str, record: Record, backoff: Backoff) -> None:
        """No client is held during a pause, so that a pool which the ACLs refuse holds up no other."""
        backoff.retry(lambda: self._publish(topic, record), on=KafkaUnavailable)

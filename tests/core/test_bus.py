"""A real broker is unsettled for moments that a test can't choose, so a fake client gives those answers."""

from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from poolstream.core import bus
from poolstream.core.config import Kafka


def reader(monkeypatch, *codes):
    """Each of `codes` fails one call."""
    left = list(codes)

    def answering(answer):
        def call(*_, **__):
            if left:
                raise KafkaException(KafkaError(left.pop(0)))
            return answer

        return call

    client = SimpleNamespace(
        poll=lambda _: None,
        list_topics=answering(SimpleNamespace(topics={"raw": SimpleNamespace(error=None, partitions={1: 0, 0: 0})})),
        get_watermark_offsets=answering((2, 9)),
        committed=answering([TopicPartition("raw", 0, 7)]),
        offsets_for_times=answering([TopicPartition("raw", 0, 4)]),
    )
    monkeypatch.setattr(bus, "Consumer", lambda _: client)
    return bus.LogReader(Kafka(brokers=["127.0.0.1:1"]), "stream")


@pytest.mark.parametrize(
    ("code", "ask", "answer"),
    [
        (KafkaError.NOT_COORDINATOR, lambda log: log.committed("raw", 0), 7),
        (KafkaError.COORDINATOR_LOAD_IN_PROGRESS, lambda log: log.committed("raw", 0), 7),
        (KafkaError.LEADER_NOT_AVAILABLE, lambda log: log.partitions("raw"), [0, 1]),
        (KafkaError.NOT_LEADER_FOR_PARTITION, lambda log: log.extent("raw", 0), (2, 9)),
        (KafkaError.OFFSET_NOT_AVAILABLE, lambda log: log.offset_at("raw", 0, 5), 4),
    ],
)
def test_an_unsettled_broker_is_asked_again(monkeypatch, code, ask, answer):
    assert ask(reader(monkeypatch, code, code)) == answer


def test_a_refusal_is_not_asked_again(monkeypatch):
    with pytest.raises(bus.BusError, match="ACLs"):
        reader(monkeypatch, KafkaError.GROUP_AUTHORIZATION_FAILED).committed("raw", 0)


def test_a_broker_that_never_settles_is_reported(monkeypatch):
    monkeypatch.setattr(bus, "TIMEOUT", -1)
    with pytest.raises(bus.BusError, match="Not coordinator"):
        reader(monkeypatch, KafkaError.NOT_COORDINATOR).committed("raw", 0)

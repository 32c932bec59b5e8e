"""A real broker is unsettled for moments that a test can't choose, so a fake client gives those answers."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from poolstream.core.config import Kafka
from poolstream.core.kafka import clients
from tests.services.site import Site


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
    monkeypatch.setattr(clients, "Consumer", lambda _: client)
    return clients.LogReader(Kafka(brokers=["127.0.0.1:1"]), "stream")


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
    with pytest.raises(clients.KafkaUnavailable, match="ACLs"):
        reader(monkeypatch, KafkaError.GROUP_AUTHORIZATION_FAILED).committed("raw", 0)


def test_a_broker_that_never_settles_is_reported(monkeypatch):
    monkeypatch.setattr(clients, "TIMEOUT", -1)
    with pytest.raises(clients.KafkaUnavailable, match="Not coordinator"):
        reader(monkeypatch, KafkaError.NOT_COORDINATOR).committed("raw", 0)


WITHOUT_FILES = """
import resource, sys
from poolstream.core.kafka import clients
from poolstream.core.config import Kafka
from poolstream.core.config import Sasl
from poolstream.core.config_values import Secret, Tls
from poolstream.core.kafka.records import Record

address, topic, certificate = sys.argv[1:]
plain = Kafka(brokers=[address])
with_tls = Kafka(brokers=[address], tls=Tls(ca_file=certificate))
with_password = Kafka(brokers=[address], plaintext=True, sasl=Sasl(username="u", password=Secret(file=certificate)))
record = Record(b"key", [], b"value")
limits = resource.getrlimit(resource.RLIMIT_NOFILE)


def report(action, *arguments):
    try:
        action(*arguments)
    except clients.KafkaUnavailable as error:
        print(error)


clients.TIMEOUT = 1
secured = clients.Publisher(with_tls)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
report(secured.publish, topic, record)
report(secured.publish, topic, record)  # after an error it needs a new client, which can't read the certificate
report(clients.Publisher, with_tls)
report(clients.Publisher, with_password)
starved = clients.Publisher(plain)
report(starved.publish, topic, record)
clients.TIMEOUT = 60
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
starved.publish(topic, record)
"""


def test_a_publisher_that_can_open_no_file_says_so_and_works_again_later(tmp_path, unique, kafka):
    topic = Site(tmp_path, unique, kafka).topics.metrics
    argv = [sys.executable, "-c", WITHOUT_FILES, kafka.address, topic, kafka.certificates.ca]
    result = subprocess.run(argv, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    _, no_client, *others = result.stdout.splitlines()
    assert "Failed to create producer" in no_client
    assert len(others) == 3 and all("Too many open files" in line for line in others), result.stdout
    assert len(kafka.read(topic)) == 1

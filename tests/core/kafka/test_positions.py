"""What retention takes from a role that is away for so long that Kafka forgets its group."""

import time
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import Mock, call

import pytest
from confluent_kafka import TopicPartition

from poolstream.core.config.loading import load_config
from poolstream.core.kafka import positions
from poolstream.core.kafka.records import Delivery, Record
from poolstream.core.kafka.worker import Worker
from tests.services.site import Site

RECORD = Record(b"key", [], b"value")


@pytest.fixture
def site(tmp_path, unique, kafka):
    """Its OTLP sink has read three of ten messages, and is away."""
    site = Site(tmp_path, unique, kafka, kafka_settings={"partitions": 1}, monitoring={"interval": 3600})
    for _ in range(10):
        site.send(RECORD, "metrics")
    with closing(kafka.consumer(f"{unique}.sink-otlp")) as consumer:
        consumer.committed([TopicPartition(site.topics.metrics, 0)], timeout=60)  # finds the coordinator
        consumer.commit(offsets=[TopicPartition(site.topics.metrics, 0, 3)], asynchronous=False)
    return site


def drops_on_return(site, first):
    """Let the group expire and retention delete up to `first`. Return what the sink then counts."""
    site.kafka.expire_group(f"{site.prefix}.sink-otlp")
    site.kafka.delete_before(site.topics.metrics, first)
    worker = Worker(load_config(str(site.config)), "sink-otlp", "w")
    worker.telemetry.dropped = Mock()
    handler = SimpleNamespace(handle=Mock(), drop_partition_state=Mock())
    for offset in (first, first + 1):
        worker._deliver(handler, Delivery(RECORD, site.topics.metrics, 0, offset, time.time()))
    assert handler.handle.call_count == 2
    return worker.telemetry.dropped.call_args_list


@pytest.mark.parametrize(("first", "drops"), [(7, [call("message", "retention", 4)]), (3, [])])
def test_the_other_workers_keep_its_position_so_the_count_is_exact(site, first, drops):
    positions.keep_for_absent_roles(site.topics.kafka)
    assert drops_on_return(site, first) == drops
    positions.keep_for_absent_roles(site.topics.kafka)
    assert positions.kept_position(site.topics.kafka, "sink-otlp", site.topics.metrics, 0) == 3
    assert site.kafka.groups(site.prefix) == {f"{site.prefix}.sink-otlp.kept"}


def test_with_no_position_kept_it_tells_the_most_that_it_may_have_missed(site, caplog):
    assert drops_on_return(site, 7) == [call("message", "unknown_position", 7)]
    assert "first 7 messages are deleted" in caplog.text and "offsets.retention.minutes" in caplog.text

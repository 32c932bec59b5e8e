"""When a topic gets more partitions, a source's key moves. Its results must be those of one unbroken log."""

import itertools
import time

import pytest
from confluent_kafka import murmur2

from poolstream.core import raw
from poolstream.core.config.loading import load_config
from poolstream.core.kafka.clients import Publisher
from poolstream.core.kafka.records import Delivery
from poolstream.core.kafka.worker import Worker
from poolstream.streams.agent import StreamAgent
from tests.helpers import job, parse_points, points_of, rules, schedd, snapshot, values
from tests.services.site import Site, record_of

DEFINITIONS = """
[ Name = "Jobs"; Derivative = true; TargetType = "Scheduler" ]
[ Name = strcat("Sum", Team); Value = Jobs; Aggregate = "SUM"; TargetType = "Scheduler" ]
[ Name = "Finished"; Value = 1; Aggregate = "SUM"; Window = 600; TargetType = "JobHistory" ]
"""
START = int(time.time()) - 7200


def moves(pool):
    """Both of its sources are in partition 0 of 1, in 1 of 2, and in 0 of 3."""
    keys = [f"{pool}/{source}".encode() for source in ("collector", "history")]
    return all((murmur2(key, 2), murmur2(key, 3)) == (1, 0) for key in keys)


POOL = next(filter(moves, (f"pool{n}" for n in itertools.count())))


def minute(n):
    """The messages of both sources."""
    now = START + 60 * n
    collector = snapshot(now, [schedd(Jobs=n * n, Team="ab"[n % 2]), schedd("ap2", Jobs=n, Team="c")], pool=POOL)
    history = snapshot(now, [job(n, CompletionDate=now - 5)], pool=POOL, source="history")
    return collector + history


def minutes(first, end):
    return [part for n in range(first, end) for part in minute(n)]


@pytest.fixture
def site(tmp_path, unique, kafka):
    with Site(tmp_path, unique, kafka, DEFINITIONS, {"partitions": 1}, monitoring={"interval": 3600}) as running:
        yield running


class ByHand:
    """A worker that is handed its messages, since a group gives partitions to workers in an order of its own."""

    def __init__(self, site):
        self._site = site
        self._worker = Worker(load_config(str(site.config)), "stream", "w")
        ruleset = rules(DEFINITIONS)
        self._agent = StreamAgent(self._worker, lambda: ruleset)

    def handle(self, partition, start=0, end=None):
        messages = self._site.kafka.read(f"{self._site.prefix}.raw")
        for message in [message for message in messages if message.partition() == partition][start:end]:
            appended = message.timestamp()[1] / 1000
            self._agent.handle(Delivery(record_of(message), message.topic(), partition, message.offset(), appended))


def test_a_running_worker_follows_a_source_that_moves_in_the_middle_of_a_snapshot(site, kafka):
    log = minutes(0, 8)
    cut = len(minutes(0, 4)) + 1
    site.publish_to(0, log[:cut])
    worker = site.start("stream")
    site.drain("stream")
    assert "has 2 partitions" in worker.output()
    kafka.add_partitions(f"{site.prefix}.raw", 2)
    site.publish_to(1, log[cut:])
    site.wait_for(lambda: "has 3 partitions" in worker.output(), "the worker to take the further one")
    site.drain("stream")
    assert values(site.points()) == values(points_of(DEFINITIONS, log))
    assert [line for line in worker.output().splitlines() if "stream has" not in line] == []


def test_the_new_partition_may_be_read_first_and_a_successor_may_take_it_over(site, kafka):
    kafka.add_partitions(f"{site.prefix}.raw", 2)
    site.publish_to(0, minutes(0, 4))
    site.publish_to(1, minutes(4, 8))
    crash = len(minutes(4, 6)) + 1
    first = ByHand(site)
    first.handle(1, end=crash)
    first.handle(0)
    ByHand(site).handle(1, start=crash)
    expected = points_of(DEFINITIONS, minutes(0, 8))
    assert values(site.points()) == values(expected)
    assert max(point["value"] for point in expected if point["name"] == "Finished") == 8


def test_a_source_may_come_back_to_a_partition_that_it_has_left(site, kafka):
    kafka.add_partitions(f"{site.prefix}.raw", 3)
    site.publish_to(0, minutes(0, 38))  # longer than a rebuild looks back
    site.publish_to(1, minutes(38, 39))
    site.publish_to(0, minutes(39, 42))
    ByHand(site).handle(0, start=len(minutes(0, 37)))
    ByHand(site).handle(0, start=len(minutes(0, 40)))
    ByHand(site).handle(1)
    expected = [point for point in points_of(DEFINITIONS, minutes(0, 42)) if point["time"] >= START + 60 * 37]
    assert values(site.points()) == values(expected)


def test_a_source_stays_in_its_partition_while_its_producer_runs(site, kafka):
    topic = f"{site.prefix}.raw"
    collector, *_, history = map(raw.encode, minute(0))
    Publisher(site.topics.kafka).publish(topic, collector)
    kafka.add_partitions(topic, 2)
    later = Publisher(site.topics.kafka)
    later.publish(topic, collector)
    later.publish(topic, history)
    places = sorted((message.key(), message.partition()) for message in kafka.read(topic))
    assert places == [(collector.key, 0), (collector.key, 0), (history.key, 1)]


def test_a_replay_follows_a_source_to_a_lower_partition(tmp_path, unique, kafka):
    site = Site(tmp_path, unique, kafka, DEFINITIONS, {"partitions": 2}, sinks={"file": {}})
    site.publish_to(1, minutes(0, 4))
    site.publish_to(0, minutes(4, 8))
    live = points_of(DEFINITIONS, minutes(0, 8))
    for first in (0, 5):
        replayed = parse_points(site.cli("replay", "--from", START + 60 * first).stdout)
        assert values(replayed) == values(point for point in live if point["time"] >= START + 60 * first)

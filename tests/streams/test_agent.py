"""The stream worker on real Kafka."""

import json
import signal
import time
from collections import Counter

import pytest

from poolstream.core import raw
from poolstream.core.config.loading import load_config
from poolstream.core.kafka import records
from poolstream.core.kafka.records import Delivery, Record
from poolstream.core.kafka.worker import Worker
from poolstream.streams.agent import StreamAgent
from tests.helpers import points_of, rules, schedd, snapshot, values
from tests.services.process import free_port, listens, web
from tests.services.site import Site, record_of

JOBS = """
[ Name = "Jobs"; Derivative = true; TargetType = "Scheduler" ]
[ Name = strcat("Sum", Team); Value = Jobs; Aggregate = "SUM"; TargetType = "Scheduler" ]
"""
NOW = int(time.time())


def minutes(count, first=0, **how):
    """Snapshots that end about now, with a rate that never repeats and a group that vanishes each time."""
    return [
        snapshot(NOW - 3600 + 60 * n, [schedd(Jobs=n * n, Team="ab"[n % 2]), schedd("ap2", Jobs=n, Team="c")], **how)
        for n in range(first, first + count)
    ]


@pytest.fixture
def site(tmp_path, unique, kafka):
    with Site(tmp_path, unique, kafka, JOBS, kafka_settings={"partitions": 1}, monitoring={"interval": 1}) as running:
        yield running


def own_values(site, name):
    return {tuple(p["labels"].values()): p["value"] for p in site.points(own=True) if p["name"] == f"poolstream.{name}"}


def test_a_successor_goes_on_in_the_middle_of_a_snapshot_with_the_same_results(site):
    log = [part for parts in minutes(45) for part in parts]
    site.publish(log[:-5])
    first = site.start("stream")
    site.drain("stream")
    first.kill()
    site.publish(log[-5:])
    site.start("stream")
    site.drain("stream")
    assert site.points() == points_of(JOBS, log)


def test_two_producers_count_once(site):
    ours, theirs = minutes(3), minutes(3, name="b")
    site.publish([part for pair in zip(ours, theirs) for parts in zip(*pair) for part in parts])
    site.start("stream")
    site.drain("stream")
    assert site.points() == points_of(JOBS, *ours)
    site.wait_for(lambda: own_values(site, "drops") == {("second_snapshot", "stream", "message"): 9}, "the count")


def test_bad_messages_go_to_dead_whole_and_stop_nothing(site):
    good = raw.encode(minutes(1, pool="south")[0][0])
    bad = {
        "malformed": Record(b"", [], b""),
        "unknown_version": Record(good.key, [*good.headers, ("version", b"2")], good.value),
        "oversized": Record(good.key, good.headers, records.compress(bytes(records.MAX_DECOMPRESSED_BYTES + 1))),
        "future": raw.encode(snapshot(NOW + 7200, [schedd(Jobs=1)])[0]),
    }
    site.publish(*minutes(1))
    for reason, record in bad.items():
        for _ in range(1 if reason == "oversized" else 15):
            site.send(record)
    site.publish(*minutes(2, first=1))
    site.start("stream")
    site.drain("stream")
    assert site.points() == points_of(JOBS, *minutes(3))
    assert {letter.reason: letter.record for letter in site.letters()} == bad

    listed = [json.loads(line) for line in site.cli_here("dead list", "--format=jsonl").stdout.splitlines()]
    assert Counter(letter["reason"] for letter in listed) == dict.fromkeys(bad, 15) | {"oversized": 1}
    future = next(letter["id"] for letter in listed if letter["reason"] == "future")
    shown = site.cli_here("dead show", future).stdout
    assert "check the producer's clock" in shown and '"Name":"ap1"' in shown and "header pool: north" in shown
    assert site.cli_here("dead retry", future, status=1).stdout.startswith(f"{future}: still future")
    assert len(site.cli_here("dead list", "--reason=future").stdout.splitlines()) == 1 + 15
    assert "no dead letter 999" in site.cli_here("dead show", "999", status=2).stderr


def test_a_letter_from_the_wrong_topic_is_retried_once_the_config_is_mended(site):
    site.publish(*minutes(1))
    strict = site.variant("strict", pools={"north": {"own_topic": True}})
    site.cli_here("topics create", config=strict)
    worker = site.start("stream", config=strict)
    site.drain("stream")
    assert worker.stop() == 0
    assert site.points() == [] and {letter.reason for letter in site.letters()} == {"wrong_topic"}
    assert site.cli_here("dead retry", config=strict, status=1).stdout.count("still wrong_topic") == 3
    assert site.cli_here("dead retry").stdout.count("recomputed,") == 3
    assert site.points() == points_of(JOBS, *minutes(1))
    assert site.cli_here("dead list").stdout == ""


def test_definitions_reload_only_if_all_are_valid_and_a_new_rate_needs_no_warm_up(site):
    added = '[ Name = "New"; Value = Jobs; Derivative = true; Aggregate = "SUM"; TargetType = "Scheduler" ]'
    site.publish(*minutes(3))
    worker = site.start("stream")
    site.drain("stream")
    for text, said, minute in ((added + "[ Name = ]", "not reloaded", 3), (added, "3 definitions are in force", 4)):
        site.metrics.write_text(JOBS + text)
        worker.child.send_signal(signal.SIGHUP)
        site.wait_for(lambda said=said: said in worker.output(), said)
        site.publish(*minutes(1, first=minute))
        site.drain("stream")
    last = NOW - 3600 + 60 * 4
    expected = [
        point for point in points_of(JOBS + added, *minutes(5)) if point["name"] != "New" or point["time"] == last
    ]
    assert values(site.points()) == values(expected)
    assert "site.metrics:4:" in worker.output()


def test_it_reports_on_itself_and_on_the_producer(site):
    figures = {"poll_seconds": 1.5, "spool_bytes": 70, "spool_dropped": 2, "polls_missed": 0}
    site.publish(*minutes(1, figures=figures), snapshot(NOW, [], pool="south", error="down"))
    port = free_port()
    site.start("stream", "--health", port, "--name", "w1")
    site.wait_for(lambda: listens(port) and web.get(f"http://127.0.0.1:{port}/health").is_success, "health")
    caught_up = {("stream", f"{site.prefix}.{topic}"): 0 for topic in ("raw", "workflows")}
    site.wait_for(lambda: own_values(site, "consumer.lag") == caught_up, "the lag")
    found = {
        (p["pool"], p["name"].removeprefix("poolstream."), p["machine"]): p["value"] for p in site.points(own=True)
    }
    assert 3600 <= found["north", "source.age", "w1"] <= time.time() - NOW + 3601
    assert [found["north", name, "w1"] for name in ("poll.duration", "spool.size", "spool.dropped")] == [1.5, 70, 2]
    assert (found["north", "source.up", "north"], found["south", "source.up", "south"]) == (1, 0)
    assert found["", "messages.processed", "w1"] == 4


def test_messages_lost_to_retention_are_counted(site, kafka):
    site.publish(*minutes(1))
    worker = site.start("stream")
    site.drain("stream")
    worker.stop()
    site.publish(*minutes(3, first=1))
    kafka.delete_before(f"{site.prefix}.raw", 7)
    site.start("stream")
    site.wait_for(lambda: own_values(site, "drops").get(("retention", "stream", "message")) == 4, "the count")
    site.drain("stream")
    assert {point["time"] for point in site.points() if point["name"] == "Sumc"} == {NOW - 3600, NOW - 3600 + 180}


def test_offsets_that_faust_skips_are_filled_in(site, kafka):
    """Faust does this too seldom to wait for, so the worker is handed the first and the last message by hand."""
    site.publish(*minutes(40))
    worker, ruleset = Worker(load_config(str(site.config)), "stream", "w"), rules(JOBS)
    agent, messages = StreamAgent(worker, lambda: ruleset), kafka.read(f"{site.prefix}.raw")
    for message in (messages[0], messages[-1]):
        worker._deliver(agent, Delivery(record_of(message), message.topic(), 0, message.offset(), time.time()))
    worker.telemetry.close()
    assert site.points() == points_of(JOBS, *minutes(40))


def test_missing_topics_are_explained(site):
    config = site.variant("other", kafka={"topic_prefix": f"{site.prefix}x"})
    assert "`poolstream topics create` makes it" in site.cli("stream", config=config, status=1).stderr


def test_topics_get_their_settings_and_keep_them_unless_asked(site):
    longer = site.variant("longer", kafka={"retention": {"raw": "forever"}})
    lines = [
        site.cli_here("topics create", *options, config=longer).stdout.splitlines()
        for options in ([], ["--update"], [])
    ]
    assert [found[0].removeprefix(f"{site.prefix}.raw: ") for found in lines] == [
        "exists; --update would change retention.ms from 1209600000 to -1",
        "changed retention.ms from 1209600000 to -1",
        "exists",
    ]

"""`poolstream status`, on a real broker and a real OpenSearch."""

import json
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ResourceType

from poolstream.cli.status import Limits, show
from poolstream.core import dead, raw
from poolstream.core.records import Delivery, Record
from tests.helpers import cli, schedd, snapshot, write
from tests.services.process import wait_for
from tests.services.site import Site, write_config
from tests.test_security import allow


@pytest.fixture
def status(capsys):
    def run(config, pools=(), max_age=None, max_lag=300, since=3600):
        code = show(str(config), pools, Limits(max_age, max_lag, since), as_json=True)
        report = json.loads(capsys.readouterr().out)
        assert (code == 0) == report["ok"] == (not report["problems"])
        return report

    return run


def states(report):
    return {f"{row['pool']}/{row['source']}": row["state"] for row in report["sources"]}


def failure(moment, pool):
    return raw.snapshot(pool, "collector", f"f{moment}", moment, [], raw.Summary("nothing listens"))


def test_each_state_of_a_source(tmp_path, unique, kafka, status):
    now, ads = int(time.time()), [schedd(), schedd("ap2")]
    pools = {name: {"collectors": ["cm"]} for name in "fresh old failing down cut some gone".split()}
    site = Site(tmp_path, unique, kafka, pools=pools | {"named": {}, "saved": {"files": ["dumps"]}})
    site.publish(
        snapshot(now - 30, ads, pool="fresh"),
        failure(now - 30, "fresh"),  # a second producer's
        *(snapshot(now - 200, ads, pool=pool) for pool in ("old", "cut")),
        snapshot(now - 10, ads, pool="cut")[1:],
        snapshot(now - 70, ads, pool="failing"),
        *(failure(now - 10, pool) for pool in ("failing", "down")),
        snapshot(now - 10, ads, pool="some", answered=("ap1",), unanswered=("ap2",)),
        snapshot(now - 10**6, ads, pool="saved"),
        *(snapshot(now - age, ads, pool="slow") for age in (1000, 400)),
    )
    for kind in (ResourceType.TOPIC, ResourceType.GROUP):
        allow(kafka, "client", kind, f"{unique}.", "READ")
    tls = {"ca_file": kafka.certificates.ca, "cert_file": kafka.certificates.client}
    report = status(site.variant("reader", kafka={"brokers": [kafka.mutual_address], "tls": tls}))
    assert states(report) == {
        "cut/collector": "stale",
        "down/collector": "stale",
        "failing/collector": "failing",
        "fresh/collector": "ok",
        "gone/collector": "silent",
        "named/*": "silent",
        "old/collector": "stale",
        "saved/collector": "ok",
        "slow/collector": "ok",
        "some/collector": "partial",
    }
    rows = {row["pool"]: row for row in report["sources"]}
    assert (rows["cut"]["last_complete"], rows["down"]["age_seconds"]) == (now - 200, None)
    assert rows["fresh"]["age_seconds"] == pytest.approx(report["time"] - (now - 30), abs=1)
    assert "nothing listens" in rows["down"]["detail"] and rows["slow"]["interval_seconds"] == 600
    assert len(report["problems"]) == 6 and report["problems"][-1] == "stream is stopped"
    assert states(status(site.config, ("old",), max_age=999)) == {"old/collector": "ok"}


def test_lag_loss_and_dead_letters(tmp_path, unique, kafka, status):
    site = Site(tmp_path, unique, kafka, kafka_settings={"partitions": 1})
    began, topic = time.time(), f"{unique}.raw"
    site.publish(*(snapshot(int(began) - age, [schedd()]) for age in (60, 0)))
    published = time.time()
    worker = kafka.consumer(f"{unique}.stream")  # one that is in its group and gets nowhere
    worker.subscribe([topic])
    wait_for(lambda: worker.poll(0.2) or worker.assignment(), "the group")

    def stream(committed, **limits):
        worker.commit(offsets=[TopicPartition(topic, 0, committed)], asynchronous=False)
        [stage] = status(site.config, **limits)["stages"]
        assert stage["lag_seconds"] <= time.time() - began + 1
        return stage["state"], stage["workers"], stage["lag_messages"], stage["lost_messages"]

    time.sleep(max(0, published + 2 - time.time()))
    assert stream(1, max_lag=1) == ("behind", 1, 3, 0)
    kafka.delete_before(topic, 2)
    assert stream(1) == ("losing", 1, 2, 1)
    assert stream(4, max_lag=1) == ("ok", 1, 0, 0)
    assert site.cli("status").stdout.startswith("OK\n")

    site.send(dead.encode(Delivery(Record(b"k", [("a", b"b")], b"?"), topic, 0, 9, 0), "stream", "future", "x"), "dead")
    assert site.cli("status", status=1).stdout.startswith("PROBLEM: 1 dead letter in the last 60 min\n")
    shown = json.loads(site.cli("dead show", 0, "--format=json").stdout)
    assert (shown["reason"], shown["headers"], shown["content"]) == ("future", [["a", "b"]], None)
    worker.close()


def test_with_no_broker_it_reads_what_opensearch_holds(tmp_path, unique, opensearch, status):
    now, store = int(time.time()), {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}}
    ages = {"north": 30, "south": 2000}
    for pool, age in ages.items():
        write(tmp_path / pool, json.dumps(schedd(LastHeardFrom=now - age)))
    cli("run", write_config(tmp_path / "run.toml", {"pools": {p: {"files": [p]} for p in ages}, "sinks": store}))
    opensearch.call("POST", f"{unique}-*/_refresh")
    pools = {pool: {"collectors": ["cm"]} for pool in (*ages, "east")}
    report = status(write_config(tmp_path / "site.toml", {"pools": pools, "sinks": store}))
    assert states(report) == {"east/collector": "silent", "north/collector": "ok", "south/collector": "stale"}
    assert [row["last_complete"] for row in report["sources"]] == [None, now - 30, now - 2000]

    coverage = {"query": {"term": {"name": "poolstream.source.coverage"}}, "script": "ctx._source.value = 499.0 / 500"}
    assert opensearch.call("POST", f"{unique}-metrics-*/_update_by_query?refresh=true", coverage)["updated"] == 2
    assert "0.2% of those asked" in status(tmp_path / "site.toml")["sources"][1]["detail"]

"""`poolstream status`, on a real broker and a real OpenSearch."""

import json
import os
import signal
import threading
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ResourceType

from poolstream.cli.checks.status.report import StatusLimits, show
from poolstream.cli.running import wiring
from poolstream.core import raw
from poolstream.core.backoff import Backoff
from poolstream.core.config import Pool
from poolstream.core.kafka import dead
from poolstream.core.kafka.records import Delivery, Record
from poolstream.producers.htcondor.projection import collector_queries
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.streams.engine import Engine
from tests.end_to_end.test_security import allow
from tests.helpers import batches_of, cli, cli_here, job, loaded, schedd, slot, snapshot, write
from tests.services.process import wait_for
from tests.services.site import Site, write_config
from tests.sinks.archive import Shelf
from tests.views import access_point, submitter


@pytest.fixture
def status(capsys):
    def run(config, pools=(), max_age=None, max_lag=300, since=3600):
        code = show(str(config), pools, StatusLimits(max_age, max_lag, since), as_json=True)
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


@pytest.fixture(params=["kafka", "opensearch", "archive"])
def deployed(request, tmp_path, unique, kafka, opensearch):
    """Return a config whose store holds some polls: Kafka as `produce` leaves it, or a sink as `run` does."""

    def deploy(pools, snapshots, metrics=None):
        paths = [write(tmp_path / "own.metrics", metrics)] if metrics else []
        tables = {"pools": pools, "definitions": {"paths": paths}, "producer": {"state_folder": tmp_path / "state"}}
        if request.param == "kafka":
            site = Site(tmp_path, unique, kafka, kafka_settings={"partitions": 1}, **tables)
            site.publish(*snapshots)
            return site.config
        batches = batches_of(Engine(loaded(paths)), [part for parts in snapshots for part in parts])
        if request.param == "archive":
            shelf = Shelf(tmp_path, **tables)
            shelf.store(*snapshots, *batches)
            return shelf.config
        store = {"endpoint": opensearch.url, "index_prefix": unique}
        sink = OpenSearchSink(OpenSearch(**store))
        for batch in batches:
            assert sink.send(sink.wanted(batch), Backoff("OpenSearch", threading.Event(), patience=60)) == []
        opensearch.call("POST", f"{unique}-*/_refresh")
        return write_config(tmp_path / "site.toml", tables | {"sinks": {"opensearch": store}})

    return deploy


def of_sources(report):
    """The problems, but for the stream worker that these tests don't start."""
    return [problem for problem in report["problems"] if problem != "stream is stopped"]


def asking(moment, pool, answered, unanswered, source="queue"):
    error = None if answered else "nobody answered"
    return snapshot(moment, [], pool=pool, source=source, error=error, answered=answered, unanswered=unanswered)


def test_it_names_each_schedd_and_catalog_that_is_down(deployed, status):
    now = int(time.time())
    pools = {name: {"collectors": ["cm"], "schedds": {"history": False}} for name in ("busy", "busy-hung", "picky")}
    pools["picky"]["schedds"]["exclude"] = ["old*"]
    pools["bare"] = {"collectors": ["cm"]}
    here = [access_point("well", now - 300), access_point("mute", now - 900)]
    left = [access_point(name, now - 60) for name in ("off", "guest")]
    left += [submitter("alice", "off", now - 60), submitter("bob", "guest", now - 60, tag="cm")]
    polls = [
        asking(now - 300, "hung", ("ap1", "ap2"), ()),
        asking(now, "hung", ("ap1",), ("ap2",)),
        asking(now - 300, "alone", ("ap1",), (), "history"),
        asking(now, "alone", (), ("ap1",), "history"),
        asking(now - 300, "back", ("ap1",), ("ap2",)),
        asking(now, "back", (), ("ap1", "ap2")),  # a second producer's
        snapshot(now, [], "b", "back", source="queue", answered=("ap1", "ap2")),
        asking(now, "managers", ("http://a",), ("http://b/?x=1",), "catalog"),
        snapshot(now - 60, here + left, pool="bare"),
        snapshot(now, here, pool="bare"),
        snapshot(now - 60, [access_point("old", now - 60)], pool="picky"),
        snapshot(now, [], pool="picky"),
        asking(now, "picky", ("ap1",), ()),
    ]
    for pool, rested in (("busy", 3), ("busy-hung", 4)):
        polls.append(snapshot(now, [access_point("ap1", now, busy=0.99)], pool=pool))
        polls.append(asking(now - 10 - 300 * rested, pool, ("ap1",), ()))
        polls.append(asking(now - 10, pool, (), ("ap1",)))

    report = status(deployed(pools, polls))

    assert of_sources(report) == [
        "alone/history: no answer from the schedd ap1",
        "bare/collector: the schedd mute has not reported for 15 min, the schedd off has left the collector",
        "busy-hung/queue is stale",
        "busy-hung/queue: no answer from the schedd ap1",
        "hung/queue: no answer from the schedd ap2",
        "managers/catalog: no answer from the catalog http://b/?x=1",
    ]
    rows = {f"{row['pool']}/{row['source']}": row for row in report["sources"]}
    assert rows["bare/collector"]["down"] == ["mute", "off"]
    assert (rows["hung/queue"]["state"], rows["hung/queue"]["detail"]) == ("partial", "no answer from ap2")
    assert rows["busy/queue"]["detail"] == "asked less often while saturated: ap1"


def test_a_source_is_given_time_to_start_but_not_for_ever(tmp_path, deployed, status):
    now = int(time.time())
    pools = {name: {"collectors": ["cm"], "schedds": {"history": False}} for name in ("new", "overdue", "old")}
    pools |= {name: {"collectors": ["cm"]} for name in ("launched", "launched-long-ago", "never")}
    ages = {"new": [5], "overdue": [1200, 5], "old": [3580, 5]}
    config = deployed(pools, [snapshot(now - age, [], pool=pool) for pool in ages for age in ages[pool]])
    for pool in ("launched", "launched-long-ago"):
        wiring.lock_pool(tmp_path / "state", pool)
    os.utime(tmp_path / "state/launched-long-ago.lock", (now - 200, now - 200))
    assert states(status(config))["launched-long-ago/collector"] == "starting"  # the config is new
    os.utime(config, (now - 200, now - 200))

    report = status(config)

    assert states(report)["new/queue"] == states(report)["launched/collector"] == "starting"
    silent = ["launched-long-ago/collector", "never/collector", "old/queue", "overdue/queue"]
    assert of_sources(report) == [f"{source} is silent" for source in silent]
    # A pool that has delivered for as long as we look back is not new, however long a source may take.
    assert of_sources(status(config, ("old",), max_age=3600)) == ["old/queue is silent"]


def test_a_long_first_poll_is_starting_unless_it_begins_again_and_again(tmp_path, unique, kafka, status):
    now = int(time.time())
    site = Site(tmp_path, unique, kafka, kafka_settings={"partitions": 1})
    for pool, age in (("long", 3000), ("crashing", 600), ("crashing", 300)):
        site.publish(snapshot(now - age, [job(1)], pool=pool, source="history")[:-1])
    assert states(status(site.config)) == {"long/history": "starting", "crashing/history": "silent"}


def test_it_flags_blind_definitions(deployed, status):
    now = int(time.time())
    metrics = """\
        [ Name = "Cores"; Value = Cpus; TargetType = "Machine" ]
        [ Name = "Heat"; Value = Temperature; TargetType = "Machine" ]
    """
    polls = [
        snapshot(now, [slot(Cpus=1)], projection=["Cpus"]),
        snapshot(now - 60, [slot(Cpus=1)], pool="mended", projection=["Cpus"]),
        snapshot(now, [slot(Cpus=1)], pool="mended", projection=["Cpus", "Temperature"]),
    ]
    config = deployed({}, polls, metrics)
    report = status(config)
    assert states(report) == {"mended/collector": "ok", "north/collector": "blind"}
    assert of_sources(report) == ["north/collector has blind definitions"]

    named = 'own.metrics:2: "Heat", which needs temperature' if report["stages"] else "1 definition, which the log"
    for command in (["status"], ["doctor", "--no-sources"]):
        printed = cli_here(*command, config, status=None).stdout
        assert named in printed and "send it SIGHUP" in printed and "Cores" not in printed


def test_a_definition_of_first_slots_is_not_blind_for_what_the_other_slots_lack(tmp_path, unique, kafka, status):
    metrics = '[ Name = "Temperature"; TargetType = "Machine_slot1" ]'
    site = Site(tmp_path, unique, kafka, metrics, kafka_settings={"partitions": 1})
    first, others = (
        q.projection for q in collector_queries(loaded([site.metrics]), Pool(), False) if q.table == "Startd"
    )
    chunks = [*raw.chunks("Machine", first, [slot(SlotID=1)]), *raw.chunks("Machine", others, [slot("slot2@ep1")])]
    site.publish(raw.snapshot("north", "collector", "a", int(time.time()), chunks, raw.Summary()))
    assert "Temperature" not in others and states(status(site.config)) == {"north/collector": "ok"}

    site.metrics.unlink()
    done = cli_here("status", site.config, status=1)
    assert "north/collector" in done.stdout and "can't tell whether definitions are blind" in done.stderr


def test_a_real_schedd_that_hangs_and_then_leaves_the_collector(tmp_path, unique, kafka, condor, status):
    with condor.scratch_collector() as collector, collector.schedd("ap1") as daemon:
        bare = {"collectors": [collector.address], "interval": 1, "timeout": 30}
        pools = {"bare": bare, "north": bare | {"schedds": {"history": False, "interval": 1, "timeout": 2}}}
        site = Site(tmp_path, unique, kafka, kafka_settings={"partitions": 1}, pools=pools)

        def problems():
            report = status(site.config, max_age=3600)
            return "; ".join(of_sources(report))

        with site:
            site.start("produce")
            site.wait_for(lambda: set(states(status(site.config)).values()) == {"ok"}, "the first polls")
            daemon.child.send_signal(signal.SIGSTOP)
            site.wait_for(lambda: f"north/queue: no answer from the schedd {daemon.name}" in problems(), "the hang")
            daemon.child.send_signal(signal.SIGCONT)
            daemon.child.send_signal(signal.SIGTERM)
            gone = f"bare/collector: the schedd {daemon.name} has left the collector"
            site.wait_for(lambda: gone in problems(), "the schedd to leave")

"""`poolstream doctor`, on the real services."""

import gzip
import json
import re
import socket
import time

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from poolstream.cli.checks.doctor.examination import examine
from tests.end_to_end.test_security import allow
from tests.helpers import DATA, RECORDINGS, cli, schedd, snapshot, write
from tests.services.gate import HttpGate
from tests.services.process import free_port, wait_for
from tests.services.site import Site, write_config


@pytest.fixture
def doctor(capsys):
    def run(config, status, polling=True, timeout=100):
        found = examine(str(config), (), polling, timeout, as_json=True)
        report = json.loads(capsys.readouterr().out)
        assert found == status and report["ok"] == (status == 0), report
        return report

    return run


def at(report, level):
    """Each subject's messages and fixes at a level."""
    found = {}
    for check in report["checks"]:
        if check["level"] == level:
            found[check["subject"]] = f"{found.get(check['subject'], '')}{check['message']} | {check['fix']}\n"
    return found


def test_it_tries_everything_and_changes_nothing(tmp_path, unique, doctor, condor, kafka, opensearch, otel_collector):
    history = tmp_path / "history"
    ads = gzip.decompress((DATA / "schedd/history.long.gz").read_bytes()).decode().strip().split("\n\n")
    history.write_text("".join(f"{ad}\n*** Offset = 0\n" for ad in ads))
    pool = {"collectors": [condor.address], "schedds": {}, "history_files": {"ap9": history}}
    pool["workflows"] = {"folders": [DATA / "invented-grid"]}
    sinks = {"opensearch": {"endpoint": opensearch.url, "index_prefix": unique}, "file": {"path": "points"}}
    sinks["otlp"] = {"endpoint": otel_collector.endpoints["grpc"], "protocol": "grpc"}
    site = Site(tmp_path, unique, kafka, pools={"north": pool}, sinks=sinks)
    before = sorted(tmp_path.rglob("*"))

    report = doctor(site.config, 0)

    passed = at(report, "ok")
    sources = ["north/collector", "north/queue", "north/history", "north/history@ap9"]
    others = "north/workflows definitions state kafka kafka/topics kafka/rights sinks/opensearch sinks/otlp sinks/file"
    assert set(passed) == {*sources, *others.split()}
    assert f"{len(ads)} finished jobs" in passed["north/history@ap9"] and "1 run" in passed["north/workflows"]
    assert list(at(report, "warning")) == ["sinks/opensearch"]  # this one has no ISM plugin
    assert (report["estimate"]["sources"], report["estimate"]["left_out"]) == (sources, ["north/workflows"])
    assert sorted(tmp_path.rglob("*")) == before
    assert site.raw_parts() == site.raw_parts("workflows") == site.batches() == []
    assert kafka.groups(unique) == set() and opensearch.call("GET", f"{unique}*") == {}


def test_it_names_each_fault_and_its_fix(tmp_path, unique, doctor, condor, kafka):
    closed = f"127.0.0.1:{free_port()}"
    write(tmp_path / "state/checkpoints/south/history@ap1.json", "{")
    write(tmp_path / "dump", "Name = \n")
    tables = {
        "kafka": {"brokers": [kafka.address], "topic_prefix": unique},
        "producer": {"state_folder": "state"},
        "definitions": {"paths": ["builtin:gangliad"]},
        "pools": {
            "north": {"collectors": [condor.address, closed], "schedds": {"include": ["none"], "history": False}},
            "south": {"history_files": {"ap1": "nothing"}, "catalogs": {"endpoints": [f"http://{closed}"]}},
            "east": {"files": ["dump"], "workflows": {"folders": ["nowhere"]}},
            "west": {"collectors": [closed], "token": {"file": "lost.token"}},
        },
        "sinks": {name: {"endpoint": f"http://{closed}"} for name in ("opensearch", "otlp")},
    }
    report = doctor(write_config(tmp_path / "site.toml", tables), 1)

    expected = {
        "north/collector": "nothing listens",
        "north/queue": "lists no schedd",
        "south/catalog": "refused",
        "south/history@ap1": "condor_config_val HISTORY",
        "east/collector": "dump:1",
        "east/workflows": "nowhere",
        "west": "lost.token",
        "state": "history@ap1.json",
        "kafka/topics": "poolstream topics create",
        "sinks/opensearch": "refused",
        "sinks/otlp": "refused",
    }
    failed = at(report, "failed")
    assert failed.keys() == expected.keys() and "| None" not in "".join(failed.values())
    assert [subject for subject, words in expected.items() if words not in failed[subject]] == [], failed
    assert at(report, "warning").keys() == {"definitions"}
    assert report["estimate"]["sources"] == ["north/collector"]
    assert f"{unique}.raw" not in kafka.admin().list_topics(timeout=20).topics


def test_it_says_which_schedd_hangs(tmp_path, doctor, condor):
    with condor.scratch_collector() as collector, socket.create_server(("127.0.0.1", 0)) as silent:
        [ad] = (ad for ad in condor.recorded_ads().split("\n\n") if 'MyType = "Scheduler"' in ad)
        collector.advertise(re.sub(r"(?m)^MyAddress = .*", f'MyAddress = "<127.0.0.1:{silent.getsockname()[1]}>"', ad))
        pool = {"collectors": [collector.address], "schedds": {"history": False, "timeout": 1}}
        report = doctor(write_config(tmp_path / "site.toml", {"pools": {"north": pool}}), 1)
    assert "the schedd cm.example.org: no answer within 1 s | `condor_q" in at(report, "failed")["north/queue"]
    assert report["estimate"]["left_out"] == ["north/queue"] and not at(report, "warning")


def test_it_finds_wrong_topic_settings_and_a_clock_that_is_ahead(tmp_path, unique, doctor, kafka):
    site, admin = Site(tmp_path, unique, kafka), kafka.admin()
    site.publish(snapshot(int(time.time()) + 3600, [schedd()]))
    entry = ConfigEntry("cleanup.policy", "compact", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource(ResourceType.TOPIC, site.topics.metrics, incremental_configs=[entry])
    admin.incremental_alter_configs([topic])[topic].result()
    wait_for(lambda: admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == "compact", "the change")

    report = doctor(site.variant("longer", kafka={"retention": {"raw": "30d"}}), 1)

    failed = at(report, "failed")
    assert "cleanup.policy = compact" in failed["kafka/topics"] and "--update" in failed["kafka/topics"]
    assert "north/collector is dated 60 min ahead" in failed["kafka/clock"]
    assert f"{unique}.raw has retention.ms" in at(report, "warning")["kafka/topics"]


def test_a_producers_narrow_rights_are_enough(tmp_path, unique, doctor, kafka):
    pools = {name: {"files": [RECORDINGS], "own_topic": True} for name in ("north", "south")}
    site = Site(tmp_path, unique, kafka, pools=pools)
    sasl = {"mechanism": "PLAIN", "username": "plain", "password": {"file": write(tmp_path / "pw", "plain-password")}}
    login = {"brokers": [kafka.sasl_address], "tls": {"ca_file": kafka.certificates.ca}, "sasl": sasl}
    config = site.variant("north", kafka=login)
    assert at(doctor(config, 1, polling=False), "failed").keys() == {"kafka/rights"}
    allow(kafka, "plain", ResourceType.TOPIC, f"{unique}.raw.north", "WRITE")
    assert "allow produce (north) |" in at(doctor(config, 0, polling=False), "ok")["kafka/rights"]


def test_an_opensearch_in_trouble_and_a_user_with_few_rights(tmp_path, doctor, opensearch):
    health = {"status": "red", "active_shards": 990, "unassigned_shards": 10, "number_of_data_nodes": 1}
    with HttpGate(opensearch.url) as gate:
        tables = {"pools": {"north": {}}, "sinks": {"opensearch": {"endpoint": gate.url}}}
        config = write_config(tmp_path / "site.toml", tables)
        gate.decide = lambda request: (200, {}, json.dumps(health).encode()) if "health" in request.path else None
        failed = at(doctor(config, 1), "failed")["sinks/opensearch"]
        assert "health is red" in failed and "1000 of 1000 shards" in failed
        gate.decide = lambda request: None if request.path.startswith("/poolstream-") else (403, {}, b"{}")
        assert "may not see the cluster's health" in at(doctor(config, 0), "skipped")["sinks/opensearch"]
        gate.decide = lambda _: (401, {}, b"Unauthorized")
        assert "check the credentials" in at(doctor(config, 1), "failed")["sinks/opensearch"]


def test_the_estimate_for_kafka_is_what_the_broker_then_holds(tmp_path, unique, doctor, kafka):
    site = Site(tmp_path, unique, kafka, pools={"north": {"files": [RECORDINGS]}})
    estimated = doctor(site.config, 0)["estimate"]["kafka"]["parts"]["raw"]
    site.cli("produce")
    times = [part.header.time for part in site.raw_parts() if part.header.last]
    held = sum(log.stat().st_size for log in (kafka.log.parent / "data").glob(f"{unique}.raw-*/*.log"))
    a_day = held / len(times) * 86400 / ((times[-1] - times[0]) / (len(times) - 1))
    assert estimated == {"gb_per_day": pytest.approx(a_day / 1e9, rel=0.02), "days_kept": 14}


def test_faults_in_the_definitions_come_with_the_other_checks_in_plain_text(tmp_path):
    write(tmp_path / "site.metrics", '[ Name = "\x1b[31mIdle" ]')
    tables = {"definitions": {"paths": ["site.metrics"]}, "pools": {"north": {"files": [RECORDINGS]}}}
    text = cli("doctor", write_config(tmp_path / "site.toml", tables), status=2).stdout
    assert "site.metrics:1" in text and "in 3 files" in text and "GB A DAY" not in text and "\x1b" not in text

"""What /metrics serves, read by the client library's parser and scraped by the real Prometheus."""

import json
import re
import time
from contextlib import closing
from threading import Event

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from poolstream.core.backoff import Backoff
from poolstream.core.config import Config
from poolstream.core.points import Batch, Family, Metric
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.sink import OtlpSink
from poolstream.sinks.prometheus.sink import PrometheusSink
from poolstream.streams.engine import Engine
from tests.conftest import running
from tests.helpers import PROGRAM, batches_of, cli_here, job, loaded, rules, schedd, slot, snapshot, write
from tests.services import fetch
from tests.services.process import Process, answers, free_port, web
from tests.services.prometheus import COMPOSE, Prometheus
from tests.services.site import Site, write_config
from tests.views import south

DEFINITIONS = """
[ Name = "Idle"; TargetType = "Scheduler" ]
[ Name = "AllIdle"; Value = Idle; Aggregate = "SUM"; TargetType = "Scheduler" ]
[ Name = "Private"; Value = 1; ExportMetric = "ganglia"; TargetType = "Scheduler" ]
"""
NOW = 1_800_000_000


def scrape(port):
    """Return each sample's value, by its name and machine."""
    families = text_string_to_metric_families(web.get(f"http://127.0.0.1:{port}/metrics").text)
    return {(sample.name, sample.labels["machine"]): sample.value for family in families for sample in family.samples}


def of_the_pool(samples):
    return {key: value for key, value in samples.items() if not key[0].startswith("poolstream_")}


class Serving:
    def __init__(self, **tables):
        self.port = free_port()
        config = Config.model_validate({"sinks": {"prometheus": {"listen": self.port}}} | tables)
        self.sink = PrometheusSink(config.sinks.prometheus, config)
        self.engine = Engine(rules(DEFINITIONS))

    def deliver(self, batches):
        for batch in batches:
            assert self.sink.deliver(batch, None)[1] == []

    def poll(self, when, *ads, **summary):
        self.deliver(batches_of(self.engine, snapshot(when, ads, **summary)))

    def close(self):
        self.sink.close()


@pytest.fixture
def serving(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    with closing(Serving(pools={"north": {"collectors": ["cm"], "interval": 100}})) as sink:
        yield sink


def test_a_snapshot_is_served_only_when_it_is_whole_and_replaces_the_last(serving):
    serving.poll(NOW - 60, schedd("ap1", Idle=1), schedd("ap2", Idle=2))
    first = {("Idle", "ap1"): 1, ("Idle", "ap2"): 2, ("AllIdle", "north"): 3}
    *earlier, last = batches_of(serving.engine, snapshot(NOW, [schedd("ap1", Idle=5)]))
    for batch in earlier:
        serving.deliver([batch])
        assert of_the_pool(scrape(serving.port)) == first
    serving.deliver([last])
    second = {("Idle", "ap1"): 5, ("AllIdle", "north"): 5}
    assert of_the_pool(scrape(serving.port)) == second
    serving.deliver([last])  # as after a rebalance
    assert of_the_pool(scrape(serving.port)) == second


def test_a_failed_poll_shows_at_once_and_the_last_snapshot_stays_until_it_is_stale(serving, monkeypatch):
    serving.poll(NOW - 200, schedd(Idle=1))
    serving.poll(NOW, error="no answer")
    monkeypatch.setattr(time, "time", lambda: NOW + 100)
    samples = scrape(serving.port)
    assert (samples["Idle", "ap1"], samples["poolstream_source_up", "north"]) == (1, 0)
    monkeypatch.setattr(time, "time", lambda: NOW + 101)
    assert scrape(serving.port) == {("poolstream_source_up", "north"): 0}
    monkeypatch.setattr(time, "time", lambda: NOW + 301)
    assert scrape(serving.port) == {}


def test_a_workflow_is_served_until_it_ends(serving):
    def batch(when, ended):
        family = Family(Metric("workflow.progress", "gauge"), ["submit"], [0.5], ended=ended)
        return Batch("north", "workflow@a1", when, [family])

    serving.deliver([batch(NOW - 30, ended=False)])
    assert scrape(serving.port) == {("workflow_progress", "submit"): 0.5}
    serving.deliver([batch(NOW, ended=True)])
    assert scrape(serving.port) == {}


def test_it_listens_on_loopback_and_says_what_is_wrong_with_an_address(serving, tmp_path):
    assert serving.sink._server.server_address[0] == "127.0.0.1"

    def config(listen):
        pools = {"pools.north": {"files": [write(tmp_path / "ads", json.dumps(schedd()))]}}
        return write_config(tmp_path / "site.toml", pools | {"sinks.prometheus": {"listen": listen}})

    assert "expected [HOST:]PORT, but 'http' is not" in cli_here("run", config("host:http"), status=2).stderr
    assert f"can't listen at {serving.port}" in cli_here("run", config(serving.port), status=2).stderr
    assert "something listens at 127.0.0.1" in cli_here("doctor", config(serving.port), "--no-sources").stdout
    assert "/metrics can be served" in cli_here("doctor", config(free_port()), "--no-sources").stdout
    assert "no sink to replay into" in cli_here("replay", config(free_port()), "--from=1h", status=2).stderr


def test_run_serves_what_it_polls(tmp_path):
    port = free_port()
    write(tmp_path / "dumps/1", json.dumps(schedd(Idle=7, LastHeardFrom=int(time.time()))))
    tables = {
        "definitions": {"paths": [write(tmp_path / "site.metrics", DEFINITIONS)]},
        "pools.north": {"files": ["dumps"], "follow": True},
        "producer": {"state_folder": "state"},
        "sinks.prometheus": {"listen": f"127.0.0.1:{port}"},
    }
    with Process([PROGRAM, "run", write_config(tmp_path / "site.toml", tables)], tmp_path / "run.log") as run:
        run.wait_until(lambda: answers(f"http://127.0.0.1:{port}/metrics") and scrape(port), "the first snapshot")
        assert of_the_pool(scrape(port)) == {("Idle", "ap1"): 7, ("AllIdle", "north"): 7}
        assert run.stop() == 0


def test_the_role_serves_from_kafka_and_at_once_after_a_restart(tmp_path, unique, kafka):
    port = free_port()
    with Site(tmp_path, unique, kafka, DEFINITIONS, sinks={"prometheus": {"listen": port}}) as site:
        site.publish(snapshot(int(time.time()), [schedd(Idle=7)]))
        site.start("stream")
        for _ in range(2):
            sink = site.start("sink prometheus")
            site.wait_for(lambda: answers(f"http://127.0.0.1:{port}/metrics") and of_the_pool(scrape(port)), "points")
            assert of_the_pool(scrape(port)) == {("Idle", "ap1"): 7, ("AllIdle", "north"): 7}
            site.drain("sink-prometheus")
            assert sink.stop() == 0


class Scraping(Prometheus):
    """It scrapes one endpoint, takes OTLP too, and evaluates the shipped rules."""

    def __init__(self, folder, port):
        super().__init__(folder)
        alerts = yaml.safe_load((COMPOSE / "prometheus/alerts.yaml").read_text())
        alerts["groups"][0]["interval"] = "1s"
        target = {
            "job_name": "scraped",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
        }
        settings = {
            "rule_files": [str(write(folder / "alerts.yaml", yaml.safe_dump(alerts)))],
            "scrape_configs": [target],
        }
        config = write(folder / "prometheus.yaml", yaml.safe_dump(settings))
        self.argv = [re.sub(r"^--config\.file=.*", f"--config.file={config}", word) for word in self.argv]

    def series(self, job):
        """Return the values of what one way brought, by name and labels."""
        found = {}
        for series in self.query(f'{{job="{job}", __name__!~"up|scrape_.*|target_info"}}'):
            labels = {name: text for name, text in series["metric"].items() if name not in ("job", "instance")}
            found[tuple(sorted(labels.items()))] = float(series["value"][1])
        return found


def odd_points(when):
    units = (
        "",
        "seconds",
        "ms",
        "us",
        "minutes",
        "hours",
        "days",
        "bytes",
        "kB",
        "MB",
        "GB",
        "TB",
        "KiB",
        "MiB",
        "GiB",
    )
    units += ("TiB", "bits", "%", "ratio", "Hz", "watts", "celsius", "flops", "jobs", "MB/s", "jobs per hour", "1/min")
    units += ("bytes/job", "cores*hours", "bytes*seconds", "bytes/day/s", "hours/day", "%/%")
    names = ("Jobs in Pool", "disk.bytes", "total.ratio.seconds", "9__lives_", "a.rate", "größe")
    families = [
        Family(Metric(name, kind, (("job", 'a "b"\n\\'), ("u__nit", unit or "none")), unit), ["cm"], [value])
        for name in names
        for unit in units
        for kind, value in (("gauge", 1.5), ("counter", 2**40), ("rate", 0.25), ("info", "8 < 9"))
    ]
    return Batch("north", "stream", when, families)


@pytest.mark.service
def test_prometheus_holds_the_same_series_as_over_otlp_and_the_shipped_alerts_fire():
    fetch.prometheus()
    now = int(time.time()) - 1
    engine = Engine(loaded())
    troubled = [schedd(RecentDaemonCoreDutyCycle=0.99), slot(Cpus=4, State="Claimed")]
    failures = [
        job(n, CompletionDate=now, ExitCode=1, RemoteWallClockTime=2, LastRemoteHost="s@ep9") for n in range(30)
    ]
    parts = [
        *south(now),
        *snapshot(now, troubled),
        *snapshot(now, failures, source="history", answered=("ap1",), unanswered=("ap2",)),
    ]
    batches = [*batches_of(engine, parts), odd_points(now)]
    with closing(Serving()) as serving, running(lambda folder: Scraping(folder, serving.port)) as prometheus:

        def alerts():
            return {alert["labels"]["alertname"] for alert in prometheus.api("alerts")["alerts"]}

        serving.deliver(batches)
        expected = {"ScheddSaturated", "ScheddDown", "BlackHoleHost"}
        prometheus.wait_until(lambda: expected <= alerts() and "PoolSilent" not in alerts(), "the alerts")
        assert {rule["health"] for rule in prometheus.api("rules")["groups"][0]["rules"]} == {"ok"}

        otlp = OtlpSink(Otlp(endpoint=f"http://{prometheus.address}/api/v1/otlp"))
        for batch in batches:
            assert otlp.deliver(batch, Backoff("OTLP", Event(), patience=10))[1] == []
        scraped = prometheus.series("scraped")
        assert scraped == prometheus.series("poolstream") and len(scraped) > 800

        serving.deliver(batches_of(engine, snapshot(now + 1, [slot(Cpus=4, State="Claimed")])))
        gone = 'htcondor_daemon_duty_cycle_ratio{job="scraped", pool="north"}'
        prometheus.wait_until(lambda: not prometheus.query(gone), "the series to end")

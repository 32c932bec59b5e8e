"""The alert rules, and Prometheus behind the Collector."""

import re
import time
from threading import Event

import pytest
import yaml

from poolstream.core.backoff import Backoff
from poolstream.core.errors import Failure
from poolstream.core.points import Batch, Family, Metric
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.sink import OtlpSink
from poolstream.streams.engine import Engine
from tests.helpers import batches_of, loaded
from tests.services.prometheus import COMPOSE, promtool
from tests.views import south

CASES = COMPOSE.parent / "tests/compose/alerts_test.yaml"
RULES = yaml.safe_load((COMPOSE / "prometheus/alerts.yaml").read_text())["groups"][0]["rules"]
SELECTOR = re.compile(r"\b(?:htcondor|cctools|poolstream)_\w+(?:\{.*?\})?")
JOINED_BY_POOL = ("htcondor_pool_cores",)  # beside series that have more labels


def test_each_alert_fires_and_holds_back():
    promtool("check", "config", COMPOSE / "prometheus/prometheus.yaml")
    promtool("test", "rules", CASES)
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    tried = {(check["alertname"], bool(check.get("exp_alerts"))) for check in checks}
    assert tried == {(rule["alert"], fires) for rule in RULES for fires in (True, False)}


@pytest.fixture(scope="module")
def flocking(collector):
    """The demo has no submitters' ads, so this adds the points of a pool with a visitor."""
    sink = OtlpSink(Otlp(endpoint=collector.url))
    for batch in batches_of(Engine(loaded()), south(int(time.time()))):
        assert sink.send(batch, Backoff("OTLP", Event(), patience=10)) == []


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_a_rule_names_only_what_prometheus_holds(demo, flocking, prometheus, rule):
    grouped = set(re.findall(r"\w+", " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", rule["expr"]))))
    shown = set(re.findall(r"\$labels\.(\w+)", str(rule["annotations"])))
    selectors = SELECTOR.findall(rule["expr"])
    assert selectors and shown <= grouped
    for selector in selectors:
        found = prometheus.query(f"last_over_time({selector}[1h])")
        needed = {"pool"} if selector.startswith(JOINED_BY_POOL) else grouped
        assert found and all(needed <= series["metric"].keys() for series in found), selector
    prometheus.query(rule["expr"])  # an ambiguous match is an error only with real series


def test_the_demo_has_a_stuck_manager(demo, prometheus):
    (rule,) = (rule for rule in RULES if rule["alert"] == "ManagerStuck")
    assert [series["metric"]["project"] for series in prometheus.query(rule["expr"])] == ["too-large"]


@pytest.fixture
def send(collector, unique):
    sink = OtlpSink(Otlp(endpoint=collector.url))

    def one(when, value):
        batch = Batch("north", "collector", when, [Family(Metric(unique, "gauge", ()), ["cm"], [value])])
        return sink.send(batch, Backoff("OTLP", Event(), patience=0.1))

    return one


def test_a_backfill_is_stored_within_the_window_and_rejected_beyond(send, prometheus, unique):
    now = int(time.time())
    old, too_old = now - 29 * 86400, now - 31 * 86400
    for when, value in ((now, 1), (old, 2), (old, 2), (now - 60, 3)):
        assert send(when, value) == []
    assert send(old, 9) == []  # a correction is acknowledged, and ignored
    assert [rejection.count for rejection in send(too_old, 4)] == [1]
    (series,) = prometheus.query(f"{unique}[40d]")
    assert series["values"] == [[old, "2"], [now - 60, "3"], [now, "1"]]


def test_the_collector_acknowledges_nothing_while_prometheus_is_down(send, prometheus, unique):
    now = int(time.time())
    prometheus.stop()
    try:
        with pytest.raises(Failure, match="503"):
            send(now, 1)
    finally:
        prometheus.start().wait_until_ready()
    assert send(now, 1) == []
    assert prometheus.query(f"{unique}[1h]")[0]["values"] == [[now, "1"]]

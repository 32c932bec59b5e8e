import itertools
import random
import re

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from poolstream.core.config_values import Secret, Tls
from poolstream.core.errors import Failure, SetupError
from poolstream.core.points import Batch, Family, Metric
from poolstream.sinks.otlp import naming
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.encoding import encode
from poolstream.sinks.otlp.settings import resolve
from poolstream.sinks.otlp.sink import OtlpSink
from tests.services.gate import GrpcGate, HttpGate
from tests.sinks import NOW, Waits, gauges

PROTOCOLS = ["http/protobuf", "grpc"]
LAST_YEAR = NOW - 365 * 86400


def sink(endpoint, protocol="http/protobuf", **settings):
    return OtlpSink(Otlp(endpoint=endpoint, protocol=protocol, **settings))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_kind_arrives_with_its_own_time_and_can_be_ended(otel_collector, victoria, unique, protocol):
    kinds = {"gauge": 2**40, "counter": 7, "rate": 0.25, "info": "v9"}
    families = [Family(Metric("Jobs Started", k, (("machine", "x"),)), ["ap1"], [v]) for k, v in kinds.items()]
    ends = [Family(family.metric, family.machines, family.values, ended=True) for family in families]
    destination = sink(otel_collector.endpoints[protocol], protocol)
    for time, some in ((LAST_YEAR, families), (LAST_YEAR + 60, ends)):
        assert destination.send(Batch(unique, "collector", time, some), Waits(most=0)) == []
    shared = {
        "pool": unique,
        "machine": "ap1",
        "exported_machine": "x",
        "metric_name": "Jobs Started",
        "service.name": "poolstream",
    }
    expected = [
        ({"__name__": "Jobs_Started"}, 2**40),
        ({"__name__": "Jobs_Started", "metric_kind": "counter"}, 7),
        ({"__name__": "Jobs_Started.rate", "metric_kind": "rate"}, 0.25),
        ({"__name__": "Jobs_Started.info", "metric_kind": "info", "value": "v9"}, 1),
    ]
    found = victoria.series(f'{{pool="{unique}"}}')
    assert len(found) == 4
    for labels, value in expected:
        assert (shared | labels, {LAST_YEAR: value, LAST_YEAR + 60: None}) in found


def test_a_counter_is_a_cumulative_sum_with_its_start():
    family = Family(Metric("Sent", "counter", unit="bytes", description="why"), ["ap1"], [2**63 - 1], [50])
    request = ExportMetricsServiceRequest.FromString(encode(Batch("north", "collector", 60, [family])))
    [metric] = request.resource_metrics[0].scope_metrics[0].metrics
    [point] = metric.sum.data_points
    assert (metric.name, metric.unit, metric.description) == ("Sent", "By", "why")
    assert (metric.sum.is_monotonic, metric.sum.aggregation_temporality) == (True, 2)
    assert (point.as_int, point.start_time_unix_nano, point.time_unix_nano) == (2**63 - 1, 50 * 10**9, 60 * 10**9)


def test_no_two_metrics_become_one_even_in_prometheus():
    pieces = ["", "a", "1", ".", "_", "-", "é", "rate", "metric", "unnamed", "x" * 240]
    names = {"".join(some) for some in itertools.product(pieces, repeat=3)}
    keys = ["pool", "exported_pool", "metric_kind", "metric_name", "value", "_a", "exported__a"]
    labels = [(), *(((key, "rate"),) for key in keys), tuple((key, "a") for key in keys)]
    metrics = [Metric(*fields) for fields in itertools.product(names, ["gauge", "counter", "rate", "info"], labels)]
    seen = set()
    for metric in metrics:
        name, attributes = naming.metric_name(metric), naming.attributes(metric)
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]{0,254}", name)
        assert len(dict(attributes)) == len(attributes) and not {"pool", "machine", "value"} & dict(attributes).keys()
        seen.add((re.sub(r"[._]+", "_", name), frozenset(attributes)))
    assert len(seen) == len(metrics)


@pytest.mark.parametrize(
    ("text", "kind", "unit"),
    [
        ("", "gauge", ""), ("", "rate", "1/s"), ("jobs", "gauge", "{jobs}"), ("jobs", "rate", "{jobs}/s"),
        ("bytes/s", "gauge", "By/s"), ("bytes/s", "rate", "By/s"), ("Hours", "gauge", "h"), ("%", "gauge", "%"),
        ("cpus*seconds", "gauge", "{cpus}.s"), ("Iterations/sec", "gauge", "{Iterations}/s"), ("MiB", "gauge", "MiBy"),
        ("Mb", "gauge", "{Mb}"), ("{odd} café", "gauge", "{odd_caf}"), ("jobs", "info", ""),
    ],
)  # fmt: skip
def test_units(text, kind, unit):
    assert naming.unit(text, kind) == unit


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_request_over_the_receivers_limit_is_split(otel_collector, victoria, unique, protocol):
    machines = {random.Random(n).randbytes(500).hex(): n for n in range(2500)}
    assert sink(otel_collector.endpoints[protocol], protocol).send(gauges(unique, machines), Waits(most=0)) == []
    assert len(victoria.series(f'{{pool="{unique}"}}')) == len(machines)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((302, {"location": "/login?next=1"}, b""), "redirects to /login;"),
        ((200, {"content-type": "text/html"}, b"<html>Sign in"), "not OTLP's"),
        ((401, {}, b""), "check the credentials"),
        ((404, {}, b""), "check the endpoint"),
    ],
)
def test_a_reply_that_is_no_acknowledgement_holds_the_points(otel_collector, reply, words):
    with HttpGate(otel_collector.endpoints["http/protobuf"]) as gate, pytest.raises(Failure, match=words):
        gate.decide = lambda _: reply
        sink(gate.url).send(gauges("north", {"a": 1}), Waits(most=1))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_mutual_tls_from_the_standard_variables(otel_collector, victoria, unique, protocol, monkeypatch):
    certificates = otel_collector.certificates

    def send(ca):
        given = {"PROTOCOL": protocol, "ENDPOINT": otel_collector.secure_endpoints[protocol], "CERTIFICATE": ca}
        for name, value in (
            given | {"CLIENT_CERTIFICATE": certificates.client, "CLIENT_KEY": certificates.client}
        ).items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))
        return OtlpSink(Otlp()).send(gauges(unique, {"a": 1}), Waits(most=0))

    with pytest.raises(Failure, match=r"(?i)verif"):
        send(certificates.other_ca)
    assert send(certificates.ca) == [] and len(victoria.series(f'{{pool="{unique}"}}')) == 1


def test_headers_reach_the_receiver(otel_collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Tenant=a%20b,x-site=env")
    monkeypatch.setenv("TOKEN", "Bearer t")
    given = {"headers": {"x-site": "config"}, "secret_headers": {"Authorization": Secret(env="TOKEN")}}
    with (
        HttpGate(otel_collector.endpoints["http/protobuf"]) as http,
        GrpcGate(otel_collector.endpoints["grpc"]) as grpc,
    ):
        sink(http.url, **given).send(gauges("north", {"a": 1}), Waits(most=0))
        sink(grpc.url, "grpc", **given).send(gauges("north", {"a": 1}), Waits(most=0))
    for seen in (http.requests[0].headers, grpc.metadata[0]):
        assert [seen[name] for name in ("x-tenant", "x-site", "authorization")] == ["a b", "config", "Bearer t"]


def variables(**given):
    return {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in given.items()}


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ({}, "http://localhost:4318/v1/metrics"),
        ({"PROTOCOL": "grpc"}, "http://localhost:4317"),
        ({"ENDPOINT": "https://h/base/"}, "https://h/base/v1/metrics"),
        ({"ENDPOINT": "https://h", "METRICS_ENDPOINT": "https://m/as-is"}, "https://m/as-is"),
        ({"METRICS_PROTOCOL": "grpc", "ENDPOINT": "h:1"}, "https://h:1"),
        ({"PROTOCOL": "grpc", "ENDPOINT": "h:1", "INSECURE": "True"}, "http://h:1"),
    ],
)
def test_the_endpoint(given, url):
    assert resolve(Otlp(), variables(**given)).url == url


def test_the_config_wins_over_the_variables():
    environment = variables(ENDPOINT="http://env", TIMEOUT="2500", COMPRESSION="none", CERTIFICATE="/env")
    found = resolve(Otlp(endpoint="http://config", tls=Tls(ca_file="/config")), environment)
    assert (found.url, found.timeout, found.gzip, found.tls.ca_file) == (
        "http://config/v1/metrics",
        2.5,
        False,
        "/config",
    )


@pytest.mark.parametrize(
    "given",
    [
        {"PROTOCOL": "http/json"},
        {"TIMEOUT": "5s"},
        {"ENDPOINT": "h"},
        {"HEADERS": "hunter2"},
        {"HEADERS": "a=hunter2%0Ab"},
    ],
)
def test_a_bad_variable_is_refused_without_showing_a_secret(given):
    with pytest.raises(SetupError, match=f"(?i){next(iter(given))[:6]}") as caught:
        resolve(Otlp(), variables(**given))
    assert "hunter2" not in str(caught.value)

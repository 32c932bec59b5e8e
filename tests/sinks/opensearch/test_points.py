import base64
import json

import pytest

from poolstream.core.config_values import Secret, Tls
from poolstream.core.errors import Failure
from poolstream.core.points import Batch, Family, Metric
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from tests.services.certificates import Certificates
from tests.services.gate import HttpGate
from tests.sinks import Waits, gauges

MARCH_FIRST = 1772323200


def sink(endpoint, prefix, **settings):
    return OpenSearchSink(OpenSearch(endpoint=endpoint, index_prefix=prefix, **settings))


def store(opensearch, prefix, *batches, **settings):
    destination = sink(opensearch.url, prefix, **settings)
    for batch in batches:
        assert destination.send(destination.wanted(batch), Waits(most=0)) == []


@pytest.mark.parametrize(
    ("period", "dates"), [("day", ["2026.02.28", "2026.03.01"]), ("month", ["2026.02", "2026.03"])]
)
def test_indices_are_named_by_the_events_date(opensearch, unique, period, dates):
    store(opensearch, unique, *(gauges("north", {"a": 1}, time=MARCH_FIRST - n) for n in (0, 1)), index_period=period)
    assert sorted(opensearch.call("GET", f"{unique}-*")) == [f"{unique}-metrics-{date}" for date in dates]


def test_a_document_and_what_can_be_asked_of_it(opensearch, unique):
    counter = Metric("Bytes", "counter", (("site", "T2"), ("team", "owl")), "bytes", definition="d1")
    families = [
        Family(counter, ["ap1", "ap2"], [16777217, 0.5], [MARCH_FIRST - 60, None]),
        Family(Metric("Version", "info"), ["ap1"], ["2024-01-01"]),
        Family(Metric("Gone", "gauge"), ["ap1"], [0], ended=True),
        Family(Metric("Elsewhere", "gauge", sinks=("otlp",)), ["ap1"], [1]),
    ]
    store(opensearch, unique, Batch("north", "collector", MARCH_FIRST, families, (9, 10)), labels=["site"])
    [document] = opensearch.documents(
        f"{unique}-*", **{"labels.site": "T2", "label_pairs": "team=owl", "machine": "ap1"}
    )
    assert len(document.pop("series")) == 32
    assert document == {
        "@timestamp": "2026-03-01T00:00:00Z", "start_time": "2026-02-28T23:59:00Z", "pool": "north",
        "source": "collector",
        "name": "Bytes", "kind": "counter", "machine": "ap1", "value": 16777217, "unit": "bytes", "definition": "d1",
        "labels": {"site": "T2", "team": "owl"}, "label_pairs": ["site=T2", "team=owl"],
        "coverage": {"answered": 9, "asked": 10},
    }  # fmt: skip
    assert [d["name"] for d in opensearch.documents(f"{unique}-*", text="2024-01-01")] == ["Version"]
    aggregations = {"sum": {"sum": {"field": "value"}}, "newest": {"max": {"field": "@timestamp"}}}
    answer = opensearch.call("POST", f"{unique}-*/_search", {"aggs": aggregations})
    assert answer["hits"]["total"]["value"] == 3
    assert [answer["aggregations"][name]["value"] for name in aggregations] == [16777217.5, MARCH_FIRST * 1000]


def test_odd_text_is_stored_and_the_mapping_does_not_grow(opensearch, unique):
    store(opensearch, unique, gauges("north", {"a": 1}, time=MARCH_FIRST))
    before = opensearch.call("GET", f"{unique}-*/_mapping")
    odd = ['"}\n{"delete":{}}', "€" * 8000, "", "a..b"]
    families = [Family(Metric(text, "info", ((f"l{n}", text),)), [text], [text]) for n, text in enumerate(odd)]
    store(opensearch, unique, Batch("north", "collector", MARCH_FIRST, families))
    assert sorted(d["text"] for d in opensearch.documents(f"{unique}-*", kind="info")) == sorted(odd)
    assert opensearch.call("GET", f"{unique}-*/_mapping") == before


def test_a_corrected_value_overwrites_the_wrong_one(opensearch, unique):
    versions = [
        Batch("north", "collector", 60, [Family(Metric("X", "gauge", definition=d), ["a"], [v])])
        for d, v in (("old", 1), ("new", 2))
    ]
    store(opensearch, unique, *versions)
    assert [(d["definition"], d["value"]) for d in opensearch.documents(f"{unique}-*")] == [("new", 2)]


@pytest.mark.parametrize(
    ("harm", "mend", "words"),
    [
        (("POST", "_close"), ("POST", "_open"), "closed"),
        (("PUT", "_settings", {"blocks.write": True}), ("PUT", "_settings", {"blocks.write": False}), "blocked"),
    ],
)
def test_a_sick_index_holds_the_points_instead_of_rejecting_them(opensearch, unique, harm, mend, words):
    def call(method, path, body=None):
        opensearch.call(method, f"{unique}-metrics-2026.03/{path}", body)

    destination = sink(opensearch.url, unique)
    destination.send(gauges("north", {"a": 1}, time=MARCH_FIRST), Waits())
    call(*harm)
    waits = Waits(lambda: call(*mend))
    assert destination.send(gauges("north", {"b": 2}, time=MARCH_FIRST), waits) == []
    assert words in waits.problems[0] and len(opensearch.documents(f"{unique}-*")) == 2


def test_only_the_items_that_were_throttled_are_sent_again(opensearch, unique):
    def throttle_second(request):
        if "_bulk" in request.path and len(lines := request.body.splitlines(keepends=True)) == 6:
            items = json.loads(request.forward(b"".join(lines[:2] + lines[4:]))[2])["items"]
            items.insert(1, {"index": {"status": 429, "error": {"type": "rejected_execution_exception"}}})
            return 200, {}, json.dumps({"errors": True, "items": items}).encode()
        return None

    with HttpGate(opensearch.url) as gate:
        gate.decide = throttle_second
        assert sink(gate.url, unique).send(gauges("north", {"a": 1, "b": 2, "c": 3}), Waits()) == []
    _, again = (request.body for request in gate.requests if "_bulk" in request.path)
    assert again.count(b"\n") == 2 and b'"machine":"b"' in again
    assert len(opensearch.documents(f"{unique}-*")) == 3


def test_a_full_shard_holds_the_points_instead_of_rejecting_them(opensearch, unique):
    error = {
        "type": "illegal_argument_exception",
        "reason": "Number of documents in the index can't exceed [2147483519]",
    }
    full = json.dumps({"errors": True, "items": [{"index": {"status": 400, "error": error}}]}).encode()
    with HttpGate(opensearch.url) as gate:
        gate.decide = lambda request: (200, {}, full) if "_bulk" in request.path else None
        with pytest.raises(Failure, match="Number of documents"):
            sink(gate.url, unique).send(gauges("north", {"a": 1}), Waits(most=1))


def test_a_request_over_the_servers_limit_is_split(opensearch, unique, monkeypatch):
    monkeypatch.setattr("poolstream.sinks.opensearch.client._REQUEST_BYTES", 10**8)
    store(opensearch, unique, gauges("north", {f"{n:7000}": n for n in range(1000)}))
    assert len(opensearch.documents(f"{unique}-*")) == 1000


def test_the_template_keeps_a_sites_settings_and_covers_an_index_that_was_deleted(opensearch, unique):
    own = {"index_patterns": [f"{unique}-metrics-*"], "template": {"settings": {"number_of_replicas": 3}}}
    opensearch.call("PUT", f"_index_template/{unique}-metrics", own)
    destination, index = sink(opensearch.url, unique), f"{unique}-metrics-2026.03"
    destination.send(gauges("north", {"a": 1}, time=MARCH_FIRST), Waits())
    opensearch.call("DELETE", index)
    destination.send(gauges("north", {"a": 1}, time=MARCH_FIRST), Waits())
    found = opensearch.call("GET", index)[index]
    assert (found["mappings"]["properties"]["value"], found["settings"]["index"]["number_of_replicas"]) == (
        {"type": "double"},
        "3",
    )


def test_it_needs_no_cluster_rights(opensearch, unique):
    with HttpGate(opensearch.url) as gate:
        gate.decide = lambda r: (
            (403, {}, b'{"error": {"type": "security_exception"}}') if r.path.startswith("/_") else None
        )
        assert sink(gate.url, unique).send(gauges("north", {"a": 1}), Waits(most=0)) == []
    [index] = opensearch.call("GET", f"{unique}-*").values()
    assert index["mappings"]["properties"]["value"] == {"type": "double"}


def test_tls_client_certificates_and_passwords(opensearch, unique, tmp_path, monkeypatch):
    """The packaged OpenSearch has no security plugin, so the gate ends TLS and checks the password."""
    certificates = Certificates(tmp_path)
    right = {"ca_file": str(certificates.ca), "cert_file": str(certificates.client)}
    wanted = "Basic " + base64.b64encode(b"writer:s3cret").decode()

    def send(password="s3cret", **tls):
        monkeypatch.setenv("PASSWORD", password)
        destination = sink(gate.url, unique, username="writer", password=Secret(env="PASSWORD"), tls=Tls(**tls))
        return destination.send(gauges("north", {"a": 1}), Waits(most=0))

    with HttpGate(opensearch.url, certificates) as gate:
        gate.decide = lambda request: None if request.headers["authorization"] == wanted else (401, {}, b"Unauthorized")
        with pytest.raises(Failure, match="CERTIFICATE_VERIFY_FAILED"):
            send(cert_file=right["cert_file"])
        with pytest.raises(Failure):
            send(ca_file=right["ca_file"])
        assert gate.requests == []
        with pytest.raises(Failure, match=r"401.*check the credentials"):
            send("wrong", **right)
        assert send(**right) == send(cert_file=right["cert_file"], verify=False) == []
    assert len(opensearch.documents(f"{unique}-*")) == 1

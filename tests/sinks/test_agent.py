"""The sink workers on real Kafka."""

import time

import pytest

from poolstream.core import points
from poolstream.core.kafka.records import Record
from poolstream.sinks.agent import JUDGED_MESSAGES
from tests.services.gate import HttpGate
from tests.services.process import free_port, listens, web
from tests.services.site import Site, stored_points
from tests.sinks import NOW, gauges


def health(port):
    return web.get(f"http://127.0.0.1:{port}/health").json()["problems"] if listens(port) else ["not up"]


@pytest.fixture
def gate(opensearch):
    with HttpGate(opensearch.url) as running:
        yield running


@pytest.fixture
def site(tmp_path, unique, kafka, gate, victoria):
    sinks = {"opensearch": {"endpoint": gate.url, "index_prefix": unique}, "otlp": {"endpoint": victoria.otlp}}
    with Site(tmp_path, unique, kafka, sinks=sinks, monitoring={"interval": 3600}) as running:
        yield running


def send(site, count, machine="ap1"):
    for n in range(count):
        site.send(*points.encode(gauges(site.prefix, {machine: n}, time=NOW - n)), "metrics")


def spoil(request):
    """Makes the real OpenSearch reject the points of the machine "bad"."""
    if b'"machine":"bad"' in request.body:
        return request.forward(request.body.replace(b'"value":', b'"value":"x","was":'))
    return None


def test_a_sink_that_is_down_holds_its_offset_and_the_other_goes_on(site, gate, opensearch, victoria):
    gate.decide, port = lambda _: (503, {"retry-after": 2}, b"{}"), free_port()
    send(site, 5)
    impatient = site.variant("impatient", monitoring={"stall_timeout": 16})  # joining the group must fit in it
    held = site.start("sink opensearch", "--health", port, config=impatient)
    site.wait_for(lambda: gate.requests, "the first try")
    site.start("sink otlp")
    site.drain("sink-otlp")
    site.wait_for(lambda: time.monotonic() - gate.requests[0].time > 20, "a look by the watchdog after 16 s")
    assert min(b.time - a.time for a, b in zip(gate.requests, gate.requests[1:])) >= 2
    assert "HTTP 503" in health(port)[0]
    assert site.lag("sink-opensearch") == 5 and len(victoria.series(f'{{pool="{site.prefix}"}}')[0][1]) == 5

    assert held.stop() == 0 and site.lag("sink-opensearch") == 5
    gate.decide = lambda _: None
    site.start("sink opensearch", "--health", port)
    site.drain("sink-opensearch")
    assert len(stored_points(opensearch, site.prefix)) == 5 and site.letters() == []
    assert health(port) == []


def test_what_is_rejected_goes_to_dead_and_can_be_retried(site, gate, opensearch):
    gate.decide = spoil
    send(site, 1, "bad")
    site.send(Record(b"k", [], b"junk"), "metrics")
    send(site, 2)
    site.start("sink opensearch")
    site.drain("sink-opensearch")
    letters = {letter.reason: letter for letter in site.letters()}
    assert letters.keys() == {"rejected", "malformed"} and "mapper_parsing_exception" in letters["rejected"].detail
    assert "still rejected" in site.cli_here("dead retry", "--reason=rejected", status=1).stdout
    gate.decide = lambda _: None
    assert "delivered to opensearch" in site.cli_here("dead retry", "--reason=rejected").stdout
    assert sorted(point["machine"] for point in stored_points(opensearch, site.prefix)) == ["ap1", "ap1", "bad"]
    assert "malformed" in site.cli_here("dead list").stdout and " rejected " not in site.cli_here("dead list").stdout


def test_past_its_share_of_rejects_a_sink_stops_until_the_cause_is_mended(site, gate, opensearch):
    gate.decide, port, allowed = spoil, free_port(), JUDGED_MESSAGES // 2
    send(site, 50, "bad")
    site.start("sink opensearch", "--health", port)
    site.wait_for(lambda: any("has stopped" in problem for problem in health(port)), "the stop")
    site.wait_for(lambda: site.lag("sink-opensearch") == 50 - allowed, "the commit")
    assert len(site.letters()) == allowed
    gate.decide = lambda _: None
    site.drain("sink-opensearch")
    assert len(stored_points(opensearch, site.prefix)) == 50 - allowed


def test_with_no_broker_rejected_points_are_kept_in_a_file(site, gate, tmp_path):
    gate.decide = spoil
    (tmp_path / "dump").write_text('MyType = "Scheduler"\nName = "bad"\nTotalIdleJobs = 7\n')
    result = site.cli("run", config=site.variant("local", pools={"north": {"files": ["dump"]}}), status=1)
    assert "opensearch rejected" in result.stderr
    assert '"machine":"bad"' in (tmp_path / "state/rejected.jsonl").read_text()

"""One contract for every sink: what is acknowledged is stored, what fails for now is held, the rest is reported.

Each destination is real. A gate in front of it causes the failures.
"""

import gzip
import json
from contextlib import contextmanager

import grpc
import pytest
from google.protobuf.duration_pb2 import Duration
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service

from poolstream.core.errors import Failure
from poolstream.sinks.file.sink import JsonLinesSink
from poolstream.sinks.opensearch.config import OpenSearch
from poolstream.sinks.opensearch.sink import OpenSearchSink
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.sink import OtlpSink
from tests.services.gate import GrpcGate, HttpGate
from tests.sinks import NOW, Waits, gauges


class Rig:
    """While `outages` is above 0, a request fails for now. A machine called "bad…" is refused for good."""

    outages, asks_to_wait, can_refuse = 0, 7, True

    def out(self):
        self.outages -= 1
        return self.outages >= 0

    def mend(self):
        pass


class OpenSearchRig(Rig):
    @contextmanager
    def running(self, request, pool):
        self.store, self.pool = request.getfixturevalue("opensearch"), pool
        with HttpGate(self.store.url) as gate:
            gate.decide = self.decide
            self.sink = OpenSearchSink(OpenSearch(endpoint=gate.url, index_prefix=pool))
            yield self

    def decide(self, request):
        if "_bulk" not in request.path:
            return None
        if self.out():
            return 429, {"retry-after": 7}, b'{"error": {"type": "circuit_breaking_exception"}}'
        # The real server then rejects these documents, for a value that is no number.
        lines = [
            line.replace(b'"value":', b'"value":"x","was":') if b'"bad' in line else line
            for line in request.body.split(b"\n")
        ]
        return request.forward(b"\n".join(lines))

    def stored(self):
        return sorted((d["machine"], d["value"]) for d in self.store.documents(f"{self.pool}-metrics-*"))


def without_bad_points(data):
    """Return the request that is left, and a reply that says how many points were taken out."""
    request = service.ExportMetricsServiceRequest.FromString(data)
    points = request.resource_metrics[0].scope_metrics[0].metrics[0].gauge.data_points
    bad = [point for point in points if any(pair.value.string_value.startswith("bad") for pair in point.attributes)]
    for point in bad:
        points.remove(point)
    partial = service.ExportMetricsPartialSuccess(rejected_data_points=len(bad), error_message="too old" * bool(bad))
    return points and request.SerializeToString(), service.ExportMetricsServiceResponse(
        partial_success=partial
    ).SerializeToString()


class OtlpRig(Rig):
    @contextmanager
    def running(self, request, pool):
        self.store, self.pool = request.getfixturevalue("victoria"), pool
        with self.gate_class(request.getfixturevalue("otel_collector").endpoints[self.protocol]) as self.gate:
            self.gate.decide = self.decide
            self.sink = OtlpSink(Otlp(endpoint=self.gate.url, protocol=self.protocol))
            yield self

    def stored(self):
        return sorted(
            (labels["machine"], samples[NOW]) for labels, samples in self.store.series(f'{{pool="{self.pool}"}}')
        )


class HttpRig(OtlpRig):
    protocol, gate_class = "http/protobuf", HttpGate

    def decide(self, request):
        if self.out():
            return 503, {"retry-after": 7}, b""
        rest, reply = without_bad_points(gzip.decompress(request.body))
        if not rest:
            return 400, {}, b"too old"
        status, headers, _ = request.forward(gzip.compress(rest))
        return status, headers, reply


class GrpcRig(OtlpRig):
    protocol, gate_class = "grpc", GrpcGate

    def decide(self, request, context):
        if self.out():
            status = status_pb2.Status(code=8)
            status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay=Duration(seconds=7)))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "slow down")
        rest, reply = without_bad_points(request)
        if not rest:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "too old")
        self.gate.forward(rest)
        return reply


class FileRig(Rig):
    asks_to_wait, can_refuse = None, False

    @contextmanager
    def running(self, request, pool):
        self.folder = request.getfixturevalue("tmp_path")
        self.path = self.folder / "points"
        self.path.symlink_to("stored")
        self.sink = JsonLinesSink(str(self.path))
        send = self.sink.send
        self.sink.send = lambda *arguments: self.mend() or send(*arguments)
        yield self

    def mend(self):
        self.path.unlink()
        self.path.symlink_to("unmounted/stored" if self.out() else "stored")

    def stored(self):
        points = map(json.loads, (self.folder / "stored").read_text().splitlines())
        return sorted({(point["machine"], point["value"]) for point in points})


@pytest.fixture(params=[OpenSearchRig, HttpRig, GrpcRig, FileRig], ids=lambda rig: rig.__name__)
def rig(request, unique):
    with request.param().running(request, unique) as running:
        yield running


@pytest.mark.parametrize(
    ("outages", "good", "bad"),
    [(0, 3, 0), (2, 3, 0), (0, 0, 2), (2, 3, 2)],
    ids=["succeeds", "fails for now", "fails for good", "a mix"],
)
def test_every_point_is_stored_or_reported(rig, unique, outages, good, bad):
    wanted, refused = {f"ap{n}": n + 0.5 for n in range(good)}, {f"bad{n}": n for n in range(bad)}
    if not rig.can_refuse:  # a file takes any point
        wanted, refused = wanted | refused, {}
    rig.outages, waits = outages, Waits(rig.mend)
    rejections = rig.sink.send(gauges(unique, refused | wanted), waits)
    assert rig.stored() == sorted(wanted.items())
    assert sum(rejection.count for rejection in rejections) == len(refused)
    assert all("too old" in r.detail or "mapper_parsing_exception" in r.detail for r in rejections)
    assert waits.asked == [rig.asks_to_wait] * outages


def test_a_send_never_returns_while_its_destination_is_down(rig, unique):
    rig.outages = 10**6
    with pytest.raises(Failure):
        rig.sink.send(gauges(unique, {"ap1": 1}), Waits(rig.mend))
    assert rig.stored() == []


def test_sending_twice_stores_once(rig, unique):
    for _ in range(2):
        assert rig.sink.send(gauges(unique, {"ap1": 1, "ap2": 2}), Waits()) == []
    assert rig.stored() == [("ap1", 1), ("ap2", 2)]

"""A batch as an OTLP request.

The SDK's instruments can't date a point, and a protobuf object for each point costs several times what writing its
bytes does. So the library writes what points share, once, and the bytes around that are joined here.
"""

import struct
from dataclasses import dataclass, field
from functools import lru_cache

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1 import metrics_pb2 as otlp

from poolstream.core.points import Batch, Family, Metric, Value
from poolstream.sinks.otlp import naming

_NANOSECONDS = 10**9
_FIXED_64, _WITH_LENGTH = 1, 2  # protobuf's wire types
_POINT = otlp.NumberDataPoint
_AS_INT = _POINT.AS_INT_FIELD_NUMBER << 3 | _FIXED_64
_AS_DOUBLE = _POINT.AS_DOUBLE_FIELD_NUMBER << 3 | _FIXED_64
_START_TIME = _POINT.START_TIME_UNIX_NANO_FIELD_NUMBER << 3 | _FIXED_64
_DATA_POINTS = otlp.Gauge.DATA_POINTS_FIELD_NUMBER  # a Sum's too
_pack_integer = struct.Struct("<Bq").pack  # a field's tag, and its value
_pack_double = struct.Struct("<Bd").pack
_CUMULATIVE = otlp.Sum(
    is_monotonic=True, aggregation_temporality=otlp.AGGREGATION_TEMPORALITY_CUMULATIVE
).SerializeToString()


@dataclass(frozen=True)
class _SharedFields:
    """What the points of one of our metrics share in OTLP."""

    identity: tuple[str, str, bool]  # name, unit and is_counter; metrics that agree in these are one OTLP metric
    is_counter: bool
    head: bytes  # the OTLP metric without its points
    attributes: bytes


@dataclass
class _OtlpMetric:
    description: _SharedFields
    points: list[bytes] = field(default_factory=list)


@lru_cache(maxsize=4096)
def _opening(number: int, length: int) -> bytes:
    """Return what comes before a nested message: its field's tag, and its length in groups of seven bits."""
    written = [number << 3 | _WITH_LENGTH]
    while length > 0x7F:
        written.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*written, length])


def _nested(number: int, message: bytes) -> bytes:
    return _opening(number, len(message)) + message


@lru_cache(maxsize=100_000)
def _attribute(key: str, text: str) -> bytes:
    """A data point with this attribute alone. Protobuf merges messages that are joined end to end."""
    point = _POINT()
    point.attributes.add(key=key).value.string_value = text
    return point.SerializeToString()


@lru_cache(maxsize=100)
def _time_and_flags(time: int, ended: bool) -> bytes:
    flags = otlp.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK if ended else 0
    return _POINT(time_unix_nano=time * _NANOSECONDS, flags=flags).SerializeToString()


@lru_cache(maxsize=50_000)
def _describe(metric: Metric) -> _SharedFields:
    name = naming.metric_name(metric)
    unit = naming.unit(metric.unit, metric.kind)
    is_counter = metric.kind == "counter"
    head = otlp.Metric(name=name, unit=unit, description=metric.description or metric.title).SerializeToString()
    attributes = b"".join(_attribute(key, text) for key, text in naming.attributes(metric))
    return _SharedFields((name, unit, is_counter), is_counter, head, attributes)


def _value(value: Value) -> bytes:
    if isinstance(value, str):
        return _attribute("value", value) + _pack_integer(_AS_INT, 1)
    if isinstance(value, int):
        return _pack_integer(_AS_INT, value)
    return _pack_double(_AS_DOUBLE, value)


def _points(family: Family, shared: bytes) -> list[bytes]:
    own = [_attribute("machine", machine) + _value(value) for machine, value in zip(family.machines, family.values)]
    for position, start in enumerate(family.starts or ()):
        if start:
            own[position] += _pack_integer(_START_TIME, start * _NANOSECONDS)
    # The points have only a few different lengths, so what precedes each is built once for each length.
    openings = {size: _opening(_DATA_POINTS, len(shared) + size) + shared for size in set(map(len, own))}
    return [openings[len(point)] + point for point in own]


def _encode_metric(metric: _OtlpMetric) -> bytes:
    points = b"".join(metric.points)
    if metric.description.is_counter:
        data = _nested(otlp.Metric.SUM_FIELD_NUMBER, points + _CUMULATIVE)
    else:
        data = _nested(otlp.Metric.GAUGE_FIELD_NUMBER, points)
    return _nested(otlp.ScopeMetrics.METRICS_FIELD_NUMBER, metric.description.head + data)


def encode(batch: Batch) -> bytes:
    """Return a serialised ExportMetricsServiceRequest."""
    pool = _attribute("pool", batch.pool)
    metrics: dict[tuple[str, str, bool], _OtlpMetric] = {}
    for family in batch.families:
        description = _describe(family.metric)
        if description.identity not in metrics:
            metrics[description.identity] = _OtlpMetric(description)
        shared = _time_and_flags(batch.time, family.ended) + pool + description.attributes
        metrics[description.identity].points += _points(family, shared)
    scope = b"".join(_encode_metric(metric) for metric in metrics.values())
    resource = otlp.ResourceMetrics()
    # Nothing about this worker: stores make labels of these, and a series must survive a rebalance and a replay.
    resource.resource.attributes.add(key="service.name").value.string_value = "poolstream"
    whole = resource.SerializeToString() + _nested(otlp.ResourceMetrics.SCOPE_METRICS_FIELD_NUMBER, scope)
    return _nested(ExportMetricsServiceRequest.RESOURCE_METRICS_FIELD_NUMBER, whole)

"""A batch as an OTLP request.

The SDK's instruments can't date a point, and a protobuf object for each point costs several times what writing its
bytes does. So the library writes what points share, once, and the bytes around that are joined here.
"""

import struct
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
_integer, _real = struct.Struct("<Bq").pack, struct.Struct("<Bd").pack
_CUMULATIVE = otlp.Sum(
    is_monotonic=True, aggregation_temporality=otlp.AGGREGATION_TEMPORALITY_CUMULATIVE
).SerializeToString()


@lru_cache(maxsize=4096)
def _opening(field: int, length: int) -> bytes:
    """What comes before a message of this length inside another."""
    written = [field << 3 | _WITH_LENGTH]
    while length > 0x7F:
        written.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*written, length])


def _nested(field: int, message: bytes) -> bytes:
    return _opening(field, len(message)) + message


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
def _described(metric: Metric) -> tuple[tuple[str, str, bool], bytes, bytes]:
    """Return which OTLP metric this is, that metric without its points, and the attributes that they share."""
    name, unit = naming.metric_name(metric), naming.unit(metric.unit, metric.kind)
    head = otlp.Metric(name=name, unit=unit, description=metric.description or metric.title).SerializeToString()
    shared = b"".join(_attribute(*pair) for pair in naming.attributes(metric))
    return (name, unit, metric.kind == "counter"), head, shared


def _value(value: Value) -> bytes:
    if isinstance(value, str):
        return _attribute("value", value) + _integer(_AS_INT, 1)
    return _integer(_AS_INT, value) if isinstance(value, int) else _real(_AS_DOUBLE, value)


def _points(family: Family, shared: bytes) -> list[bytes]:
    own = [_attribute("machine", machine) + _value(value) for machine, value in zip(family.machines, family.values)]
    if family.starts:
        own = [p + _integer(_START_TIME, start * _NANOSECONDS) if start else p for p, start in zip(own, family.starts)]
    openings = {size: _opening(_DATA_POINTS, len(shared) + size) + shared for size in set(map(len, own))}
    return [openings[len(point)] + point for point in own]


def _metric(head: bytes, counts: bool, points: list[bytes]) -> bytes:
    data = b"".join([*points, _CUMULATIVE * counts])
    field = otlp.Metric.SUM_FIELD_NUMBER if counts else otlp.Metric.GAUGE_FIELD_NUMBER
    return _nested(otlp.ScopeMetrics.METRICS_FIELD_NUMBER, head + _nested(field, data))


def encode(batch: Batch) -> bytes:
    pool, metrics = _attribute("pool", batch.pool), dict[tuple[str, str, bool], tuple[bytes, list[bytes]]]()
    for family in batch.families:
        key, head, attributes = _described(family.metric)
        shared = _time_and_flags(batch.time, family.ended) + pool + attributes
        metrics.setdefault(key, (head, []))[1].extend(_points(family, shared))
    scope = b"".join([_metric(head, counts, points) for (_, _, counts), (head, points) in metrics.items()])
    resource = otlp.ResourceMetrics()
    # Nothing about this worker: stores make labels of these, and a series must survive a rebalance and a replay.
    resource.resource.attributes.add(key="service.name").value.string_value = "poolstream"
    whole = resource.SerializeToString() + _nested(otlp.ResourceMetrics.SCOPE_METRICS_FIELD_NUMBER, scope)
    return _nested(ExportMetricsServiceRequest.RESOURCE_METRICS_FIELD_NUMBER, whole)

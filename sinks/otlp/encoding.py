"""A batch as an OTLP request. The SDK's instruments can't date a point, and its encoder is three times slower."""

from functools import lru_cache

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1 import metrics_pb2 as otlp

from poolstream.core.points import Batch, Family
from poolstream.sinks.otlp import naming

_NANOSECONDS = 10**9


@lru_cache(maxsize=100_000)
def _attribute(key: str, text: str) -> bytes:
    """A data point with this attribute alone. Protobuf merges messages that are joined end to end."""
    point = otlp.NumberDataPoint()
    point.attributes.add(key=key).value.string_value = text
    return point.SerializeToString()


def _add_points(target: otlp.Gauge | otlp.Sum, family: Family, batch: Batch) -> None:
    flags = otlp.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK if family.ended else 0
    shared = otlp.NumberDataPoint(time_unix_nano=batch.time * _NANOSECONDS, flags=flags).SerializeToString()
    shared += b"".join(_attribute(*pair) for pair in [("pool", batch.pool), *naming.attributes(family.metric)])
    add = target.data_points.add
    for machine, value, start in family.rows():
        point = add()
        point.MergeFromString(shared + _attribute("machine", machine))
        if isinstance(value, str):
            point.attributes.add(key="value").value.string_value = value
            point.as_int = 1
        elif isinstance(value, int):
            point.as_int = value
        else:
            point.as_double = value
        if start:
            point.start_time_unix_nano = start * _NANOSECONDS


def encode(batch: Batch) -> bytes:
    request = ExportMetricsServiceRequest()
    resource = request.resource_metrics.add()
    # Nothing about this worker: stores make labels of these, and a series must survive a rebalance and a replay.
    resource.resource.attributes.add(key="service.name").value.string_value = "poolstream"
    scope = resource.scope_metrics.add()
    metrics: dict[tuple[str, str, bool], otlp.Metric] = {}
    for family in batch.families:
        head = family.metric
        key = name, unit, counts = naming.metric_name(head), naming.unit(head.unit, head.kind), head.kind == "counter"
        if key not in metrics:
            metrics[key] = scope.metrics.add(name=name, unit=unit, description=head.description or head.title)
            if counts:
                metrics[key].sum.is_monotonic = True
                metrics[key].sum.aggregation_temporality = otlp.AGGREGATION_TEMPORALITY_CUMULATIVE
        _add_points(metrics[key].sum if counts else metrics[key].gauge, family, batch)
    return request.SerializeToString()

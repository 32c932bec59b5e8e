"""The sink joins a request's bytes itself. They must be the message that the protobuf library would build."""

from hypothesis import example, given
from hypothesis import strategies as st
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1 import metrics_pb2 as otlp

from poolstream.core.points import Batch, Family, Metric
from poolstream.core.times import LATEST_TIME
from poolstream.sinks.otlp import naming
from poolstream.sinks.otlp.encoding import encode

# The long ones take two and three bytes to say their length.
TEXTS = st.sampled_from(["", "a", "a b", "a_b", "pool", "é\0", "x" * 100, "y" * 17_000])
TIMES = st.integers(0, LATEST_TIME - 1)
NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False)


@st.composite
def families(draw):
    kind = draw(st.sampled_from(["gauge", "counter", "rate", "info"]))
    labels = tuple(sorted(draw(st.dictionaries(TEXTS, TEXTS, max_size=2)).items()))
    metric = Metric(draw(TEXTS), kind, labels, unit=draw(TEXTS), title=draw(TEXTS), description=draw(TEXTS))
    rows = draw(
        st.lists(st.tuples(TEXTS, TEXTS if kind == "info" else NUMBERS, st.none() | TIMES), min_size=1, max_size=3)
    )
    machines, values, starts = map(list, zip(*rows))
    return Family(metric, machines, values, starts if kind == "counter" else None, draw(st.booleans()))


def by_the_library(batch):
    request, metrics = ExportMetricsServiceRequest(), {}
    resource = request.resource_metrics.add()
    resource.resource.attributes.add(key="service.name").value.string_value = "poolstream"
    scope = resource.scope_metrics.add()
    for family in batch.families:
        head = family.metric
        key = name, unit, counts = naming.metric_name(head), naming.unit(head.unit, head.kind), head.kind == "counter"
        if key not in metrics:
            metrics[key] = scope.metrics.add(name=name, unit=unit, description=head.description or head.title)
        data = metrics[key].sum if counts else metrics[key].gauge
        if counts:
            data.is_monotonic, data.aggregation_temporality = True, otlp.AGGREGATION_TEMPORALITY_CUMULATIVE
        for machine, value, start in family.rows():
            point = data.data_points.add(time_unix_nano=batch.time * 10**9, start_time_unix_nano=(start or 0) * 10**9)
            point.flags = otlp.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK * family.ended
            text = [("value", value)] * isinstance(value, str)
            for label, given_text in [("pool", batch.pool), *naming.attributes(head), ("machine", machine), *text]:
                point.attributes.add(key=label).value.string_value = given_text
            setattr(point, "as_double" if isinstance(value, float) else "as_int", 1 if text else value)
    return request


@given(st.builds(Batch, TEXTS, TEXTS, TIMES, st.lists(families(), max_size=4)))
@example(Batch("p", "s", 1, [Family(Metric("m", "gauge"), ["h" * n for n in range(300)], list(range(300)))]))
def test_a_request_is_what_the_library_builds(batch):
    assert ExportMetricsServiceRequest.FromString(encode(batch)) == by_the_library(batch)

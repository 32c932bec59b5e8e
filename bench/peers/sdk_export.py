"""Send batches with the SDK's exporter, twice: BATCHES URL COMPRESSION TIME TIME. Print the second's CPU time.

Only `export` is timed, not the building of its argument.
"""

import json
import sys
import time
from pathlib import Path

from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import export as sdk
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

_NANOSECONDS = 10**9


def _metric(name, unit, description, counts, rows, moment):
    points = [
        sdk.NumberDataPoint(labels, start and start * _NANOSECONDS, moment, value) for labels, start, value in rows
    ]
    data = sdk.Sum(points, sdk.AggregationTemporality.CUMULATIVE, True) if counts else sdk.Gauge(points)
    return sdk.Metric(name, description, unit, data)


def _request(batch, moment):
    scope = sdk.ScopeMetrics(InstrumentationScope(""), [_metric(*one, moment * _NANOSECONDS) for one in batch], "")
    return sdk.MetricsData([sdk.ResourceMetrics(Resource({"service.name": "poolstream"}), [scope], "")])


path, url, compression, *moments = sys.argv[1:]
exporter = OTLPMetricExporter(url, timeout=120, compression=Compression(compression))
for moment in moments:
    seconds = 0
    for batch in json.loads(Path(path).read_text()):
        request = _request(batch, int(moment))
        began = time.process_time()
        assert exporter.export(request) is sdk.MetricExportResult.SUCCESS
        seconds += time.process_time() - began
print(seconds)

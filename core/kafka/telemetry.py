"""A worker's measurements of itself. They join the metrics topic, and so reach every store that the pools' do."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import (
    MetricExporter,
    MetricExportResult,
    MetricsData,
    PeriodicExportingMetricReader,
    Sum,
)

from poolstream.core.errors import Failure
from poolstream.core.points import Batch, Family, Metric

Readings = Iterable[tuple[float, dict[str, str]]]

# name: (unit, description)
COUNTERS = {
    "poolstream.messages.processed": ("messages", "Messages that the worker has dealt with"),
    "poolstream.points.written": ("points", "Points and documents that the next stage has acknowledged"),
    "poolstream.drops": (
        "",
        "Messages, points, documents and snapshots that the worker passed over, by `what` and `reason`",
    ),
}
GAUGES = {
    "poolstream.consumer.lag": ("messages", "Messages in the worker's partitions that are not committed yet"),
    "poolstream.source.age": ("seconds", "Time since the source's last complete snapshot"),
    "poolstream.poll.duration": ("seconds", "How long the source's last poll took"),
    "poolstream.poll.missed": ("polls", "Polls skipped since the producer started, as the one before ran over"),
    "poolstream.poll.unreadable": ("records", "Records of the last poll that could not be read"),
    "poolstream.spool.size": ("bytes", "What was waiting in the source's spool at its last poll"),
    "poolstream.spool.dropped": ("snapshots", "Snapshots that the spool has lost since the producer started"),
}


def _metrics_in(data: MetricsData) -> Iterable[Any]:
    for resource in data.resource_metrics:
        for scope in resource.scope_metrics:
            yield from scope.metrics


class _ToBatches(MetricExporter):
    def __init__(self, role: str, name: str, publish: Callable[[Batch], None]) -> None:
        super().__init__()
        self._role = role
        self._name = name
        self._publish = publish
        self._last_time = 0

    def _pool_and_family(self, measured: Any, point: Any) -> tuple[str, Family]:
        """Convert one data point of one of the SDK's metrics."""
        labels = {"role": self._role, **point.attributes}
        pool = labels.pop("pool", "")
        is_counter = isinstance(measured.data, Sum)
        metric = Metric(
            measured.name,
            "counter" if is_counter else "gauge",
            tuple(sorted(labels.items())),
            unit=measured.unit or "",
            group="poolstream",
            description=measured.description or "",
        )
        starts = [point.start_time_unix_nano // 10**9] if is_counter else None
        return pool, Family(metric, [self._name], [point.value], starts)

    def export(self, metrics_data: MetricsData, timeout_millis: float = 0, **_: Any) -> MetricExportResult:
        by_pool = defaultdict(list)
        for measured in _metrics_in(metrics_data):
            for point in measured.data.data_points:
                pool, family = self._pool_and_family(measured, point)
                by_pool[pool].append(family)
        now = int(time.time())
        if now == self._last_time:  # as at a stop; Prometheus would refuse a second value for that time
            now += 1
        self._last_time = now
        try:
            for pool, families in by_pool.items():
                self._publish(Batch(pool, self._role, now, families))
        except Failure:  # the worker reports Kafka's trouble itself, and the counters lose nothing by a missed turn
            return MetricExportResult.FAILURE
        return MetricExportResult.SUCCESS

    def force_flush(self, timeout_millis: float = 0) -> bool:
        return True

    def shutdown(self, timeout_millis: float = 0, **_: Any) -> None:
        """There is nothing to release."""


class Telemetry:
    """Counts and gauges a worker's work, and publishes the figures every `interval` seconds."""

    def __init__(self, role: str, name: str, interval: int, publish: Callable[[Batch], None]) -> None:
        reader = PeriodicExportingMetricReader(_ToBatches(role, name, publish), interval * 1000)
        self._provider = MeterProvider([reader], shutdown_on_exit=False)
        self._meter = self._provider.get_meter("poolstream")
        self._counters = {name: self._meter.create_counter(name, *texts) for name, texts in COUNTERS.items()}

    def count(self, name: str, amount: int = 1, **labels: str) -> None:
        self._counters[name].add(amount, labels)

    def dropped(self, what: str, reason: str, amount: int = 1, **labels: str) -> None:
        self.count("poolstream.drops", amount, what=what, reason=reason, **labels)

    def watch(self, name: str, read: Callable[[], Readings]) -> None:
        def observe(_: CallbackOptions) -> list[Observation]:
            return [Observation(value, labels) for value, labels in read()]

        self._meter.create_observable_gauge(name, [observe], *GAUGES[name])

    def close(self) -> None:
        """Publish the last counts, unless Kafka is slow to take them."""
        last = threading.Thread(target=self._provider.shutdown, daemon=True)
        last.start()
        last.join(3)

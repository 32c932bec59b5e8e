"""Points as a /metrics endpoint."""

import logging
import threading
import time
from collections.abc import Iterable

import prometheus_client
from prometheus_client.metrics_core import Metric as MetricFamily

from poolstream.core.backoff import Backoff
from poolstream.core.config import Config
from poolstream.core.errors import SetupError
from poolstream.core.health import host_and_port
from poolstream.core.points import Batch
from poolstream.core.raw import MAX_AHEAD, WORKFLOWS, is_workflow
from poolstream.core.registry import source_intervals, worker_roles
from poolstream.sinks.prometheus.config import Prometheus
from poolstream.sinks.prometheus.latest import LatestPoints, ServedPoint
from poolstream.sinks.prometheus.naming import exposed
from poolstream.sinks.sink import Rejection, Sink, exported_to

log = logging.getLogger("poolstream")
_MISSED_POLLS = 3
_SHORTEST_LIFETIME = 60
_LIFETIME_OF_UNKNOWN = 900  # three polls of a queue, the slowest source by default


class _Lifetimes:
    """For how many seconds each source's points are served."""

    def __init__(self, stale_after: int | None, config: Config) -> None:
        self._stale_after = stale_after
        self._of_workers = _three_times(config.monitoring.interval)
        self._of_sources: dict[tuple[str, str], int] = {}
        for name, pool in config.pools.items():
            polled = pool.model_copy(update={"files": []})  # nothing says how often dumps are handed over
            for source, interval in source_intervals(polled).items():
                self._of_sources[name, source] = _three_times(interval)

    def of(self, pool: str, source: str) -> int:
        if self._stale_after:
            return self._stale_after
        if source in worker_roles():
            return self._of_workers
        if is_workflow(source):
            source = WORKFLOWS
        return self._of_sources.get((pool, source), _LIFETIME_OF_UNKNOWN)

    def longest(self) -> int:
        return self._stale_after or max(_LIFETIME_OF_UNKNOWN, self._of_workers, *self._of_sources.values())


def _three_times(interval: int) -> int:
    return max(_SHORTEST_LIFETIME, _MISSED_POLLS * interval)


def _families(points: Iterable[ServedPoint]) -> list[MetricFamily]:
    """Samples carry no time, so that Prometheus marks a series stale as soon as it is left out."""
    families: dict[str, MetricFamily] = {}
    for point in points:
        metric = exposed(point.metric)
        if metric.name not in families:
            if metric.is_counter:
                families[metric.name] = MetricFamily(metric.name.removesuffix("_total"), metric.help, "counter")
            else:
                families[metric.name] = MetricFamily(metric.name, metric.help, "gauge")
        labels = {"pool": point.pool, "machine": point.machine, **dict(metric.labels)}
        if isinstance(point.value, str):
            families[metric.name].add_sample(metric.name, labels | {"value": point.value}, 1)
        else:
            families[metric.name].add_sample(metric.name, labels, point.value)
    return list(families.values())


class PrometheusSink(Sink):
    """It serves from memory, and never waits. A point counts as delivered once it is there to be scraped."""

    name = "prometheus"

    def __init__(self, settings: Prometheus, config: Config) -> None:
        lifetimes = _Lifetimes(settings.stale_after, config)
        # A little more, so that a snapshot which is cut off by the start of the look-back is stale already.
        self.look_back = lifetimes.longest() + MAX_AHEAD
        self._latest = LatestPoints(lifetimes.of)
        self._lock = threading.Lock()
        registry = prometheus_client.CollectorRegistry()
        registry.register(self)
        host, port = host_and_port(settings.listen)
        try:
            self._server, _ = prometheus_client.start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            raise SetupError(f"sinks.prometheus.listen: can't listen at {settings.listen}: {error}") from None
        log.info("serving /metrics at %s, port %d", host, self._server.server_port)

    def wanted(self, batch: Batch) -> Batch:
        return exported_to("otlp", batch)

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        with self._lock:
            self._latest.add(batch, time.time())
        return []

    def collect(self) -> list[MetricFamily]:
        """The client library calls this for each scrape."""
        with self._lock:
            points = list(self._latest.fresh(time.time()))
        return _families(points)

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def make_sink(settings: Prometheus, config: Config) -> Sink:
    return PrometheusSink(settings, config)

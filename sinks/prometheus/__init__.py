"""The Prometheus sink: a /metrics endpoint for sites that scrape."""

from poolstream.core.registry import SinkType

PROMETHEUS = SinkType(
    name="prometheus",
    settings="poolstream.sinks.prometheus.config:Prometheus",
    make="poolstream.sinks.prometheus.sink:make_sink",
    check="poolstream.sinks.prometheus.checks:check",
    libraries=("prometheus_client",),
    store="otlp",  # ExportMetric's "prometheus"
    takes_the_past=False,
    example=('listen = "127.0.0.1:9464"', "# Prometheus scrapes /metrics there"),
)

"""The OTLP sink."""

from poolstream.core.registry import SinkType

OTLP = SinkType(
    name="otlp",
    settings="poolstream.sinks.otlp.config:Otlp",
    make="poolstream.sinks.otlp.sink:make_sink",
    check="poolstream.sinks.otlp.checks:check",
    libraries=("httpx", "opentelemetry", "grpc"),
    store="otlp",
    example=('endpoint = "http://localhost:4318"', "# Prometheus's is http://HOST:9090/api/v1/otlp"),
    init_option="Deliver to this OTLP receiver, over HTTP.",
)

"""The table [sinks.otlp]."""

from typing import Literal

from poolstream.core.config_values import Seconds, Secret, Store, Url


class Otlp(Store):
    """What is not set here comes from the OTEL_EXPORTER_OTLP_* variables."""

    endpoint: Url | None = None
    protocol: Literal["http/protobuf", "grpc"] | None = None
    compression: Literal["gzip", "none"] | None = None
    timeout: Seconds | None = None
    headers: dict[str, str] = {}
    secret_headers: dict[str, Secret] = {}

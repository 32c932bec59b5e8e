"""Send a request over HTTP or gRPC, and read the reply. The SDK's exporters report success for rejected points."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceResponse

from poolstream.sinks import web
from poolstream.sinks.otlp.settings import ExportSettings
from poolstream.sinks.sink import TooLarge, TryLater

# Takes a request, and returns how many points were rejected and the receiver's words on that.
Transport = Callable[[bytes], tuple[int, str]]
_PROTOBUF = "application/x-protobuf"
_EXPORT = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"


class RequestRejected(Exception):
    """The receiver will never take this request."""


def _outcome(reply: bytes) -> tuple[int, str]:
    try:
        partial = ExportMetricsServiceResponse.FromString(reply).partial_success
    except DecodeError:
        raise TryLater("the reply is not OTLP's; check the endpoint") from None
    return partial.rejected_data_points, partial.error_message


def connect(settings: ExportSettings) -> Transport:
    if settings.protocol == "grpc":
        return over_grpc(settings)
    return over_http(settings)


def over_http(settings: ExportSettings) -> Transport:
    headers = settings.headers | ({"content-encoding": "gzip"} if settings.gzip else {})
    session = web.client(settings.url, settings.tls, settings.timeout, headers)

    def send(request: bytes) -> tuple[int, str]:
        body = gzip.compress(request, 1) if settings.gzip else request
        reply = web.request(session, "POST", settings.url, body, _PROTOBUF)
        is_protobuf = reply.headers.get("content-type", "").startswith(_PROTOBUF)
        if reply.is_success and (is_protobuf or reply.content.strip() in (b"", b"{}")):
            return _outcome(reply.content if is_protobuf else b"")
        if reply.is_success:  # a login page, say
            raise web.try_later(reply, "the reply is not OTLP's; check the endpoint")
        try:
            detail = status_pb2.Status.FromString(reply.content).message if is_protobuf else reply.text
        except DecodeError:
            detail = reply.text
        if reply.status_code == 400 and "too large" in detail:  # the Collector's answer to an oversized body
            raise TooLarge
        if reply.status_code in (400, 409, 422, 500):
            raise RequestRejected(str(web.try_later(reply, detail)))
        raise web.try_later(reply, detail)

    return send


def _retry_delay(error: Any) -> float | None:
    for key, value in error.trailing_metadata() or ():
        if key != "grpc-status-details-bin":
            continue
        for detail in status_pb2.Status.FromString(value).details:
            info = error_details_pb2.RetryInfo()
            if detail.Unpack(info):
                return float(info.retry_delay.ToTimedelta().total_seconds())
    return None


def _read_if_given(path: str | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


def over_grpc(settings: ExportSettings) -> Transport:
    import grpc  # it takes a tenth of a second, and starts threads

    url = urlsplit(settings.url)
    tls = settings.tls
    default_port = 443 if url.scheme == "https" else 4317
    target = url.netloc if url.port else f"{url.netloc}:{default_port}"
    options = [("grpc.max_reconnect_backoff_ms", 5000)]
    if url.scheme == "https":
        tls.context()  # for its clear errors about the files
        credentials = grpc.ssl_channel_credentials(
            root_certificates=_read_if_given(tls.ca_file),
            private_key=_read_if_given(tls.key_file or tls.cert_file),
            certificate_chain=_read_if_given(tls.cert_file),
        )
        channel = grpc.secure_channel(target, credentials, options)
    else:
        channel = grpc.insecure_channel(target, options)
    export: Any = channel.unary_unary(_EXPORT)
    compression = grpc.Compression.Gzip if settings.gzip else None
    metadata = tuple(settings.headers.items())

    def send(request: bytes) -> tuple[int, str]:
        try:
            return _outcome(export(request, timeout=settings.timeout, metadata=metadata, compression=compression))
        except grpc.RpcError as failure:
            error: Any = failure
            code = error.code().name
            detail = error.details() or ""
            delay = _retry_delay(error)
            if code == "RESOURCE_EXHAUSTED" and delay is None and "larger than" in detail:
                raise TooLarge from None
            if code in ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "ALREADY_EXISTS", "INTERNAL"):
                raise RequestRejected(f"gRPC {code}: {detail[:300]}") from None
            raise TryLater(f"gRPC {code}: {detail[:300]}", delay) from None

    return send

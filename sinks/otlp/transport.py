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
        for detail in status_pb2.Status.FromString(value).details if key == "grpc-status-details-bin" else ():
            if detail.Unpack(info := error_details_pb2.RetryInfo()):
                return float(info.retry_delay.ToTimedelta().total_seconds())
    return None


def over_grpc(settings: ExportSettings) -> Transport:
    import grpc  # it takes a tenth of a second, and starts threads

    url, tls = urlsplit(settings.url), settings.tls
    target = url.netloc if url.port else f"{url.netloc}:{443 if url.scheme == 'https' else 4317}"
    options = [("grpc.max_reconnect_backoff_ms", 5000)]
    if url.scheme == "https":
        tls.context()  # for its clear errors about the files
        files = (tls.ca_file, tls.key_file or tls.cert_file, tls.cert_file)
        credentials = grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in files))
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
            code, detail, delay = error.code().name, error.details() or "", _retry_delay(error)
            if code == "RESOURCE_EXHAUSTED" and delay is None and "larger than" in detail:
                raise TooLarge from None
            if code in ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "ALREADY_EXISTS", "INTERNAL"):
                raise RequestRejected(f"gRPC {code}: {detail[:300]}") from None
            raise TryLater(f"gRPC {code}: {detail[:300]}", delay) from None

    return send

"""What `doctor` tries of an OTLP receiver, and what it knows of Prometheus as one."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from poolstream.core.findings import Finding
from poolstream.sinks import web
from poolstream.sinks.otlp import transport
from poolstream.sinks.otlp.config import Otlp
from poolstream.sinks.otlp.settings import ExportSettings, resolve
from poolstream.sinks.sink import TooLarge, TryLater

_OTLP_PATH = "/api/v1/otlp"
_SIGNAL_PATH = "/v1/metrics"
_RECEIVER_FLAG = "--web.enable-otlp-receiver"
_FAILED_WRITES = re.compile(r"^prometheus_tsdb_wal_writes_failed_total (\d[\d.e+]*)$", re.MULTILINE)


def _root(url: str) -> str:
    """Return the server's own address, with any path that a proxy puts in front."""
    parts = urlsplit(url)
    path = parts.path.removesuffix(_SIGNAL_PATH).partition("/api/v1")[0]
    return parts._replace(path=path.rstrip("/"), query="", fragment="").geturl()


def fix_for_prometheus(settings: ExportSettings) -> str | None:
    """Return what to change if the server that refused an empty request is a Prometheus."""
    if settings.protocol == "grpc":
        return None
    endpoint = _root(settings.url) + _OTLP_PATH
    setting = f'set sinks.otlp.endpoint = "{endpoint}"'
    try:
        transport.over_http(replace(settings, url=endpoint + _SIGNAL_PATH))(b"")
    except (TryLater, TooLarge, transport.RequestRejected) as trouble:
        if _RECEIVER_FLAG in str(trouble):
            return f"start Prometheus with {_RECEIVER_FLAG}, and {setting}"
        return None
    return f"this is Prometheus's kind of receiver: {setting}"


def failed_writes(settings: ExportSettings) -> Finding | None:
    """Prometheus answers 200 even if it could not commit the points. Only its own counter shows that."""
    if not urlsplit(settings.url).path.endswith(_OTLP_PATH + _SIGNAL_PATH):
        return None
    with web.client(settings.url, settings.tls, settings.timeout, settings.headers) as session:
        try:
            reply = web.request(session, "GET", f"{_root(settings.url)}/metrics", b"", "text/plain")
        except (TryLater, TooLarge):  # a proxy may pass on only the OTLP path
            return None
    match = _FAILED_WRITES.search(reply.text)
    if match is None or float(match[1]) == 0:
        return None
    count = round(float(match[1]))
    problem = f"{count} writes to Prometheus's log have failed since it started, and it acknowledged those points"
    fix = "see to its disk, and then fill the hole with `poolstream replay --sink otlp`"
    return Finding("warning", "sinks/otlp", problem, fix)


def check(config: Otlp) -> Iterator[Finding]:
    settings = resolve(config.model_copy(update={"timeout": min(config.timeout or 15, 15)}), os.environ)
    try:
        send = transport.connect(settings)
        send(b"")
    except (TryLater, TooLarge, transport.RequestRejected) as trouble:
        fix = (
            "check sinks.otlp.endpoint and protocol; by custom, HTTP is on port 4318 and gRPC on 4317, "
            "and Prometheus takes only HTTP, at http://HOST:9090/api/v1/otlp"
        )
        if str(trouble).startswith("HTTP "):  # something answers there
            fix = fix_for_prometheus(settings) or fix
        yield Finding("failed", "sinks/otlp", f"{settings.url}: {trouble}", fix)
    else:
        yield Finding("ok", "sinks/otlp", f"{settings.url} takes an empty request over {settings.protocol}")
        if finding := failed_writes(settings):
            yield finding

"""What `doctor` tries of the Prometheus sink: that it could listen."""

import errno
import socket
from collections.abc import Iterator

from poolstream.core.findings import Finding
from poolstream.core.health import host_and_port
from poolstream.sinks.prometheus.config import Prometheus

_SUBJECT = "sinks/prometheus"


def check(settings: Prometheus) -> Iterator[Finding]:
    host, port = host_and_port(settings.listen)
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            fix = "unless that is this sink, change sinks.prometheus.listen"
            yield Finding("warning", _SUBJECT, f"something listens at {host}, port {port}, already", fix)
        else:
            fix = "give sinks.prometheus.listen an address of this host"
            yield Finding("failed", _SUBJECT, f"can't listen at {settings.listen}: {error}", fix)
    else:
        yield Finding("ok", _SUBJECT, f"/metrics can be served at {host}, port {port}")

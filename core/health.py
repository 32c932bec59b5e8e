"""An HTTP endpoint that tells a supervisor or a probe whether a role is doing its work."""

import logging
import socket
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson

from poolstream.core.errors import SetupError

log = logging.getLogger("poolstream")


def host_and_port(address: str) -> tuple[str, int]:
    """Read [HOST:]PORT, in which no host means loopback. Raise ValueError for anything else."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 2**16):
        raise ValueError(f"{port!r} is not a port number")
    return host.strip("[]") or "127.0.0.1", int(port)


def serve_health(address: str, problems: Callable[[], list[str]]) -> None:
    """Answer GET /health at [HOST:]PORT until the process ends: 200 while there are no problems, else 503."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/health":
                self.send_error(404, "Only /health is here")
                return
            found = problems()
            body = orjson.dumps({"healthy": not found, "problems": found}) + b"\n"
            self.send_response(503 if found else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            log.debug(format, *args)

    class Ipv6Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6

    try:
        host, port = host_and_port(address)
        server_class = Ipv6Server if ":" in host else ThreadingHTTPServer
        server = server_class((host, port), Handler)
    except (OSError, ValueError) as error:
        raise SetupError(f"can't serve health at {address!r}, which should be [HOST:]PORT: {error}") from None
    threading.Thread(target=server.serve_forever, name="health", daemon=True).start()

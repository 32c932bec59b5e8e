"""`poolstream serve`, and the server beside `run --serve`."""

import asyncio
import logging
import multiprocessing
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from poolstream.cli import logs
from poolstream.cli.running.runtime import stop_on_signals
from poolstream.core.config import Config
from poolstream.core.errors import SetupError
from poolstream.core.health import host_and_port
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.database import Database, open_database
from poolstream.sinks.archive.folder import Folder
from poolstream.views.web.guard import is_loopback

log = logging.getLogger("poolstream")

_SECONDS_TO_ASK = 10  # from connecting, or from the last answer, until the next request's headers are all there
_MOST_CONNECTIONS = 800  # under the usual limit of 1,024 open files
_MEMORY = "250MB"  # for SQL
_NICENESS = 10
_RESTART_PAUSE = 5


class _Impatient(H11Protocol):
    """uvicorn waits for ever for a request's headers, so clients that send none could take every connection."""

    _deadline: asyncio.TimerHandle | None = None

    def _expect_request(self) -> None:
        last = self.cycle

        def close_if_none_came() -> None:
            if self.cycle is last and not self.transport.is_closing():
                self.transport.write(b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
                self.transport.close()

        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(_SECONDS_TO_ASK, close_if_none_came)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def on_response_complete(self) -> None:
        self._expect_request()
        super().on_response_complete()


class Listener:
    """A bound socket, with all that can be wrong in the settings found before anything is served."""

    def __init__(self, config: Config, listen: str | None) -> None:
        self._config = config
        settings = config.serve
        Folder(needed_archive(config).path).exists()  # a later format is refused
        address = listen or settings.listen
        try:
            host, port = host_and_port(address)
        except ValueError as error:
            raise SetupError(f"can't listen at {address!r}, which should be [HOST:]PORT: {error}") from None
        if not (is_loopback(host) or settings.password or settings.proxy_authenticates):
            raise SetupError(
                f'{host} is not loopback, so [serve] needs `password = {{ file = "PATH" }}`, or else '
                "`proxy_authenticates = true` if only a proxy that does so can reach it"
            )
        self._password = settings.password.read() if settings.password else None
        self._hosts = list(settings.hosts)
        if host not in ("0.0.0.0", "::"):
            self._hosts.append(host)
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=_MOST_CONNECTIONS)
        except OSError as error:
            raise SetupError(f"can't listen at {address}: {error.strerror or error}") from None
        shown = f"[{host}]" if ":" in host else host
        log.info("serving at http://%s:%d/", shown, self._socket.getsockname()[1])

    def server(self, database: Database) -> uvicorn.Server:
        from poolstream.cli.viewing.archived import is_recording
        from poolstream.cli.viewing.feeds import expected_sources
        from poolstream.views.web.app import make_app
        from poolstream.views.web.visit import Site

        config = self._config
        site = Site(config, expected_sources(config.pools), is_recording(config))
        settings = uvicorn.Config(
            make_app(site, database, self._hosts, self._password),
            http=_Impatient,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=3,
        )
        return uvicorn.Server(settings)

    def serve(self) -> None:
        stop_on_signals()  # uvicorn raises the signal again once it has stopped, which would else end us with it
        with open_database(memory=_MEMORY) as database:
            self.server(database).run([self._socket])

    def _serve_for_parent(self) -> None:
        logs.set_up(timed=True)
        os.nice(_NICENESS)
        parent = multiprocessing.parent_process()
        assert parent is not None

        def end_with_parent() -> None:
            parent.join()
            os._exit(0)

        threading.Thread(target=end_with_parent, daemon=True).start()
        self.serve()

    @contextmanager
    def in_child(self, stopping: threading.Event) -> Iterator[None]:
        """Serve from a process of lower priority, so that no page can hold up a poll, nor take its memory."""
        done = threading.Event()

        def supervise() -> None:
            while not (done.is_set() or stopping.is_set()):
                child = multiprocessing.get_context("spawn").Process(target=self._serve_for_parent, daemon=True)
                child.start()
                while child.is_alive() and not done.wait(0.5):
                    pass
                if not (done.is_set() or stopping.is_set()):
                    log.error("the server ended with status %s, and is started again", child.exitcode)
                    done.wait(_RESTART_PAUSE)
                child.kill()

        thread = threading.Thread(target=supervise, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

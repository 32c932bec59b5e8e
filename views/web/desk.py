"""Work out pages' data, a few at a time and within a time limit. Viewers of one page share one answer."""

import asyncio
import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import duckdb
import msgspec

from poolstream.core.errors import Failure, SetupError
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.database import Database
from poolstream.sinks.archive.folder import Folder
from poolstream.sinks.archive.inbox import INBOX
from poolstream.sinks.archive.reading import Archive, look_at
from poolstream.sinks.archive.results.arrivals import DecodedPoints
from poolstream.sinks.archive.results.points import POINTS
from poolstream.views.site.archived import span
from poolstream.views.web.visit import NotFound, Site, Times, Visit, window_of

log = logging.getLogger("poolstream")

_THREADS = 2
_MOST_WAITING = 20  # different answers
_MOST_KEPT_BYTES = 30 * 2**20
_MOST_KEPT = 500
_ALWAYS_FRESH = 3  # seconds for which an answer serves although the archive has changed
_FRESH = 30  # and although the present has moved on

Build = Callable[[Visit], Any]


class Answer(NamedTuple):
    status: int
    body: bytes  # JSON; a refusal has its reason as `detail`
    title: str
    summary: str = ""  # a sentence for the preview of a link


def refusal(status: int, detail: str) -> Answer:
    return Answer(status, msgspec.json.encode({"detail": detail}), "Not found" if status == 404 else "Refused", detail)


@dataclass
class _Order:
    """An answer that is waiting, under way or ready."""

    version: Hashable
    placed: float = field(default_factory=time.monotonic)
    answer: "asyncio.Task[Answer] | None" = None
    database: Database | None = None
    is_abandoned: bool = False

    def ready(self) -> Answer | None:
        return self.answer.result() if self.answer and self.answer.done() else None


class Desk:
    """`answer` is for the event loop's thread."""

    def __init__(self, site: Site, database: Database) -> None:
        self._site = site
        self._folder = Folder(needed_archive(site.config).path)
        self._database = database  # it remembers the files' footers, of which a year has a thousand
        self._threads = ThreadPoolExecutor(_THREADS, "page")
        self._orders: OrderedDict[Hashable, _Order] = OrderedDict()
        self._span: tuple[Hashable, tuple[int, int] | None] | None = None
        self._decoded = DecodedPoints()
        self._finding_span = threading.Lock()

    def _version(self) -> Hashable:
        """Return something that changes with each commit to the archive."""
        changes = []
        for layout in (INBOX, POINTS):
            with suppress(OSError):
                changes.append(os.stat(self._folder.path / layout.name / "_delta_log").st_mtime_ns)
        return tuple(changes)

    def _span_of(self, archive: Archive, version: Hashable) -> tuple[int, int] | None:
        with self._finding_span:
            if self._span is None or self._span[0] != version:
                self._span = version, span(archive)
            return self._span[1]

    def _work_out(self, order: _Order, times: Times, build: Build) -> Answer:
        try:
            with self._database.cursor() as database, look_at(self._folder, database, self._decoded) as archive:
                order.database = database
                window = window_of(self._site, times, self._span_of(archive, order.version))
                data = build(Visit(self._site, archive, window))
        except NotFound as error:
            return refusal(404, str(error))
        except SetupError as error:
            return refusal(400, "; ".join(error.faults))
        except (Failure, OSError) as error:
            if not order.is_abandoned:
                log.error("%s", error)
            return refusal(503, "the archive can't be read for this page; the server's log says why")
        return Answer(200, msgspec.json.encode(data), data.page.title, getattr(data, "verdict", ""))

    async def _fill(self, order: _Order, times: Times, build: Build) -> Answer:
        seconds = self._site.config.serve.timeout
        work = asyncio.get_running_loop().run_in_executor(self._threads, self._work_out, order, times, build)
        try:
            return await asyncio.wait_for(work, seconds)
        except TimeoutError:
            order.is_abandoned = True
            if order.database:
                with suppress(duckdb.Error):  # it has just ended
                    order.database.interrupt()
            return refusal(
                503, f"this page takes more than {seconds} s; choose a shorter range, or raise serve.timeout"
            )
        except Exception:
            log.exception("a page failed")
            return refusal(500, "this page failed; the server's log says why")

    def _is_fresh(self, order: _Order, version: Hashable) -> bool:
        age = time.monotonic() - order.placed
        answer = order.ready()
        if answer is None or age < _ALWAYS_FRESH:
            return True
        return age < _FRESH and order.version == version and answer.status < 500

    def _forget_the_oldest(self) -> None:
        sizes = {key: len(answer.body) for key, order in self._orders.items() if (answer := order.ready())}
        kept = sum(sizes.values())
        for key, size in sizes.items():
            if kept > _MOST_KEPT_BYTES or len(self._orders) > _MOST_KEPT:
                del self._orders[key]
                kept -= size

    async def answer(self, subject: Hashable, times: Times, build: Build) -> Answer:
        """`subject` tells one `build` from another."""
        key = subject, times
        version = self._version()
        order = self._orders.get(key)
        if order is None or not self._is_fresh(order, version):
            if sum(other.ready() is None for other in self._orders.values()) >= _MOST_WAITING:
                return refusal(503, "the server is busy with other pages; try again in a moment")
            self._forget_the_oldest()
            order = _Order(version)
            order.answer = asyncio.create_task(self._fill(order, times, build))
            self._orders.pop(key, None)
            self._orders[key] = order
        assert order.answer is not None
        return await asyncio.shield(order.answer)  # a viewer who leaves must not end the others' wait

"""Dumps as they appear in a folder, for a pool that can only hand over files."""

import logging
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

import msgspec

from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.errors import Failure
from poolstream.core.points import Time
from poolstream.core.raw import COLLECTOR, EPOCHS, HISTORY
from poolstream.core.times import format_time
from poolstream.producers.context import SourceContext
from poolstream.producers.files.dump_time import SLACK
from poolstream.producers.files.dumps import Dump, FileSource, find_files, inspect_dump, read_dump
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.poll import Poll, Source

log = logging.getLogger("poolstream")
_SAVE_EVERY = 100  # dumps of a backlog; the position lists every file, so it may be long


class FolderPosition(msgspec.Struct):
    files: dict[str, str] = {}  # each file that has been dealt with, and its size and time of modification then
    newest: dict[str, Time] = {}  # by kind of dump


def _key(file: str) -> str:
    """A file's name need not be UTF-8, and JSON must be."""
    return os.fsencode(file).decode(errors="backslashreplace")


def _is_temporary(error: Exception) -> bool:
    """Whether the machine is at fault, as with too many open files, and not the file's content."""
    cause = error if isinstance(error, OSError) else error.__context__
    return isinstance(cause, OSError) and cause.errno is not None


class FollowedFiles:
    """The source for `files` with `follow`. Each new or changed file is one poll."""

    name = COLLECTOR
    endless = True
    perishable = False

    def __init__(self, pool: str, settings: Pool, folder: Path) -> None:
        self.pool = pool
        self._settings = settings
        self.checkpoint = Checkpoint(folder, pool, "files", FolderPosition)
        self._first_release = Checkpoint[int](folder, pool, COLLECTOR, int)
        self._go_to(self.checkpoint.load())
        self._broken: dict[str, str] = {}  # like FolderPosition.files
        self._log = QuietLog(3600)

    def _go_to(self, position: FolderPosition | None) -> None:
        self._position = position or FolderPosition()
        self._done_until = 0
        newest = self._first_release.load() if position is None else None
        if newest:
            # That checkpoint is one time for all dumps, which a single ad could move far into the future.
            self._done_until = min(newest, int(self._first_release.path.stat().st_mtime))

    def rewind(self) -> None:
        fallback = self.checkpoint.load_fallback()
        self._go_to(fallback)
        self.checkpoint.save_or_raise(fallback)

    def problem(self) -> None:
        return None

    def _complain(self, file: str, signature: str, error: Exception) -> None:
        if _is_temporary(error):
            self._log.warn(file, f"{error}; will try again")
        else:
            log.warning("%s; it is left out until it changes", error)
            self._broken[_key(file)] = signature

    def _arrivals(self) -> list[tuple[Dump, str]]:
        """Return the new dumps with their signatures, oldest first."""
        files = find_files(self._settings.files, required=False)
        if files:  # an empty folder may only be unmounted, so its files must not be forgotten
            present = set(map(_key, files))
            self._position.files = {key: value for key, value in self._position.files.items() if key in present}
        arrivals = []
        for file in files:
            signature = ""
            try:
                status = os.stat(file)
                signature = f"{status.st_size}@{status.st_mtime_ns}"
                if signature in (self._position.files.get(_key(file)), self._broken.get(_key(file))):
                    continue
                dump = inspect_dump(file)
            except (Failure, OSError) as error:
                self._complain(file, signature, error)
                continue
            if dump is None or dump.time <= self._done_until:
                self._position.files[_key(file)] = signature
            elif dump.time > time.time() + SLACK:  # it would make every true dump until then look old
                self._log.warn(file, f"{file}: it is dated {format_time(dump.time)}, and waits until then")
            else:
                arrivals.append((dump, signature))
        return sorted(arrivals)

    def _in_order(self, arrivals: list[tuple[Dump, str]]) -> list[tuple[Dump, str]]:
        """Leave out each snapshot that is no newer than the last of its kind. Events always count."""
        newest = dict(self._position.newest)
        wanted = []
        for dump, signature in arrivals:
            if dump.source in (HISTORY, EPOCHS) or dump.time > newest.get(dump.source, 0):
                newest[dump.source] = dump.time
                wanted.append((dump, signature))
            else:
                last = format_time(newest[dump.source])
                log.warning("%s: left out, as it is no newer than the %s dump of %s", dump.file, dump.source, last)
                self._position.files[_key(dump.file)] = signature
        return wanted

    def _new_polls(self, stopping: Event) -> Iterator[Poll]:
        wanted = self._in_order(self._arrivals())
        for number, (dump, signature) in enumerate(wanted, 1):
            if stopping.is_set():
                return
            try:
                poll = read_dump(dump, self._settings.redact)
            except Failure as error:
                self._complain(dump.file, signature, error)
                continue
            self._position.files[_key(dump.file)] = signature
            self._position.newest[dump.source] = dump.time
            if number == len(wanted) or number % _SAVE_EVERY == 0:
                reached = FolderPosition(dict(self._position.files), dict(self._position.newest))
                poll = replace(poll, acknowledge=partial(self.checkpoint.save, reached))
            yield poll

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        while not stopping.is_set():
            try:
                yield from self._new_polls(stopping)
            except OSError as error:  # such as too many open files, while a folder is searched
                self._log.warn(
                    "search", f"{self.pool}: can't search {error.filename}: {error.strerror}; will try again"
                )
            if once or stopping.wait(self._settings.interval):
                return


def make_sources(context: SourceContext) -> list[Source]:
    settings = context.settings
    if settings.follow:
        return [FollowedFiles(context.pool, settings, context.state_folder)]
    return [FileSource(context.pool, settings.files, settings.redact)]

"""A schedd's history file, tailed on its host across rotations."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

from poolstream.core import ads
from poolstream.core.adfiles import long_form
from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.raw import HISTORY, Chunk, Gap, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.checkpoints import Checkpoint
from poolstream.producers.poll import Poll, pack_jobs, with_the_rest
from poolstream.producers.projection import history_projection, projected
from poolstream.producers.timed import TimedSource, new_poll

_PIECE_BYTES = 790_000  # about a chunk; much more, and each pass over the jobs would miss the processor's cache
_INSTALMENT = 3  # chunks; their documents about fill a bulk request
_MARK_BYTES = 256
_ROTATED = r"\.\d{8}T\d{6}"


class Position(msgspec.Struct, frozen=True):
    """The end of the last job that was delivered. A file is known by its content: names and inodes are reused."""

    offset: int
    mark: str  # a hash of the bytes before the offset, which hold that job's banner
    finished: int


def _mark(file: BinaryIO, offset: int) -> str:
    data = os.pread(file.fileno(), min(offset, _MARK_BYTES), max(0, offset - _MARK_BYTES))
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def _open_all(path: Path, stack: ExitStack) -> list[BinaryIO]:
    """Return the rotated files and then the current one. That is opened first, in case it is rotated meanwhile."""

    def opened(paths: list[Path]) -> Iterator[BinaryIO]:
        for one in paths:
            try:
                yield stack.enter_context(one.open("rb"))
            except FileNotFoundError:  # just pruned, or not yet made anew
                continue

    current = list(opened([path]))
    rotated = sorted(
        other for other in path.parent.iterdir() if re.fullmatch(re.escape(path.name) + _ROTATED, other.name)
    )
    by_inode: dict[int, BinaryIO] = {}
    for file in (*opened(rotated), *current):
        by_inode.setdefault(os.fstat(file.fileno()).st_ino, file)
    return list(by_inode.values())


def _after_last_banner(data: bytes) -> int:
    """Return the offset after the last whole line that begins with three stars, or 0."""
    start = data.rfind(b"\n***", 0, max(0, data.rfind(b"\n"))) + 1
    return data.find(b"\n", start) + 1 if data.startswith(b"***", start) else 0


def _pieces(file: BinaryIO, offset: int) -> Iterator[tuple[bytes, int]]:
    """Yield whole jobs, some at a time, with the offset after them. A job is whole once its banner is."""
    file.seek(offset)
    rest = b""
    while more := file.read(_PIECE_BYTES):
        rest += more
        if end := _after_last_banner(rest):
            offset += end
            yield rest[:end], offset
            rest = rest[end:]


class HistoryFileSource(TimedSource):
    perishable = False

    def __init__(self, pool: str, schedd: str, settings: Pool, rules: Callable[[], Ruleset], folder: Path) -> None:
        super().__init__(pool, f"{HISTORY}@{schedd}", settings.interval, longest_poll=600)
        self._schedd, self._path, self._settings, self._rules = (
            schedd,
            Path(settings.history_files[schedd]),
            settings,
            rules,
        )
        self._checkpoint = Checkpoint(folder, pool, self.name, Position)
        self._position = self._checkpoint.load()
        self._log = QuietLog(600)

    def _chunks(self, file: BinaryIO, offset: int, tick: int) -> Iterator[tuple[list[Chunk], int, Position]]:
        """Yield each piece's chunks, when its first job finished, and the position after it."""
        projection, warn = history_projection(self._rules(), self._settings), partial(self._warn, file.name)
        for data, end in _pieces(file, offset):
            jobs = long_form.read(data.decode(errors="replace"), warn, lenient=True)
            times = [ads.finish_time(job) or tick for job in jobs[:1] + jobs[-1:]] or [tick]
            wanted = [projected(job, projection) for job in jobs]
            chunks = pack_jobs(wanted, "JobHistory", self._schedd, projection, self._settings.redact, keep_open=True)
            yield chunks, times[0], Position(end, _mark(file, end), times[-1])

    def _read(self, files: list[BinaryIO], empty: Poll) -> Iterator[Poll]:
        before, tick = self._position, empty.time
        holder = next((file for file in files if before and _mark(file, before.offset) == before.mark), None)
        lost = None if holder else before
        chunks, given, position, oldest = list[Chunk](), 0, before if holder else None, None
        for file in files[files.index(holder) if holder else 0 :]:
            for more, first, position in self._chunks(file, before.offset if before and file is holder else 0, tick):
                chunks, oldest = chunks + more, oldest or first
                if len(chunks) >= _INSTALMENT:
                    # Only the summary tells of a gap. Were the position to move before that, a crash would hide it.
                    acknowledge = empty.acknowledge if lost else self._move_to(position)
                    yield replace(empty, chunks=chunks, acknowledge=acknowledge, first_part=given, more=True)
                    chunks, given = [], given + len(chunks)
        gaps = (Gap(self._schedd, lost.finished, max(lost.finished, oldest or tick)),) if lost else ()
        summary = Summary(answered=(self._schedd,), gaps=gaps)
        yield replace(empty, chunks=chunks, summary=summary, acknowledge=self._move_to(position), first_part=given)

    def _move_to(self, position: Position | None) -> Callable[[], None]:
        """Go on from there, and return what saves that."""
        self._position = position
        return partial(self._checkpoint.save, position)

    def _warn(self, file: str, problem: str) -> None:
        self._log.warn("line", f"{file}: an attribute of a job is left out: {problem}")

    def instalments(self, tick: int) -> Iterator[Poll]:
        empty, given = new_poll(tick, [], Summary()), 0
        try:
            with ExitStack() as stack:
                if not (files := _open_all(self._path, stack)):
                    raise FileNotFoundError(0, "there is no such file; a schedd makes it when its first job finishes")
                for poll in self._read(files, empty):
                    yield poll
                    given += len(poll.chunks)
        except OSError as error:
            self._log.warn("read", f"{self.pool}: can't read {self._path}: {error.strerror}")
            yield replace(empty, summary=Summary(f"can't read {self._path}: {error.strerror}"), first_part=given)

    def poll(self, tick: int) -> Poll:
        instalments = self.instalments(tick)
        return with_the_rest(next(instalments), instalments)

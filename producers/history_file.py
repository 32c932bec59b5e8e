"""A schedd's history file, tailed on its host across rotations."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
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
from poolstream.producers.poll import Poll, pack_jobs
from poolstream.producers.projection import history_projection, projected
from poolstream.producers.timed import TimedSource, new_poll

_PIECE_BYTES = 790_000  # about a chunk; much more, and each pass over the jobs would miss the processor's cache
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

    def _read(self, files: list[BinaryIO], tick: int) -> tuple[list[Chunk], Position | None, tuple[Gap, ...]]:
        before, projection = self._position, history_projection(self._rules(), self._settings)
        holder = next((file for file in files if before and _mark(file, before.offset) == before.mark), None)
        chunks, position, oldest = list[Chunk](), before if holder else None, None
        for file in files[files.index(holder) if holder else 0 :]:
            for data, end in _pieces(file, before.offset if before and file is holder else 0):
                warn = partial(self._warn, file.name)
                jobs = long_form.read(data.decode(errors="replace"), warn, lenient=True)
                times = [ads.finish_time(job) or tick for job in jobs[:1] + jobs[-1:]] or [tick]
                position, oldest = Position(end, _mark(file, end), times[-1]), oldest or times[0]
                wanted = [projected(job, projection) for job in jobs]
                chunks += pack_jobs(wanted, "JobHistory", self._schedd, projection, self._settings.redact)
        if before and not holder:
            return chunks, position, (Gap(self._schedd, before.finished, max(before.finished, oldest or tick)),)
        return chunks, position, ()

    def _warn(self, file: str, problem: str) -> None:
        self._log.warn("line", f"{file}: an attribute of a job is left out: {problem}")

    def poll(self, tick: int) -> Poll:
        try:
            with ExitStack() as stack:
                if not (files := _open_all(self._path, stack)):
                    raise FileNotFoundError(0, "there is no such file; a schedd makes it when its first job finishes")
                chunks, self._position, gaps = self._read(files, tick)
        except OSError as error:
            self._log.warn("read", f"{self.pool}: can't read {self._path}: {error.strerror}")
            return new_poll(tick, [], Summary(f"can't read {self._path}: {error.strerror}"))
        summary = Summary(answered=(self._schedd,), gaps=gaps)
        return new_poll(tick, chunks, summary, partial(self._checkpoint.save, self._position))

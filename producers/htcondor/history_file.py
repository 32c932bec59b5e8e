"""A schedd's history file, tailed on its host across rotations."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec

from poolstream.core import ads
from poolstream.core.adfiles import long_form
from poolstream.core.ads.types import JOB_HISTORY
from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.points import Time
from poolstream.core.raw import HISTORY, Chunk, Gap, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor.projection import Projection, history_projection, projected
from poolstream.producers.outbox.checkpoints import Checkpoint
from poolstream.producers.poll import Poll, join_instalments, pack_jobs
from poolstream.producers.tail import bytes_before, whole_pieces
from poolstream.producers.timed import TimedSource, new_poll

_PIECE_BYTES = 790_000  # about a chunk; much more, and each pass over the jobs would miss the processor's cache
_INSTALMENT = 3  # chunks; their documents about fill a bulk request
_MARK_BYTES = 256  # stored checkpoints hold a hash of this many, so it must not change
_ROTATED = r"\.\d{8}T\d{6}"


class FilePosition(msgspec.Struct, frozen=True):
    """The end of the last job that was delivered. A file is known by its content: names and inodes are reused."""

    offset: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    mark: str  # a hash of the bytes before the offset, which hold that job's banner; empty if all is to be read again
    finished: Time
    oldest: Time = 0  # when the oldest job that was ever delivered had finished


def _mark(file: BinaryIO, offset: int) -> str:
    data = bytes_before(file, offset, _MARK_BYTES)
    return hashlib.blake2b(data, digest_size=16).hexdigest()


class _Files:
    """The rotated files and then the current one. There may be thousands, so each is open only while it is read."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self._current: BinaryIO | None = None
        with suppress(FileNotFoundError):  # not yet made anew
            self._current = stack.enter_context(path.open("rb"))  # first, in case it is rotated meanwhile
        rotated_name = re.compile(re.escape(path.name) + _ROTATED)
        self.paths = []
        for other in sorted(path.parent.iterdir()):
            if not rotated_name.fullmatch(other.name):
                continue
            if self._is_current(other):  # it has just been rotated, and what comes after it is for the next poll
                break
            self.paths.append(other)
        if self._current:
            self.paths.append(path)

    def _is_current(self, rotated: Path) -> bool:
        return self._current is not None and os.path.samestat(rotated.stat(), os.fstat(self._current.fileno()))

    def open(self, path: Path) -> AbstractContextManager[BinaryIO]:
        """A file that has just been pruned fails this poll, and is a gap in the next."""
        if self._current and path == self._path:
            return nullcontext(self._current)
        return path.open("rb")

    def index_of(self, position: FilePosition) -> int | None:
        """Return which of the files holds a position."""
        for index in reversed(range(len(self.paths))):
            with self.open(self.paths[index]) as file:
                is_long_enough = os.fstat(file.fileno()).st_size >= position.offset
                if is_long_enough and _mark(file, position.offset) == position.mark:
                    return index
        return None


def _after_last_banner(data: bytes) -> int:
    """Return the offset after the last whole line that begins with three stars, or 0."""
    last_line_end = data.rfind(b"\n")
    if last_line_end == -1:
        return 0
    # If there is no such line after a line end, this is 0, and the first line may still be one.
    line_start = data.rfind(b"\n***", 0, last_line_end) + 1
    if not data.startswith(b"***", line_start):
        return 0
    return data.find(b"\n", line_start) + 1


def _pieces(file: BinaryIO, offset: int) -> Iterator[tuple[bytes, int]]:
    """Yield whole jobs, some at a time, with the offset after them. A job is whole once its banner is."""
    return whole_pieces(file, offset, _after_last_banner, _PIECE_BYTES)


@dataclass(frozen=True)
class _Piece:
    """Some whole jobs of one file."""

    chunks: list[Chunk]
    first_finished: int
    last_finished: int
    end: int
    mark: str


class HistoryFileSource(TimedSource):
    """Each poll brings the jobs that were added since the checkpoint, a few chunks at a time."""

    perishable = False

    def __init__(self, pool: str, schedd: str, settings: Pool, rules: Callable[[], Ruleset], folder: Path) -> None:
        super().__init__(pool, f"{HISTORY}@{schedd}", settings.interval, longest_poll=600)
        self._schedd = schedd
        self._path = Path(settings.history_files[schedd])
        self._settings = settings
        self._rules = rules
        self.checkpoint = Checkpoint(folder, pool, self.name, FilePosition)
        self._position = self.checkpoint.load()
        self._log = QuietLog(600)

    def rewind(self) -> None:
        if fallback := self.checkpoint.load_fallback():
            self._position = fallback
        elif self._position:
            self._position = FilePosition(0, "", self._position.oldest, self._position.oldest)
        self.checkpoint.save_or_raise(self._position)

    def _pieces_from(self, files: _Files, index: int, offset: int, tick: int) -> Iterator[_Piece]:
        projection = history_projection(self._rules(), self._settings)
        for path in files.paths[index:]:
            with files.open(path) as file:
                for data, end in _pieces(file, offset):
                    # Not core.text.decode: it would end a line at a carriage return inside a job's own string.
                    text = data.decode(errors="replace")
                    jobs = long_form.read(text, partial(self._warn, file.name), lenient=True)
                    first = ads.finish_time(jobs[0]) if jobs else None
                    last = ads.finish_time(jobs[-1]) if jobs else None
                    chunks = self._pack(jobs, projection)
                    yield _Piece(chunks, first or tick, last or tick, end, _mark(file, end))
            offset = 0

    def _pack(self, jobs: list[ads.Ad], projection: Projection) -> list[Chunk]:
        wanted = [projected(job, projection) for job in jobs]
        return pack_jobs(wanted, JOB_HISTORY.name, self._schedd, projection, self._settings.redact, with_contents=True)

    def _gaps(self, lost: FilePosition | None, reached: int) -> tuple[Gap, ...]:
        """`lost` is a position that no file holds, and `reached` is when the oldest job that was read had finished."""
        if lost is None or (not lost.mark and reached <= lost.finished):
            return ()
        return (Gap(self._schedd, lost.finished, max(lost.finished, reached)),)

    def _read(self, files: _Files, empty: Poll) -> Iterator[Poll]:
        before = self._position
        tick = empty.time
        index = files.index_of(before) if before else None
        if before and index is not None:
            lost = None
            position = before
            pieces = self._pieces_from(files, index, before.offset, tick)
        else:
            lost = before
            position = None
            pieces = self._pieces_from(files, 0, 0, tick)
        chunks: list[Chunk] = []
        chunks_sent = 0
        reached = None
        for piece in pieces:
            chunks += piece.chunks
            reached = reached or piece.first_finished
            oldest = before.oldest if before else reached
            position = FilePosition(piece.end, piece.mark, piece.last_finished, oldest)
            if len(chunks) >= _INSTALMENT:
                # Only the summary tells of a gap. Were the position to move before that, a crash would hide it.
                acknowledge = empty.acknowledge if lost else self._move_to(position)
                yield replace(empty, chunks=chunks, acknowledge=acknowledge, first_part=chunks_sent, more=True)
                chunks_sent += len(chunks)
                chunks = []
        summary = Summary(answered=(self._schedd,), gaps=self._gaps(lost, reached or tick))
        yield replace(
            empty, chunks=chunks, summary=summary, acknowledge=self._move_to(position), first_part=chunks_sent
        )

    def _move_to(self, position: FilePosition | None) -> Callable[[], None]:
        """Make the next read begin at a position, and return the function that saves it as the checkpoint."""
        self._position = position
        return partial(self.checkpoint.save, position)

    def _warn(self, file: str, problem: str) -> None:
        self._log.warn("line", f"{file}: an attribute of a job is left out: {problem}")

    def instalments(self, tick: int) -> Iterator[Poll]:
        empty = new_poll(tick, [], Summary())
        chunks_sent = 0
        try:
            with ExitStack() as stack:
                files = _Files(self._path, stack)
                if not files.paths:
                    raise FileNotFoundError(0, "there is no such file; a schedd makes it when its first job finishes")
                for poll in self._read(files, empty):
                    yield poll
                    chunks_sent += len(poll.chunks)
        except OSError as error:
            problem = f"can't read {error.filename or self._path}: {error.strerror}"
            self._log.warn("read", f"{self.pool}: {problem}")
            yield replace(empty, summary=Summary(problem, unanswered=(self._schedd,)), first_part=chunks_sent)

    def poll(self, tick: int) -> Poll:
        instalments = self.instalments(tick)
        return join_instalments(next(instalments), instalments)

"""A schedd's history file or epoch history file, tailed on its host across rotations."""

import hashlib
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, BinaryIO, Generic, Protocol, TypeVar

import msgspec

from poolstream.core import ads
from poolstream.core.adfiles import long_form
from poolstream.core.ads.types import JOB_HISTORY
from poolstream.core.backoff import QuietLog
from poolstream.core.config import Pool
from poolstream.core.points import Time
from poolstream.core.raw import HISTORY, Chunk, Gap, Summary
from poolstream.metric_defs.definition import Ruleset
from poolstream.producers.htcondor.projection import history_projection, projected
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


Position = TypeVar("Position", bound=FilePosition)
_Saved = TypeVar("_Saved", bound=FilePosition, covariant=True)


class RecordPacker(Protocol[_Saved]):
    """Makes chunks of a file's records, for one poll."""

    def time_of(self, record: ads.Ad) -> int | None: ...

    def pack(self, records: list[ads.Ad]) -> list[Chunk]: ...

    def to_save(self, place: FilePosition) -> _Saved:
        """Return the position after all that has been packed, which ends at `place`."""

    def start_over(self) -> list[Chunk]:
        """Forget the records before, and return what was held back of them. Called when no file holds the position."""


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


class TailedHistory(TimedSource, Generic[Position]):
    """Each poll brings the records that were added since the checkpoint, a few chunks at a time."""

    perishable = False
    source: str  # its name, before the schedd's
    position_type: type[Position]
    made_when: str  # completes "a schedd makes it when"

    def __init__(self, pool: str, schedd: str, settings: Pool, rules: Callable[[], Ruleset], folder: Path) -> None:
        super().__init__(pool, f"{self.source}@{schedd}", settings.interval, longest_poll=600)
        self._schedd = schedd
        self._settings = settings
        self._rules = rules
        self._path = Path(self._files()[schedd])
        self.checkpoint = Checkpoint(folder, pool, self.name, self.position_type)
        self._position = self.checkpoint.load()
        self._log = QuietLog(600)

    @abstractmethod
    def _files(self) -> dict[str, str]:
        """Return the config's files of this kind, by schedd."""

    @abstractmethod
    def _packer(self) -> RecordPacker[Position]:
        """Return a packer that goes on from the current position."""

    @abstractmethod
    def _summary(self, gaps: tuple[Gap, ...]) -> Summary: ...

    def rewind(self) -> None:
        if fallback := self.checkpoint.load_fallback():
            self._position = fallback
        elif self._position:
            self._position = self.position_type(0, "", self._position.oldest, self._position.oldest)
        self.checkpoint.save_or_raise(self._position)

    def _pieces_from(
        self, files: _Files, index: int, offset: int, tick: int, packer: RecordPacker[Position]
    ) -> Iterator[_Piece]:
        for path in files.paths[index:]:
            with files.open(path) as file:
                for data, end in _pieces(file, offset):
                    # Not core.text.decode: it would end a line at a carriage return inside a job's own string.
                    text = data.decode(errors="replace")
                    records = long_form.read(text, partial(self._warn, file.name), lenient=True)
                    first = packer.time_of(records[0]) if records else None
                    last = packer.time_of(records[-1]) if records else None
                    chunks = packer.pack(records)
                    yield _Piece(chunks, first or tick, last or tick, end, _mark(file, end))
            offset = 0

    def _gaps(self, lost: FilePosition | None, reached: int) -> tuple[Gap, ...]:
        """`lost` is a position that no file holds, and `reached` is when the oldest job that was read had finished."""
        if lost is None or (not lost.mark and reached <= lost.finished):
            return ()
        return (Gap(self._schedd, lost.finished, max(lost.finished, reached)),)

    def _read(self, files: _Files, empty: Poll) -> Iterator[Poll]:
        before = self._position
        tick = empty.time
        packer = self._packer()
        chunks: list[Chunk] = []
        index = files.index_of(before) if before else None
        if before and index is not None:
            lost = None
            position = before
            pieces = self._pieces_from(files, index, before.offset, tick, packer)
        else:
            lost = before
            position = None
            chunks += packer.start_over()
            pieces = self._pieces_from(files, 0, 0, tick, packer)
        chunks_sent = 0
        reached = None
        for piece in pieces:
            chunks += piece.chunks
            reached = reached or piece.first_finished
            oldest = before.oldest if before else reached
            position = packer.to_save(FilePosition(piece.end, piece.mark, piece.last_finished, oldest))
            if len(chunks) >= _INSTALMENT:
                # Only the summary tells of a gap. Were the position to move before that, a crash would hide it.
                acknowledge = empty.acknowledge if lost else self._move_to(position)
                yield replace(empty, chunks=chunks, acknowledge=acknowledge, first_part=chunks_sent, more=True)
                chunks_sent += len(chunks)
                chunks = []
        summary = self._summary(self._gaps(lost, reached or tick))
        yield replace(
            empty, chunks=chunks, summary=summary, acknowledge=self._move_to(position), first_part=chunks_sent
        )

    def _move_to(self, position: Position | None) -> Callable[[], None]:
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
                    raise FileNotFoundError(0, f"there is no such file; a schedd makes it when {self.made_when}")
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


class _JobPacker:
    def __init__(self, schedd: str, settings: Pool, rules: Ruleset) -> None:
        self._schedd = schedd
        self._redacted = settings.redact
        self._projection = history_projection(rules, settings)

    def time_of(self, record: ads.Ad) -> int | None:
        return ads.finish_time(record)

    def pack(self, records: list[ads.Ad]) -> list[Chunk]:
        jobs = [projected(job, self._projection) for job in records]
        return pack_jobs(jobs, JOB_HISTORY.name, self._schedd, self._projection, self._redacted, with_contents=True)

    def to_save(self, place: FilePosition) -> FilePosition:
        return place

    def start_over(self) -> list[Chunk]:
        return []


class HistoryFileSource(TailedHistory[FilePosition]):
    source = HISTORY
    position_type = FilePosition
    made_when = "its first job finishes"

    def _files(self) -> dict[str, str]:
        return self._settings.history_files

    def _packer(self) -> _JobPacker:
        return _JobPacker(self._schedd, self._settings, self._rules())

    def _summary(self, gaps: tuple[Gap, ...]) -> Summary:
        return Summary(answered=(self._schedd,), gaps=gaps)

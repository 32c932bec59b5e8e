"""pegasus-monitord's event file, in bp or JSON, tailed. On recovery monitord truncates it and writes it all again."""

import codecs
import gzip
import os
import re
import zlib
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import orjson

from poolstream.core.errors import Failure
from poolstream.core.text import decode
from poolstream.core.workflows.events import Ended, Event
from poolstream.producers.workflows.reader import Warn, signature_of
from poolstream.producers.workflows.stampede import BadEvent, Fields, translate

_PIECE_BYTES = 8 * 2**20
_MARK_BYTES = 512
_PAIR = re.compile(r'(?<!\S)([\w.-]++)=(?:([^"\s]++)|"((?:[^"]|(?<=\\)")*)")', re.ASCII)
# JSON has "_" wherever bp has ".", and bp has "_" in these.
_UNDERSCORED = "type_desc restart_count start_time remote_cpu_time avg_cpu multiplier_factor grid_dn".split()
_GZIP = b"\x1f\x8b"
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@lru_cache(maxsize=1000)
def _bp_name(name: str) -> str:
    return name if name in _UNDERSCORED else name.replace("_", ".").replace("job.inst", "job_inst")


def _fields(line: str) -> Fields:
    if line.startswith("{"):
        try:
            return {_bp_name(name): value for name, value in orjson.loads(line).items()}
        except orjson.JSONDecodeError as error:
            raise BadEvent(f"it is not valid JSON: {error.msg}") from None
    if '"' not in line and len(words := line.replace("=", " ").split()) == 2 * line.count("="):
        return dict(zip(in_turn := iter(words), in_turn))
    return {name: plain or quoted.replace('\\"', '"') for name, plain, quoted in _PAIR.findall(line)}


def _unpacked(file: BinaryIO) -> bytes | None:
    """Return a whole file's content if it has been compressed or saved as UTF-16, as monitord never does."""
    if (opening := os.pread(file.fileno(), 2, 0)) == _GZIP:
        return gzip.decompress(file.read())
    return file.read() if opening in _UTF16 else None


def is_event_file(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return re.search(r'event(=|": ?")stampede\.wf\.plan', decode(file.read(2**16))) is not None
    except OSError:
        return False


class EventFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = self._lines = 0
        self._mark = b""

    def signature(self) -> str:
        return signature_of([self.path])

    def _marked(self, file: BinaryIO, offset: int) -> bytes:
        size = min(offset, _MARK_BYTES)
        return os.pread(file.fileno(), size, 0) + os.pread(file.fileno(), size, offset - size)

    def _translated(self, lines: list[str], before: int, warn: Warn) -> list[Event]:
        found: list[Event] = []
        for number, line in enumerate(lines, before + 1):
            try:
                if (line := line.strip()) and not line.startswith("#"):
                    found += translate(_fields(line))
            except BadEvent as bad:
                warn(f"{self.path}:{number}: an event is left out: {bad}")
        return found

    def _unfinished(self, rest: str) -> list[Event]:
        """A last line with no line end may be half written. It counts only if it is plainly whole."""
        found = self._translated([rest], 0, lambda _: None)
        ends = any(isinstance(event, Ended) and event.status is not None for event in found)
        return found if ends or rest.lstrip().startswith("{") else []

    def _tail(self, file: BinaryIO, warn: Warn) -> list[Event]:
        offset, count = (self._offset, self._lines) if self._marked(file, self._offset) == self._mark else (0, 0)
        found, rest = list[Event](), b""
        file.seek(offset)
        while more := file.read(_PIECE_BYTES):
            rest += more
            whole = rest.rfind(b"\n") + 1 or rest.rfind(b"\r") + 1
            lines = decode(rest[:whole]).split("\n")[:-1]
            found += self._translated(lines, count, warn)
            offset, count, rest = offset + whole, count + len(lines), rest[whole:]
        self._offset, self._lines, self._mark = offset, count, self._marked(file, offset)
        return found + self._unfinished(decode(rest))

    def read(self, warn: Warn) -> list[Event]:
        try:
            with self.path.open("rb") as file:
                if (data := _unpacked(file)) is None:
                    return self._tail(file, warn)
        except (OSError, EOFError, zlib.error) as error:
            raise Failure(f"can't read {self.path}: {getattr(error, 'strerror', None) or error}") from None
        return self._translated(decode(data).split("\n"), 0, warn)

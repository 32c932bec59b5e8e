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
from poolstream.producers.tail import LineTail
from poolstream.producers.workflows.reader import Warn, signature_of
from poolstream.producers.workflows.stampede import BadEvent, Fields, translate

_PLAN_EVENT = re.compile(r'event(=|": ?")stampede\.wf\.plan')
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
    if '"' not in line:
        # Most lines have no quotes, and splitting those is much quicker than the pattern.
        words = line.replace("=", " ").split()
        if len(words) == 2 * line.count("="):
            # Names and values alternate. Pairing them off one iterator saves two copies of the list for each line.
            in_turn = iter(words)
            return dict(zip(in_turn, in_turn))
    return {name: plain or quoted.replace('\\"', '"') for name, plain, quoted in _PAIR.findall(line)}


def _archived_content(file: BinaryIO) -> bytes | None:
    """Return a whole file's content if it is compressed or in UTF-16. monitord writes neither, so it won't grow."""
    first_bytes = os.pread(file.fileno(), 2, 0)
    if first_bytes == _GZIP:
        return gzip.decompress(file.read())
    if first_bytes in _UTF16:
        return file.read()
    return None


def _whole_length(data: bytes) -> int:
    last_line_end = data.rfind(b"\n")
    if last_line_end == -1:
        last_line_end = data.rfind(b"\r")
    return last_line_end + 1


def is_event_file(path: Path) -> bool:
    """Tell whether a file has a workflow's plan near its start."""
    try:
        with path.open("rb") as file:
            start = decode(file.read(2**16))
    except OSError:
        return False
    return _PLAN_EVENT.search(start) is not None


class EventFile:
    """The RunReader for an event file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._start_over()

    def _start_over(self) -> None:
        self._tail = LineTail(_whole_length)
        self._lines_read = 0

    def signature(self) -> str:
        return signature_of([self.path])

    def _events_in_line(self, line: str, number: int, warn: Warn) -> list[Event]:
        line = line.strip()
        if not line or line.startswith("#"):
            return []
        try:
            return translate(_fields(line))
        except BadEvent as bad:
            warn(f"{self.path}:{number}: an event is left out: {bad}")
            return []

    def _events_in_unfinished_line(self, line: str) -> list[Event]:
        """A last line with no line end may be half written. It counts only if it is plainly whole."""
        found = self._events_in_line(line, 0, lambda _: None)
        is_json = line.lstrip().startswith("{")  # which would not have parsed if it were cut short
        ends_the_run = any(isinstance(event, Ended) and event.status is not None for event in found)
        return found if is_json or ends_the_run else []

    def _new_events(self, file: BinaryIO, warn: Warn) -> list[Event]:
        if self._tail.was_replaced(file):
            self._start_over()
        found: list[Event] = []
        for line in self._tail.lines(file):
            self._lines_read += 1
            found += self._events_in_line(line, self._lines_read, warn)
        return found + self._events_in_unfinished_line(self._tail.unfinished_line(file))

    def read(self, warn: Warn) -> list[Event]:
        try:
            with self.path.open("rb") as file:
                content = _archived_content(file)
                if content is None:
                    return self._new_events(file, warn)
        except (OSError, EOFError, zlib.error) as error:
            self._start_over()  # the events that were read before the error have reached nobody
            reason = getattr(error, "strerror", None) or error
            raise Failure(f"can't read {self.path}: {reason}") from None
        found: list[Event] = []
        for number, line in enumerate(decode(content).split("\n"), 1):
            found += self._events_in_line(line, number, warn)
        return found

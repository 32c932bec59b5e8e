"""Points and documents as JSON lines, or as a table for people."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import orjson

from poolstream.core.backoff import Backoff
from poolstream.core.config import Config
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import SetupError
from poolstream.core.points import Batch, Family
from poolstream.core.results import Result, as_dicts
from poolstream.core.text import printable, table
from poolstream.core.times import format_time
from poolstream.core.units import printed_unit
from poolstream.sinks.file.config import File
from poolstream.sinks.sink import Rejection, Sink, TryLater

# A raw NUL is in no JSON text, so it can mark a place in one.
_BLANK = orjson.Fragment(b"\0")


def _line(item: dict[str, Any]) -> bytes:
    return orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE)


def _lines_of_family(batch: Batch, family: Family) -> Iterable[bytes]:
    """Most families' lines differ only in value and machine. Encoding the rest once saves a fifth of `run`'s CPU."""
    points = as_dicts(batch.with_families([family]))
    if family.ended or family.starts or len(family.values) < 2:
        return map(_line, points)
    form = next(points) | {"value": _BLANK, "machine": _BLANK}
    start, middle, end = _line(form).split(b"\0")
    values = map(orjson.dumps, family.values)
    machines = map(orjson.dumps, family.machines)
    return [b"".join((start, value, middle, machine, end)) for value, machine in zip(values, machines)]


def _json_lines(result: Result) -> bytes:
    if isinstance(result, DocumentBatch):
        return b"".join(map(_line, as_dicts(result)))
    lines: list[bytes] = []
    for family in result.families:
        lines += _lines_of_family(result, family)
    return b"".join(lines)


class JsonLinesSink(Sink):
    """Appends to a file, or with no path writes to standard output."""

    name = "file"

    def __init__(self, path: str | None, documents: bool = False) -> None:
        self._path = path
        self.takes_documents = documents
        try:
            if path:
                Path(path).open("ab").close()
        except OSError as error:
            raise SetupError(f"can't write to {path}: {error.strerror}") from None

    def send_documents(self, batch: DocumentBatch, backoff: Backoff) -> list[Rejection]:
        return self.send(batch, backoff)

    def send(self, batch: Result, backoff: Backoff) -> list[Rejection]:
        lines = _json_lines(batch)
        if not self._path:
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()
            return []
        path = self._path

        def attempt() -> None:
            try:
                _append(path, lines)
            except OSError as error:
                raise TryLater(f"can't write to {path}: {error.strerror}") from None

        backoff.retry(attempt, on=TryLater)
        return []


def _append(path: str, data: bytes) -> None:
    """Opening the file each time lets it be rotated. A write that fails leaves no half line."""
    with Path(path).open("ab", buffering=0) as file:
        size = file.tell() if file.seekable() else None
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            if size is not None and Path(path).is_file():
                file.truncate(size)
            raise


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e18 else f"{value:.6g}"
    return str(value)


def _row(point: dict[str, Any]) -> list[str]:
    labels = ", ".join(f"{name}={value}" for name, value in point["labels"].items())
    unit = printed_unit(point["unit"], point["kind"])
    if coverage := point.get("coverage"):
        unit += f" (from {coverage['answered']} of {coverage['asked']})"
    name = point["name"] + (f" {{{labels}}}" if labels else "")
    return [printable(cell) for cell in (name, point["machine"], point["kind"], _value(point["value"]), unit)]


class TableSink(Sink):
    """Prints a table for each snapshot, without the program's own metrics."""

    name = "table"

    def __init__(self, documents: bool = False) -> None:
        self.takes_documents = documents
        self._rows: dict[tuple[str, int], list[list[str]]] = {}

    def send(self, batch: Batch, backoff: Backoff) -> list[Rejection]:
        rows = [_row(point) for point in as_dicts(batch) if not point["name"].startswith("poolstream.")]
        if rows:
            self._rows.setdefault((batch.pool, batch.time), []).extend(rows)
        return []

    def send_documents(self, batch: DocumentBatch, backoff: Backoff) -> list[Rejection]:
        for document in batch.documents:
            fields = document.attrs | {f"derived.{name}": value for name, value in document.derived.items()}
            rows = [[name, printable(_value(value))] for name, value in fields.items()]
            print(table([batch.kind.upper(), format_time(document.time)], rows))
        return []

    def flush(self) -> None:
        for (pool, time), rows in self._rows.items():
            body = table(["METRIC", "MACHINE", "KIND", "VALUE", "UNIT"], sorted(rows), right=[3])
            print(f"{printable(pool)} at {format_time(time)}\n{body}", flush=True)
        self._rows = {}


def make_sink(settings: File, _: Config) -> Sink:
    return JsonLinesSink(settings.path, settings.documents)

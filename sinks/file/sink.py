"""Points and documents as JSON lines, or as a table for people."""

import sys
from pathlib import Path
from typing import Any

import orjson

from poolstream.core.backoff import Backoff
from poolstream.core.config import Config
from poolstream.core.documents import DocumentBatch
from poolstream.core.errors import SetupError
from poolstream.core.points import Batch
from poolstream.core.results import Result, as_dicts
from poolstream.core.text import printable, table
from poolstream.core.times import format_time
from poolstream.core.units import printed_unit
from poolstream.sinks.file.config import File
from poolstream.sinks.sink import Rejection, Sink, TryLater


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
        lines = b"".join(orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE) for item in as_dicts(batch))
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

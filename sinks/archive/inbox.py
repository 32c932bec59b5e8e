"""The inbox: the one table that sinks write to. It holds messages as they came, until compaction files them.

Each commit has a sequence number, and a file for each table that it has messages for. A table records the number up to
which it has absorbed them, in the same commit as their rows. So a reader takes a table's files, and the inbox's files
with higher numbers, and sees each thing once at any stage of a compaction.
"""

from collections.abc import Iterator, Mapping
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from poolstream.sinks.archive.days import day_of
from poolstream.sinks.archive.delta import Layout, Table
from poolstream.sinks.archive.files import DataFile, write_file


class InboxMessage(NamedTuple):
    time: int
    body: bytes  # as in Kafka: one zstd frame of JSON
    # Only the raw log's messages have these.
    header: str | None = None
    offset: int | None = None
    received: float | None = None


_MESSAGE = pa.schema(
    [
        ("time", pa.int64()),
        ("body", pa.binary()),
        ("header", pa.string()),
        ("offset", pa.int64()),
        ("received", pa.float64()),
    ]
)
INBOX = Layout(
    "inbox", pa.schema([("sequence", pa.int64()), ("destination", pa.string()), *_MESSAGE]), ("sequence", "destination")
)
_OPTIONS = {"compression": {"header": "zstd"}, "use_dictionary": False, "write_statistics": False}


def append(inbox: Table, messages: Mapping[str, list[InboxMessage]], marks: Mapping[str, int]) -> None:
    """Store messages, given by the table that they are for. The caller holds the lock for appending."""
    sequence = inbox.version + 1
    files = []
    for destination, some in messages.items():
        rows = pa.table(list(map(list, zip(*some))), schema=_MESSAGE)
        partition = {"sequence": sequence, "destination": destination}
        files.append(write_file(inbox.path, partition, _MESSAGE, [rows], _OPTIONS))
    inbox.commit(files, marks=marks)


def sequence_of(file: DataFile) -> int:
    sequence: int = file.partition["sequence"]
    return sequence


def files_for(inbox: Table, destination: str, after: int = 0) -> list[DataFile]:
    """Return the files for a table whose numbers are above `after`, oldest first."""
    files = [file for file in inbox.files if file.partition["destination"] == destination]
    return sorted((file for file in files if sequence_of(file) > after), key=sequence_of)


def read_column(file: DataFile, name: str) -> list[Any]:
    column: list[Any] = pq.ParquetFile(file.path).read([name], use_threads=False)[name].to_pylist()
    return column


@lru_cache(maxsize=2000)
def _times_of(file: DataFile) -> frozenset[int]:
    """A file never changes, and a server asks this of each for every page."""
    return frozenset(read_column(file, "time"))


def times_in(files: list[DataFile]) -> set[int]:
    times: set[int] = set()
    for file in files:
        times |= _times_of(file)
    return times


def days_in(files: list[DataFile]) -> list[date]:
    return sorted(set(map(day_of, times_in(files))))


def read_messages(file: DataFile) -> list[InboxMessage]:
    rows = pq.ParquetFile(file.path).read(use_threads=False)
    return list(map(InboxMessage, *(column.to_pylist() for column in rows.columns)))


def bodies(files: list[DataFile]) -> Iterator[bytes]:
    for file in files:
        for message in read_messages(file):
            yield message.body

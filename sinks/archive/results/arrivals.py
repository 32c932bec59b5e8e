"""The rows that some of the inbox's files have for a table of results."""

import threading
from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.database import Database, registered
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.results.documents import DocumentLayout, NewDocuments
from poolstream.sinks.archive.results.merging import KeyedLayout, file_schema
from poolstream.sinks.archive.results.points import families_in, new_points

_MOST_MESSAGES = 2**30  # in one file


@dataclass(frozen=True)
class Arrivals:
    _rows: str
    days: list[date]
    new_columns: list[pa.Field]
    schema: pa.Schema  # of a file, with the new columns

    def on(self, days: list[date]) -> str:
        """Return SQL for the rows of these days."""
        listed = ", ".join(f"DATE '{day}'" for day in days) or "NULL"
        return f"(SELECT * EXCLUDE (day) FROM {self._rows} WHERE day IN ({listed}))"


class DecodedPoints:
    """The points of the inbox's files. A server keeps one of these, so that it decodes each file only once."""

    def __init__(self) -> None:
        self._tables: dict[DataFile, pa.Table] = {}
        self._lock = threading.Lock()

    def of(self, files: list[DataFile]) -> list[pa.Table]:
        """Any other file is forgotten."""
        with self._lock:
            known = self._tables
            self._tables = {file: known[file] if file in known else _families_of(file) for file in files}
            return list(self._tables.values())


def _families_of(file: DataFile) -> pa.Table:
    return families_in(inbox.bodies([file]), first_arrival=inbox.sequence_of(file) * _MOST_MESSAGES)


def read_arrivals(
    database: Database,
    layout: KeyedLayout,
    schema: pa.Schema,
    files: list[DataFile],
    decoded: DecodedPoints | None = None,
) -> Arrivals:
    """`schema` is the table's, as it is now."""
    new_columns = []
    if isinstance(layout, DocumentLayout):
        documents = NewDocuments(layout, schema)
        rows = registered(database, documents.rows(inbox.bodies(files)))
        new_columns = documents.new_columns
    else:
        rows = new_points(database, (decoded or DecodedPoints()).of(files))
    days = [day for (day,) in database.execute(f"SELECT DISTINCT day FROM {rows} ORDER BY day").fetchall()]
    return Arrivals(rows, days, new_columns, pa.schema([*file_schema(schema), *new_columns]))

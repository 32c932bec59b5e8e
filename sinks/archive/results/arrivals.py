"""The rows that some of the inbox's files have for a table of results."""

from dataclasses import dataclass
from datetime import date

import pyarrow as pa

from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.database import Database, registered
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.results.documents import DocumentLayout, NewDocuments
from poolstream.sinks.archive.results.merging import KeyedLayout, file_schema
from poolstream.sinks.archive.results.points import new_points


@dataclass(frozen=True)
class Arrivals:
    _rows: str
    days: list[date]
    new_columns: list[pa.Field]
    schema: pa.Schema  # of a file, with the new columns

    def on(self, days: list[date]) -> str:
        """Return SQL for the rows of these days, of which there is at least one."""
        listed = ", ".join(f"DATE '{day}'" for day in days)
        return f"(SELECT * EXCLUDE (day) FROM {self._rows} WHERE day IN ({listed}))"


def read_arrivals(database: Database, layout: KeyedLayout, schema: pa.Schema, files: list[DataFile]) -> Arrivals:
    """`schema` is the table's, as it is now."""
    new_columns = []
    if isinstance(layout, DocumentLayout):
        documents = NewDocuments(layout, schema)
        rows = registered(database, documents.rows(inbox.bodies(files)))
        new_columns = documents.new_columns
    else:
        rows = new_points(database, inbox.bodies(files))
    days = [day for (day,) in database.execute(f"SELECT DISTINCT day FROM {rows} ORDER BY day").fetchall()]
    return Arrivals(rows, days, new_columns, pa.schema([*file_schema(schema), *new_columns]))

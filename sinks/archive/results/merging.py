"""How new rows take the place of stored ones. Readers and compaction use the same SQL, so they agree."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from poolstream.sinks.archive.database import Database
from poolstream.sinks.archive.delta import Layout
from poolstream.sinks.archive.files import DataFile, write_file


@dataclass(frozen=True, eq=False)
class KeyedLayout(Layout):
    key: str = ""  # the columns that identify a row
    precedence: str = (
        "arrival DESC"  # the first row of a key wins. `arrival` rises with each message, and is 0 if stored
    )
    order: str = ""  # of the rows in a file
    rows_in_group: int = 100_000


def merged(layout: KeyedLayout, stored: str, new: str) -> str:
    """Return SQL for the winning rows, given SQL for the stored ones and for new ones, which have an `arrival`."""
    rivals = f"(SELECT *, 0 AS arrival FROM {stored} SEMI JOIN {new} USING ({layout.key}) UNION ALL BY NAME FROM {new})"
    return f"""(
        FROM {stored} ANTI JOIN {new} USING ({layout.key})
        UNION ALL BY NAME
        SELECT * EXCLUDE (arrival) FROM {rivals}
        QUALIFY row_number() OVER (PARTITION BY {layout.key} ORDER BY {layout.precedence}) = 1
    )"""


def file_schema(table_schema: pa.Schema) -> pa.Schema:
    """The day is in the table's log, and not in its files."""
    return table_schema.remove(table_schema.get_field_index("day"))


def write_day(
    database: Database, folder: Path, layout: KeyedLayout, schema: pa.Schema, day: date, rows: str
) -> list[DataFile]:
    """Write the rows that some SQL gives into a file, unless there are none."""
    columns = ", ".join(f'"{name}"' for name in schema.names)
    reader: pa.RecordBatchReader = database.sql(
        f"SELECT {columns} FROM {rows} ORDER BY {layout.order}"
    ).to_arrow_reader(layout.rows_in_group)

    def row_groups() -> Iterator[pa.RecordBatch]:
        for batch in reader:
            yield batch.cast(schema)

    file = write_file(folder, {"day": day}, schema, row_groups())
    if not file.rows:
        file.path.unlink()
        return []
    return [file]

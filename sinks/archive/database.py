"""DuckDB, set up to read the archive's files within a bounded memory, and the pieces of SQL that all tables need."""

import glob
import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from poolstream.sinks.archive.files import DataFile

Database = duckdb.DuckDBPyConnection

_numbers = itertools.count()


@contextmanager
def open_database(scratch: Path | None = None, memory: str = "400MB") -> Iterator[Database]:
    """What does not fit the memory goes to a folder in `scratch`, or else in the system's folder for such files."""
    with TemporaryDirectory(prefix="poolstream-", dir=scratch) as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": memory,
            "threads": 2,  # each further thread needs memory of its own
            "temp_directory": spill,
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "enable_external_file_cache": False,  # it would fill the memory with files that the system has cached
        }
        with duckdb.connect(config=settings) as database:
            database.execute("SET GLOBAL TimeZone = 'UTC'")
            database.execute("SET enable_progress_bar = false")
            database.execute("SET GLOBAL parquet_metadata_cache = true")
            yield database


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def registered(database: Database, table: pa.Table) -> str:
    """Return a name by which SQL can read the table."""
    name = f"_rows_{next(_numbers)}"
    database.register(name, table)
    return name


def parquet(files: Iterable[DataFile], *options: str) -> str:
    """Return SQL for the rows of one file or more."""
    paths = ", ".join(literal(glob.escape(str(file.path))) for file in files)
    return f"read_parquet([{paths}], {', '.join(['hive_partitioning = false', *options])})"


@lru_cache(maxsize=20_000)
def _column_count(file: DataFile) -> int:
    count: int = pq.read_metadata(file.path).num_columns
    return count


def rows_of(database: Database, files: list[DataFile], schema: pa.Schema) -> str:
    """Return SQL for the rows of any number of files, with each column of the schema, though a file may lack some."""
    empty = registered(database, schema.empty_table())
    if not files:
        return empty
    # A table only ever gains columns. Matching them by name takes a third of the time of a year's sum.
    are_alike = len(set(map(_column_count, files))) == 1
    rows = parquet(files) if are_alike else parquet(files, "union_by_name = true")
    return f"(FROM {empty} UNION ALL BY NAME FROM {rows})"

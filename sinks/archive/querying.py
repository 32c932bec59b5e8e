"""Run a user's SQL over the archive's views, and let it do nothing but read them."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa

from poolstream.core.config.attribute_lists import AttributeLists
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.sinks.archive.database import Database
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.views import views

_ROWS_AT_ONCE = 10_000
_WRONG_SQL = (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError, duckdb.PermissionException)


def _check_is_one_select(database: Database, sql: str) -> None:
    statements = database.extract_statements(sql)
    if len(statements) != 1:
        raise SetupError(f"give one SQL statement, not {len(statements)}")
    if statements[0].type != duckdb.StatementType.SELECT:
        raise SetupError("the archive is read-only here, so the statement must be a SELECT")


def _confine(archive: Archive, scratch: Path) -> None:
    files = [str(file.path) for file in archive.files_used]
    archive.database.execute("SET allowed_paths = ?", [files + list(map(glob.escape, files))])
    archive.database.execute("SET allowed_directories = ?", [[str(scratch)]])
    archive.database.execute("SET enable_external_access = false")
    archive.database.execute("SET lock_configuration = true")


def _explain(error: Exception, view_names: list[str]) -> str:
    """DuckDB would suggest a table of its own, as only the views that a query names are made."""
    unknown = re.search(r"Table with name \"?(\w+)\"? does not exist", str(error))
    if unknown is None:
        return str(error)
    close = nearest(unknown[1], view_names)
    hint = f"did you mean {close}?" if close else f"there are {', '.join(view_names)}"
    return f"there is no view {unknown[1]}; {hint}"


@contextmanager
def answer_to(archive: Archive, lists: AttributeLists, sql: str) -> Iterator[pa.RecordBatchReader]:
    """Raise SetupError for SQL that is wrong, or that would do more than read the views."""
    database = archive.database
    words = set(re.findall(r"\w+", sql.lower()))
    lists_views = not words.isdisjoint({"tables", "information_schema", "duckdb_views", "duckdb_columns"})
    with TemporaryDirectory(prefix="poolstream-") as scratch:
        makers = views(archive, lists, Path(scratch))
        for name, make in makers.items():
            if name in words or lists_views:
                database.execute(f"CREATE VIEW {name} AS FROM {make()}")
        _confine(archive, Path(scratch))
        try:
            _check_is_one_select(database, sql)
            yield database.sql(sql).to_arrow_reader(_ROWS_AT_ONCE)
        except duckdb.OutOfMemoryException:
            raise Failure("the query needs more memory than it may take; narrow it, or raise --memory") from None
        except _WRONG_SQL as error:
            archive.sound(list(archive.files_used), thorough=isinstance(error, duckdb.InvalidInputException))
            raise SetupError(*_explain(error, list(makers)).splitlines()) from None

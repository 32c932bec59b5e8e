"""The views that `poolstream query` offers, as SQL. docs/archive.md lists their columns."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa

from poolstream.core.config.attribute_lists import AttributeLists
from poolstream.core.documents import GAP_TYPES, DocumentBatch
from poolstream.core.raw import is_workflow
from poolstream.core.times import LATEST_TIME
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.sinks.archive.database import Database, identifier, literal, parquet, registered
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.raw_log.layout import ADS, CHANGES, SCHEMAS, SourceDay, holding
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.results.documents import DOCUMENT_LAYOUTS, GAPS, DocumentLayout, NewDocuments
from poolstream.sinks.archive.results.merging import KeyedLayout
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY

_SQL_TYPES = {"string": "VARCHAR", "number": "DOUBLE", "time": "DOUBLE", "boolean": "BOOLEAN"}
_STORED_TYPES = {"VARCHAR": pa.string(), "DOUBLE": pa.float64(), "BOOLEAN": pa.bool_()}
_SERIES = "time, pool, name, kind, machine, labels::JSON::MAP(VARCHAR, VARCHAR) AS labels"
_DAY_OF_FILE = pa.schema([("_file", pa.string()), ("_day", pa.int32()), ("pool", pa.string()), ("source", pa.string())])


def points_view(archive: Archive, start: int = 0, end: int = LATEST_TIME) -> str:
    """Like each view here, it has whole days: `start` and `end` only spare it the files of other days."""
    return f"""(SELECT {_SERIES}, value, text, unit, "group", title, description, source, definition, start_time,
        answered, asked, cluster, ip FROM {archive.rows(POINTS, start, end)})"""


def rollup_view(archive: Archive, layout: KeyedLayout, start: int = 0, end: int = LATEST_TIME) -> str:
    columns = "min, mean, max, samples, known, partial, unit, source"
    return f"(SELECT {_SERIES}, {columns} FROM {archive.rows(layout, start, end)})"


def _declared_columns(layout: DocumentLayout, lists: AttributeLists) -> dict[str, str]:
    kind = layout.kinds[0]
    attributes = GAP_TYPES if layout is GAPS else WORKFLOW_TYPES.get(kind) or lists[kind]
    columns = {layout.column_for(name): type_name for name, type_name in attributes.items()} | layout.derived_types
    return {name: _SQL_TYPES[type_name] for name, type_name in columns.items()}


def _column(name: str, sql_type: str, stored: pa.Field | None) -> str:
    if stored is None:
        return f"NULL::{sql_type}"
    if stored.type == _STORED_TYPES[sql_type]:
        return identifier(stored.name)
    # The config has changed its type. The values of the new type did not fit the column.
    since_then = f"try_cast(other ->> {literal(name)} AS {sql_type})"
    return f"coalesce(try_cast({identifier(stored.name)} AS {sql_type}), {since_then})"


def _with_declared_columns(rows: str, schema: pa.Schema, layout: DocumentLayout, lists: AttributeLists) -> str:
    stored = {field.name.lower(): field for field in schema}
    columns = ["time", "pool"]
    for name, sql_type in _declared_columns(layout, lists).items():
        columns.append(f"{_column(name, sql_type, stored.pop(name.lower(), None))} AS {identifier(name)}")
    columns += [identifier(field.name) for field in stored.values() if field.name not in layout.schema.names]
    columns += ["kind", "source", "id", "other::JSON AS other", "ad::JSON AS ad"]
    return f"(SELECT {', '.join(columns)} FROM {rows})"


def documents_view(
    archive: Archive, layout: DocumentLayout, lists: AttributeLists, start: int = 0, end: int = LATEST_TIME
) -> str:
    """It has a column for each attribute that is listed or was stored, and for each derived value."""
    return _with_declared_columns(archive.rows(layout, start, end), archive.schema(layout), layout, lists)


def unstored_view(
    database: Database, layout: DocumentLayout, lists: AttributeLists, batches: Iterable[DocumentBatch]
) -> str:
    """Like `documents_view`, for documents that are at hand. Of those with one id, all are there."""
    table = NewDocuments(layout, layout.schema).table_of(batches).drop_columns(["arrival", "lacking"])
    return _with_declared_columns(registered(database, table), table.schema, layout, lists)


def _raw_rows(archive: Archive, content: str, files_by_day: dict[SourceDay, list[DataFile]]) -> str:
    files = []
    days = []
    for number, (source_day, day_files) in enumerate(files_by_day.items()):
        for file in holding(content, day_files):
            files.append(file)
            days.append({"_file": str(file.path), "_day": number, "pool": source_day.pool, "source": source_day.source})
    if files:
        rows = parquet(files, "filename = '_file'")
    else:
        rows = registered(archive.database, SCHEMAS[content].append(_DAY_OF_FILE.field("_file")).empty_table())
    day_of_file = registered(archive.database, pa.Table.from_pylist(days, _DAY_OF_FILE))
    return f"(FROM {rows} JOIN {day_of_file} USING (_file))"


def ad_changes_view(archive: Archive, scratch: Path, source_days: list[SourceDay] | None = None) -> str:
    """What the inbox holds is compared first, as a compaction would, into files in `scratch`."""
    files_by_day = {}
    for source_day in archive.source_days() if source_days is None else source_days:
        if is_workflow(source_day.source):
            continue
        day = archive.raw_day(source_day)
        written, replaced = day.compact(archive.database, scratch) if day.arrivals else ([], [])
        files_by_day[source_day] = [file for file in day.files if file not in replaced] + written
    changes = _raw_rows(archive, CHANGES, files_by_day)
    ads = _raw_rows(archive, ADS, files_by_day)
    return f"""(
        SELECT changes.time, changes.pool, ad_type, name, attribute,
            CASE WHEN starts_with(value, '"\\/Expr(') THEN (value ->> '$')[7:-3]
                WHEN value = 'null' THEN 'undefined'
                ELSE value ->> '$' END AS value,
            CASE WHEN value IS NULL THEN 'removed' WHEN changes.time = ads.time THEN 'first' ELSE 'set' END AS change,
            try_cast(CASE WHEN NOT starts_with(value, '"') THEN value END AS DOUBLE) AS number,
            starts_with(value, '"\\/Expr(') AS is_expression, projection IS NULL AS is_whole, key, occurrence,
            changes.source
        FROM {changes} AS changes JOIN {ads} AS ads USING (_day, ad)
    )"""


def views(archive: Archive, lists: AttributeLists, scratch: Path) -> dict[str, Callable[[], str]]:
    """Return a function for each view's SQL. Calling it does the work of reading the inbox."""
    found: dict[str, Callable[[], str]] = {POINTS.name: partial(points_view, archive)}
    for rollup in (HOURLY, DAILY):
        found[rollup.name] = partial(rollup_view, archive, rollup)
    for layout in DOCUMENT_LAYOUTS:
        found[layout.name] = partial(documents_view, archive, layout, lists)
    found["ad_changes"] = partial(ad_changes_view, archive, scratch)
    return found

"""`poolstream query`."""

import csv
import json
import logging
import math
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any

import pyarrow as pa

from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.config.loading import load_config
from poolstream.core.text import as_cell, printable, table
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.querying import answer_to
from poolstream.sinks.archive.reading import open_archive

log = logging.getLogger("poolstream")

_MOST_TABLE_ROWS = 100_000  # a table is laid out in memory
_LARGEST_EXACT = 2**53


def _plain(value: Any) -> Any:
    """Return a value as JSON can hold it. Times are epoch seconds, as in all our JSON."""
    match value:
        case float() if not math.isfinite(value):
            return None
        case float() if value.is_integer() and abs(value) <= _LARGEST_EXACT:
            return int(value)
        case Decimal():
            return int(value) if value == int(value) else float(value)
        case datetime():
            return _plain(value.replace(tzinfo=value.tzinfo or UTC).timestamp())
        case pa.MonthDayNano():
            return _plain((30 * value.months + value.days) * 86400 + value.nanoseconds / 1e9)
        case timedelta():
            return _plain(value.total_seconds())
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case None | bool() | int() | float() | str():
            return value
    return str(value)


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("+00:00") + "Z"
    if isinstance(value, date | str) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _rows(answer: pa.RecordBatchReader) -> Iterator[tuple[Any, ...]]:
    for batch in answer:
        yield from zip(*(column.to_pylist(maps_as_pydicts="lossy") for column in batch.columns))


def _distinct(names: list[str]) -> list[str]:
    """A JSON object can have each key only once."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct


def _print_jsonl(answer: pa.RecordBatchReader) -> None:
    names = _distinct(answer.schema.names)
    for row in _rows(answer):
        print(json.dumps(dict(zip(names, map(_plain, row)))))


def _print_csv(answer: pa.RecordBatchReader) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(map(as_cell, answer.schema.names))
    for row in _rows(answer):
        writer.writerow([as_cell(value) if isinstance(value, str) else printable(_text(value)) for value in row])


def _table_cell(value: Any) -> str:
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.10g}"
    return printable(_text(value))


def _is_number(field: pa.Field) -> bool:
    return bool(pa.types.is_integer(field.type) or pa.types.is_floating(field.type) or pa.types.is_decimal(field.type))


def _print_table(answer: pa.RecordBatchReader) -> None:
    rows = _rows(answer)
    cells = [list(map(_table_cell, row)) for row in islice(rows, _MOST_TABLE_ROWS)]
    numbers = [index for index, field in enumerate(answer.schema) if _is_number(field)]
    print(table(list(map(printable, answer.schema.names)), cells, numbers), end="", flush=True)
    if next(rows, None) is not None:
        log.warning("these are only the first %s rows; --format csv and jsonl give all", f"{_MOST_TABLE_ROWS:,}")


def query(config_path: str, sql: str, megabytes: int, form: str) -> None:
    config = load_config(config_path)
    lists = attribute_lists(config.documents)
    show = {"table": _print_table, "csv": _print_csv, "jsonl": _print_jsonl}[form]
    with open_archive(needed_archive(config), f"{megabytes}MB") as archive, answer_to(archive, lists, sql) as answer:
        show(answer)

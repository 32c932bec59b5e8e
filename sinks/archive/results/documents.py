"""The tables of documents. Each attribute and each derived value has a column, which its first value brings about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa

from poolstream.core.ads.types import EVENT_KIND_NAMES
from poolstream.core.documents import EPOCH_GAP, HISTORY_GAP, Document, DocumentBatch, derived_types
from poolstream.core.kafka import records
from poolstream.sinks.archive.days import TIMESTAMP, day_of, timestamps
from poolstream.sinks.archive.results.merging import KeyedLayout

_OWN_COLUMNS = pa.schema(
    [
        ("day", pa.date32()),
        ("id", pa.string()),
        ("time", TIMESTAMP),
        ("pool", pa.string()),
        ("source", pa.string()),
        ("kind", pa.string()),
        ("version", pa.int64()),
        ("other", pa.string()),  # JSON: the values that fit no column
        ("ad", pa.string()),  # JSON: the whole ad, with `documents.whole_ad`
    ]
)
_RESERVED = frozenset([*_OWN_COLUMNS.names, "arrival", "lacking"])
_COLUMN_NAME = re.compile(r"[A-Za-z_]\w{0,199}", re.ASCII)
_MOST_COLUMNS = 1000
_ARROW_TYPES = {str: pa.string(), list: pa.string(), bool: pa.bool_(), int: pa.float64(), float: pa.float64()}
_BATCH = msgspec.json.Decoder(DocumentBatch)
_DOCUMENTS_AS_OBJECTS = 5000
# A later version wins. A document that lacks attributes replaces none; else the latest write wins.
_PRECEDENCE = "version DESC NULLS LAST, CASE WHEN lacking THEN -arrival ELSE arrival END DESC"


@dataclass(frozen=True, eq=False)
class DocumentLayout(KeyedLayout):
    kinds: tuple[str, ...] = ()
    retention: str = ""  # its key in [sinks.archive.retention]

    @property
    def derived_types(self) -> dict[str, str]:
        return derived_types(self.kinds[0]) if self.kinds[0] in EVENT_KIND_NAMES else {}

    def column_for(self, attribute: str) -> str:
        """SQL ignores letter case, so an attribute such as Site must make way for the derived `site`."""
        is_taken = attribute.lower() in _RESERVED or attribute.lower() in self.derived_types
        return f"attr_{attribute}" if is_taken else attribute


def _layout(name: str, *kinds: str, retention: str = "") -> DocumentLayout:
    return DocumentLayout(
        name,
        _OWN_COLUMNS,
        key="id",
        precedence=_PRECEDENCE,
        order="time, id",
        rows_in_group=30_000,
        kinds=kinds,
        retention=retention or name,
    )


JOBS = _layout("jobs", "job")
ATTEMPTS = _layout("attempts", "attempt")
TRANSFERS = _layout("transfers", "transfer")
GAPS = _layout("gaps", HISTORY_GAP, EPOCH_GAP)
WORKFLOWS = _layout("workflows", "workflow")
WORKFLOW_JOBS = _layout("workflow_jobs", "workflow_job", retention="workflows")
DOCUMENT_LAYOUTS = (
    JOBS,
    ATTEMPTS,
    TRANSFERS,
    GAPS,
    WORKFLOWS,
    WORKFLOW_JOBS,
    _layout("workflow_transformations", "workflow_transformation", retention="workflows"),
)


def layout_for(kind: str) -> DocumentLayout | None:
    """Return None for the documents of snapshots. They are not kept, since the ads give them again."""
    return next((layout for layout in DOCUMENT_LAYOUTS if kind in layout.kinds), None)


def _json(value: Any) -> str | None:
    return msgspec.json.encode(value).decode() if value else None


def _cell(value: Any) -> Any:
    if type(value) is int:
        return float(value)
    if type(value) is list:
        return msgspec.json.encode(value).decode()
    return value


class NewDocuments:
    """Turns messages into rows, and gathers the columns that the table does not have yet."""

    def __init__(self, layout: DocumentLayout, schema: pa.Schema) -> None:
        self._layout = layout
        self._fields: dict[str, pa.Field] = {field.name.lower(): field for field in schema}
        self.new_columns: list[pa.Field] = []

    def _field(self, name: str, values: list[Any]) -> pa.Field | None:
        if name.lower() not in self._fields:
            types = (_ARROW_TYPES[type(value)] for value in values if type(value) in _ARROW_TYPES)
            first_type = next(types, None)
            if first_type is None or not _COLUMN_NAME.fullmatch(name) or len(self._fields) >= _MOST_COLUMNS:
                return None
            self._fields[name.lower()] = pa.field(name, first_type)
            self.new_columns.append(self._fields[name.lower()])
        return self._fields[name.lower()]

    def _add_column(
        self, columns: dict[str, pa.Array], name: str, values: list[Any], others: list[dict[str, Any]]
    ) -> None:
        field = None if name.lower() in _RESERVED else self._field(name, values)
        fitting = {kind for kind, arrow_type in _ARROW_TYPES.items() if field and arrow_type == field.type}
        if not set(map(type, values)) <= fitting | {type(None)}:
            for other, value in zip(others, values):
                if value is not None and type(value) not in fitting:
                    other[name] = value
            values = [value if type(value) in fitting else None for value in values]
        if field is None:
            return
        column = pa.array(list(map(_cell, values)), field.type)
        if field.name in columns:  # the attribute is spelled in two ways
            column = column.fill_null(columns[field.name])
        columns[field.name] = column

    def _table(self, rows: list[tuple[int, DocumentBatch, Document]]) -> pa.Table:
        batches = [batch for _, batch, _ in rows]
        documents = [document for _, _, document in rows]
        filed = [document.time if batch.filed is None else batch.filed for batch, document in zip(batches, documents)]
        columns = {
            "arrival": pa.array([arrival for arrival, _, _ in rows], pa.int64()),
            "lacking": pa.array([bool(batch.lacking) for batch in batches], pa.bool_()),
            "day": pa.array(list(map(day_of, filed)), pa.date32()),
            "id": pa.array([document.id for document in documents], pa.string()),
            "time": timestamps([document.time for document in documents]),
            "pool": pa.array([batch.pool for batch in batches], pa.string()),
            "source": pa.array([batch.source for batch in batches], pa.string()),
            "kind": pa.array([batch.kind for batch in batches], pa.string()),
            "version": pa.array([batch.version for batch in batches], pa.int64()),
            "ad": pa.array([_json(document.ad) for document in documents], pa.string()),
        }
        others = [dict(document.mismatched) for document in documents]
        derived = [document.derived for document in documents]
        for name in sorted(set().union(*derived)):
            self._add_column(columns, name, [values.get(name) for values in derived], others)
        attrs = [document.attrs for document in documents]
        for name in sorted(set().union(*attrs)):
            self._add_column(columns, self._layout.column_for(name), [values.get(name) for values in attrs], others)
        columns["other"] = pa.array(list(map(_json, others)), pa.string())
        return pa.table(columns)

    def rows(self, bodies: Iterable[bytes]) -> pa.Table:
        """Return the messages' documents, with their `day`, `arrival` and `lacking`."""
        return self.table_of(_BATCH.decode(records.decompress(body)) for body in bodies)

    def table_of(self, batches: Iterable[DocumentBatch]) -> pa.Table:
        tables = []
        rows: list[tuple[int, DocumentBatch, Document]] = []
        arrival = 0
        for batch in batches:
            for document in batch.documents:
                arrival += 1
                rows.append((arrival, batch, document))
            if len(rows) >= _DOCUMENTS_AS_OBJECTS:
                tables.append(self._table(rows))
                rows = []
        return pa.concat_tables([*tables, self._table(rows)], promote_options="default")

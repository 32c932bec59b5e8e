"""Ads as documents: the listed attributes, evaluated, each under one spelling and of one type."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from types import NoneType
from typing import Any

import msgspec

from poolstream.core import ads
from poolstream.core.ads import FINISHED_STATUSES, trimming
from poolstream.core.ads.syntax import ERROR
from poolstream.core.ads.types import AUTOCLUSTER, JOB, JOB_HISTORY, ad_type_named
from poolstream.core.documents import EPOCH_GAP, HISTORY_GAP, Document, DocumentBatch, derived_types, document_id
from poolstream.core.raw import Gap, Header, Summary
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.document_rules import DocumentRules, kind_of
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.metric_defs.expressions.typed_columns import is_uniform, kinds_of
from poolstream.metric_defs.expressions.values import Moment, Scope
from poolstream.streams.engine.identities import event_ids, event_times, identities
from poolstream.streams.engine.whole_ads import whole_ads

MAX_TEXT = 100_000  # characters of a value that are kept
_MAX_ITEMS = 1000  # in a list of strings


def _number(value: Any) -> Any:
    if type(value) is bool:
        return int(value)
    if type(value) in (int, float):
        return value
    return None


def _strings(items: list[Any]) -> list[str] | None:
    if len(items) > _MAX_ITEMS or any(type(item) is list for item in items):
        return None
    strings = [_string(item) for item in items]
    return None if None in strings else strings


def _string(value: Any) -> Any:
    if type(value) is list:
        return _strings(value)
    if type(value) is str:
        return value[:MAX_TEXT]
    if type(value) in (int, float, bool):
        return str(value).lower()
    return None


def _time(value: Any) -> Any:
    return int(value) if type(value) in (int, float) and 0 <= value < LATEST_TIME else None


def _boolean(value: Any) -> Any:
    return bool(value) if type(value) in (bool, int) and value in (0, 1) else None


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "number": _number,
    "string": _string,
    "time": _time,
    "boolean": _boolean,
}


def _fits(column: list[Any], type_name: str) -> bool:
    """Return True if each value is undefined or can be stored as it is. A wrong False only costs time."""
    kinds = kinds_of(column) - {NoneType}
    if is_uniform(column):
        column = column[:1]
    # This runs for every column. `filter(None, ...)` passes over the undefined values without a loop in Python.
    if type_name == "string":
        return kinds <= {str} and max(map(len, filter(None, column)), default=0) <= MAX_TEXT
    if type_name == "number":
        if kinds <= {int}:
            return True
        return kinds <= {int, float} and math.isfinite(sum(filter(None, column)))
    if type_name == "time":
        return kinds <= {int} and all(0 <= time < LATEST_TIME for time in set(column) - {None})
    return kinds <= {bool}


def _has_no_value(value: Any) -> bool:
    return value is None or value is ERROR or (type(value) is float and not math.isfinite(value))


def _converted(column: list[Any], type_name: str) -> tuple[list[Any], list[int]]:
    """Return what is to be stored, with None for nothing, and the indices of the values that are not of their type."""
    if _fits(column, type_name):
        return column, []
    convert = _CONVERSIONS[type_name]
    stored: list[Any] = []
    misfits = []
    for index, value in enumerate(column):
        if _has_no_value(value):
            stored.append(None)
            continue
        converted = convert(value)
        stored.append(converted)
        if converted is None:
            misfits.append(index)
    return stored, misfits


def _rows(columns: dict[str, list[Any]], count: int) -> list[dict[str, Any]]:
    """Turn columns into a dict for each ad, leaving out None.

    Many columns have one value throughout, so each row starts as a copy of the first.
    """
    columns = {name: column for name, column in columns.items() if kinds_of(column) - {NoneType}}
    first = {name: column[0] for name, column in columns.items()}
    rows = [first.copy() for _ in range(count)]
    for name, column in columns.items():
        if is_uniform(column):
            continue
        for row, value in zip(rows, column):
            if value is None:
                del row[name]
            else:
                row[name] = value
    return rows


def _listed_column(table: AdTable, lower_name: str) -> list[Any]:
    """Return an attribute's values, or no values if none of the ads has it."""
    if lower_name == "servertime":  # only a schedd's direct answers have it
        return [table.now if value is None else value for value in table.attribute(lower_name)]
    if lower_name in table.spellings:
        return table.attribute(lower_name)
    return []


def _as_mismatched(table: AdTable, index: int, name: str, value: Any) -> Any:
    """Return what a document shows of a value that is not of its attribute's type."""
    if type(value) in (list, Scope, Moment):
        value = ads.to_json(ads.lookup(table.ads[index], name)).decode()
    return value[:MAX_TEXT] if type(value) is str else value


def _derived_columns(table: AdTable, kind: str, rules: DocumentRules) -> dict[str, list[Any]]:
    columns = {}
    for name, expression in rules.derived_for(kind).items():
        columns[name], misfits = _converted(table.values(expression), derived_types(kind)[name])
        if misfits:
            table.drops["wrong_type"] += len(misfits)
    for reason in columns.get("impossible", ()):
        if reason:
            table.drops["impossible"] += 1
    return columns


def _attach_whole_ads(documents: list[Document], table: AdTable) -> None:
    for document, ad in zip(documents, whole_ads(table)):
        document.ad = ad
    # An ad that nearly fills a message comes alone. Together with its listed attributes it may not fit one.
    if len(documents) == 1 and not trimming.fits(msgspec.json.encode(documents[0])):
        documents[0].ad = None
        table.drops["oversized"] += 1


def _build(table: AdTable, kind: str, rules: DocumentRules, ids: list[str], times: list[int]) -> list[Document]:
    listed_columns = {}
    mismatched: list[dict[str, Any]] = [{} for _ in ids]
    for name, type_name in rules.lists[kind].items():
        column = _listed_column(table, name.lower())
        listed_columns[name], misfits = _converted(column, type_name)
        for index in misfits:
            mismatched[index][name] = _as_mismatched(table, index, name, column[index])
    attrs = _rows(listed_columns, len(ids))
    derived = _rows(_derived_columns(table, kind, rules), len(ids))
    documents = list(map(Document, ids, times, attrs, derived, mismatched))
    if rules.whole_ad:
        _attach_whole_ads(documents, table)
    return documents


def as_documents(table: AdTable, kind: str, rules: DocumentRules) -> list[Document]:
    """Return the ads as documents of any kind, for a view. They are not to be stored, and so have no ids."""
    return _build(table, kind, rules, [""] * len(table), [table.now] * len(table))


def _events(table: AdTable, ad_type: str, rules: DocumentRules) -> list[Document]:
    kind = kind_of(ad_type)
    # The id has neither the pool nor the poll's time in it, so that an event is one document however often it is read.
    ids = [document_id(kind, identity) for identity in event_ids(table, ad_type)]
    return _build(table, kind, rules, ids, event_times(table, ad_type))


def documents_of(table: AdTable, header: Header, rules: DocumentRules, met: Counter[Hashable]) -> list[DocumentBatch]:
    """Return the documents of a chunk's ads. `met` counts the identities that the snapshot has had so far."""
    ad_type = header.ad_type.lower()
    by_kind: dict[str, list[Document]] = {}
    if ad_type == JOB.key:
        finished = [status in FINISHED_STATUSES for status in table.attribute("jobstatus")]
        # The document of a projected job would overwrite the fuller one that the history brings.
        if "job" in rules.lists and header.projection is None:
            by_kind["job"] = _events(table.keeping(finished), JOB_HISTORY.key, rules)
        table = table.keeping([not is_finished for is_finished in finished])
    elif ad_type == AUTOCLUSTER.key:
        table = table.keeping([count != 0 for count in table.attribute("jobcount")])

    kind = kind_of(ad_type)
    if ad_type_named(ad_type).is_event and kind in rules.lists:
        by_kind[kind] = _events(table, ad_type, rules)
    elif kind in rules.lists:
        ids = [document_id(header.pool, identity, header.time) for identity in identities(table, ad_type, met)]
        by_kind[kind] = _build(table, kind, rules, ids, [header.time] * len(table))
    return [
        DocumentBatch(header.pool, header.source, kind, documents) for kind, documents in by_kind.items() if documents
    ]


def _gap_document(kind: str, gap: Gap) -> Document:
    time = gap.start or gap.end  # a start of 0 is unknown, and would be filed under 1970
    attrs = {"ScheddName": gap.schedd, "From": gap.start, "To": gap.end}
    return Document(document_id(kind, gap.schedd, gap.start), time, attrs)


def gap_documents(header: Header, summary: Summary) -> list[DocumentBatch]:
    """Return a document for each gap that a poll found in a schedd's history or epoch history."""
    batches = []
    for kind, gaps in ((HISTORY_GAP, summary.gaps), (EPOCH_GAP, summary.epoch_gaps)):
        if gaps:
            batches.append(DocumentBatch(header.pool, header.source, kind, [_gap_document(kind, gap) for gap in gaps]))
    return batches

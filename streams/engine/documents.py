"""Ads as documents: the listed attributes, evaluated, each under one spelling and of one type."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from types import NoneType
from typing import Any

import msgspec

from poolstream.core import ads
from poolstream.core.ads import trimming
from poolstream.core.ads.syntax import ERROR
from poolstream.core.ads.types import AUTOCLUSTER, JOB
from poolstream.core.documents import DERIVED_TYPES, HISTORY_GAP, Document, DocumentBatch, document_id
from poolstream.core.raw import Header, Summary
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.document_rules import DocumentRules, kind_of
from poolstream.metric_defs.expressions.surveys import is_uniform, kinds_of
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.metric_defs.expressions.values import Moment, Scope
from poolstream.streams.engine.identities import finish_times, identities, job_ids
from poolstream.streams.engine.whole_ads import whole_ads

MAX_TEXT = 100_000  # characters of a value that are kept


def _number(value: Any) -> Any:
    return int(value) if type(value) is bool else value if type(value) in (int, float) else None


def _string(value: Any) -> Any:
    if type(value) is list:
        items = [_string(item) for item in value[:1000] if type(item) is not list]
        return items if None not in items and len(items) == len(value) else None
    if type(value) is str:
        return value[:MAX_TEXT]
    return str(value).lower() if type(value) in (int, float, bool) else None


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
    """Whether each value is to be stored as it is, or is undefined. False may be wrong, and only costs time."""
    kinds = kinds_of(column) - {NoneType}
    if type_name == "string":
        return kinds <= {str} and max(map(len, filter(None, column)), default=0) <= MAX_TEXT
    if type_name == "number":
        return kinds <= {int} or (kinds <= {int, float} and math.isfinite(sum(filter(None, column))))
    if type_name == "time":
        return kinds <= {int} and all(0 <= time < LATEST_TIME for time in set(column) - {None})
    return kinds <= {bool}


def _converted(column: list[Any], type_name: str) -> tuple[list[Any], list[int]]:
    """Return what is to be stored, with None for nothing, and the places of the values that are not of their type."""
    if _fits(column, type_name):
        return column, []
    known = [None if v is ERROR or (type(v) is float and not math.isfinite(v)) else v for v in column]
    stored = list(map(_CONVERSIONS[type_name], known))
    return stored, [index for index, value in enumerate(stored) if value is None and known[index] is not None]


def _rows(columns: dict[str, list[Any]], count: int) -> list[dict[str, Any]]:
    columns = {name: column for name, column in columns.items() if kinds_of(column) - {NoneType}}
    first = {name: column[0] for name, column in columns.items()}
    rows = [first.copy() for _ in range(count)]
    for name, column in columns.items():
        for row, value in () if is_uniform(column) else zip(rows, column):
            if value is None:
                del row[name]
            else:
                row[name] = value
    return rows


def _build(
    table: AdTable, kind: str, rules: DocumentRules, ids: list[str], times: list[int], chunk: bytes = b""
) -> list[Document]:
    attrs, derived, mismatched = {}, {}, list[dict[str, Any]]({} for _ in ids)
    for name, type_name in rules.lists[kind].items():
        if name.lower() == "servertime":  # only a schedd's direct answers have it
            column = [table.now if value is None else value for value in table.attribute("servertime")]
        else:
            column = table.attribute(name.lower()) if name.lower() in table.spellings else []
        attrs[name], misfits = _converted(column, type_name)
        for index in misfits:
            value = column[index]
            if type(value) in (list, Scope, Moment):
                value = ads.to_json(ads.lookup(table.ads[index], name)).decode()
            mismatched[index][name] = value[:MAX_TEXT] if type(value) is str else value
    for name, expression in rules.derived_for(kind).items():
        derived[name], misfits = _converted(table.values(expression), DERIVED_TYPES[name])
        table.drops.update(["wrong_type"] * len(misfits))
    documents = list(map(Document, ids, times, _rows(attrs, len(ids)), _rows(derived, len(ids)), mismatched))
    if rules.whole_ad:
        for document, ad in zip(documents, whole_ads(table, chunk)):
            document.ad = ad
        # An ad that nearly fills a message comes alone. With its listed attributes again, it would be too much.
        if len(documents) == 1 and not trimming.fits(msgspec.json.encode(documents[0])):
            documents[0].ad = None
            table.drops["oversized"] += 1
    return documents


def _jobs(table: AdTable, rules: DocumentRules, chunk: bytes = b"") -> list[Document]:
    """A job's id has no time, so that it is one document however often it is read."""
    ids = [document_id("job", name) for name in job_ids(table)]
    return _build(table, "job", rules, ids, finish_times(table), chunk)


def documents_of(
    table: AdTable, header: Header, rules: DocumentRules, met: Counter[Hashable], chunk: bytes = b""
) -> list[DocumentBatch]:
    """For finished jobs, `chunk` may be the JSON that the table was made from."""
    ad_type = header.ad_type.lower()
    kind, found = kind_of(ad_type), dict[str, list[Document]]()
    if ad_type == JOB.key:
        over = [status in (3, 4) for status in table.attribute("jobstatus")]
        # A projected one would overwrite the fuller document that its history brings.
        if "job" in rules.lists and header.projection is None:
            found["job"] = _jobs(table.keeping(over), rules)
        table = table.keeping([not is_over for is_over in over])
    elif ad_type == AUTOCLUSTER.key:
        table = table.keeping([count != 0 for count in table.attribute("jobcount")])
    if kind == "job" and kind in rules.lists:
        found[kind] = _jobs(table, rules, chunk)
    elif kind in rules.lists:
        ids = [document_id(header.pool, identity, header.time) for identity in identities(table, ad_type, met)]
        found[kind] = _build(table, kind, rules, ids, [header.time] * len(table))
    return [
        DocumentBatch(header.pool, header.source, kind, documents) for kind, documents in found.items() if documents
    ]


def gap_documents(header: Header, summary: Summary) -> list[DocumentBatch]:
    documents = []
    for gap in summary.gaps:
        time = gap.start or gap.end  # a start of 0 is unknown, and would be filed under 1970
        attrs = {"ScheddName": gap.schedd, "From": gap.start, "To": gap.end}
        documents.append(Document(document_id(HISTORY_GAP, gap.schedd, gap.start), time, attrs))
    return [DocumentBatch(header.pool, header.source, HISTORY_GAP, documents)] if documents else []

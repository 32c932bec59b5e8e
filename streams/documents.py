"""Ads as documents: the listed attributes, evaluated, each under one spelling and of one type."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from poolstream.core import ads
from poolstream.core.classad_syntax import ERROR
from poolstream.core.documents import DERIVED_TYPES, HISTORY_GAP, Document, Documents, document_id
from poolstream.core.raw import Header, Summary
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.document_rules import DocumentRules, kind_of
from poolstream.metric_defs.expressions.table import AdTable
from poolstream.metric_defs.expressions.values import Moment, Scope
from poolstream.streams.identities import finish_times, identities, job_ids

MAX_TEXT = 100_000  # characters of a value that are kept
_MAX_NAME = 1000  # OpenSearch parses no JSON with a very long key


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


def _written(held: Any) -> Any:
    """An expression is spelled as HTCondor's JSON has it."""
    if type(held) is dict:
        return {name[:_MAX_NAME]: _written(item) for name, item in held.items()}
    if type(held) is list:
        return [_written(item) for item in held]
    return f"/Expr({held[1:]})/" if type(held) is str and held.startswith(ads.EXPRESSION) else held


def _fill(targets: list[Any], name: str, column: list[Any], type_name: str) -> Iterator[tuple[int, Any]]:
    """Put a column into dicts, and yield the values that are not of their type."""
    convert = _CONVERSIONS[type_name]
    for index, value in enumerate(column):
        if value is None or value is ERROR or (type(value) is float and not math.isfinite(value)):
            continue
        if (converted := convert(value)) is None:
            yield index, value
        else:
            targets[index][name] = converted


def _build(table: AdTable, kind: str, rules: DocumentRules, ids: list[str], times: list[int]) -> list[Document]:
    documents = [Document(name, time, {}, {}, {}) for name, time in zip(ids, times)]
    attrs, derived = [d.attrs for d in documents], [d.derived for d in documents]
    for name, type_name in rules.lists[kind].items():
        if name.lower() == "servertime":  # only a schedd's direct answers have it
            column = [table.now if value is None else value for value in table.attribute("servertime")]
        else:
            column = table.attribute(name.lower()) if name.lower() in table.spellings else []
        for index, value in _fill(attrs, name, column, type_name):
            held = ads.lookup(table.ads[index], name) if type(value) in (list, Scope, Moment) else value
            documents[index].mismatched[name] = ads.to_json(held).decode()[:MAX_TEXT] if held is not value else value
    for name, expression in rules.derived_for(kind).items():
        for _ in _fill(derived, name, table.values(expression), DERIVED_TYPES[name]):
            table.drops["wrong_type"] += 1
    for document, ad in zip(documents, table.ads) if rules.whole_ad else ():
        document.ad = None if ads.nests_too_deep(ad) else _written(ad)
    return documents


def _jobs(table: AdTable, rules: DocumentRules) -> list[Document]:
    """A job's id has no time, so that it is one document however often it is read."""
    return _build(table, "job", rules, [document_id("job", name) for name in job_ids(table)], finish_times(table))


def documents_of(table: AdTable, header: Header, rules: DocumentRules, met: Counter[Hashable]) -> list[Documents]:
    ad_type = header.ad_type.lower()
    kind, found = kind_of(ad_type), dict[str, list[Document]]()
    if ad_type == "job":
        over = [status in (3, 4) for status in table.attribute("jobstatus")]
        # A projected one would overwrite the fuller document that its history brings.
        if "job" in rules.lists and header.projection is None:
            found["job"] = _jobs(table.keeping(over), rules)
        table = table.keeping([not is_over for is_over in over])
    elif ad_type == "autocluster":
        table = table.keeping([count != 0 for count in table.attribute("jobcount")])
    if kind == "job" and kind in rules.lists:
        found[kind] = _jobs(table, rules)
    elif kind in rules.lists:
        ids = [document_id(header.pool, identity, header.time) for identity in identities(table, ad_type, met)]
        found[kind] = _build(table, kind, rules, ids, [header.time] * len(table))
    return [Documents(header.pool, header.source, kind, documents) for kind, documents in found.items() if documents]


def gap_documents(header: Header, summary: Summary) -> list[Documents]:
    documents = [
        Document(
            document_id(HISTORY_GAP, g.schedd, g.start), g.start, {"ScheddName": g.schedd, "From": g.start, "To": g.end}
        )
        for g in summary.gaps
    ]
    return [Documents(header.pool, header.source, HISTORY_GAP, documents)] if documents else []

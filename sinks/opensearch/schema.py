"""The indices, their mappings (version 1), and the bulk action for a point or a document."""

from collections.abc import Iterator
from typing import Any

import msgspec
import orjson

from poolstream.core.config_values import FOREVER
from poolstream.core.documents import EPOCH_GAP, HISTORY_GAP, Document, DocumentBatch, derived_types
from poolstream.core.points import Batch, Metric, series_id
from poolstream.core.times import format_time
from poolstream.core.workflows.document_types import WORKFLOW_TYPES
from poolstream.sinks.opensearch import periods
from poolstream.sinks.opensearch.config import OpenSearch

VERSION = 1
# These are kept for years, whatever the period of the others is.
ALWAYS_MONTHLY = ("job", "attempt", HISTORY_GAP, EPOCH_GAP, *WORKFLOW_TYPES)
# The labels that our own metrics use. A site names further ones in its config.
SHIPPED_LABELS = tuple(
    """
    duplicate source reason role topic what
    state site status group schedd quantile outcome host negotiator phase daemon le cause endpoint protocol
    project owner category event direction activity measure estimate allocation diagnosis
    workflow label user
    """.split()
)

_KEYWORD = {"type": "keyword", "ignore_above": 8191}  # a longer term could reject the document
_STORED_ONLY = {"type": "keyword", "index": False, "doc_values": False}
_DATE = {"type": "date", "format": "strict_date_optional_time||epoch_millis"}
_TYPES = {
    "string": _KEYWORD,
    "number": {"type": "double", "ignore_malformed": True},  # exact to 2**53, and no fraction is ever cut
    "boolean": {"type": "boolean"},
    "time": {"type": "date", "format": "epoch_second||strict_date_optional_time", "ignore_malformed": True},
}


def pattern(settings: OpenSearch, kind: str) -> str:
    """`kind` is a kind of document, or "metrics"."""
    return f"{settings.index_prefix}-{kind}-*"


def period(settings: OpenSearch, kind: str) -> str:
    """Return the period that a new index of this kind gets."""
    if kind in ALWAYS_MONTHLY:
        return "month"
    if settings.index_period:
        return settings.index_period
    retention = getattr(settings.retention, kind)
    return "month" if retention == FOREVER else periods.suited_to(retention)


def index(settings: OpenSearch, kind: str, time: int) -> str:
    """Name a new index. That goes by the date of the event, so that writing it again finds the first one."""
    return pattern(settings, kind).replace("*", periods.suffix(period(settings, kind), time))


def document_mapping(kind: str, attributes: dict[str, str]) -> dict[str, Any]:
    def fields(types: dict[str, str]) -> dict[str, Any]:
        return {"properties": {name: _TYPES[type_name] for name, type_name in types.items()}}

    own = {"@timestamp": _DATE} | dict.fromkeys(("pool", "source", "kind"), _KEYWORD)
    unindexed = {name: {"type": "object", "enabled": False} for name in ("mismatched", "ad")}
    return {
        "_meta": {"format": "poolstream.documents", "version": VERSION},
        "dynamic": False,
        "properties": own | unindexed | {"attrs": fields(attributes), "derived": fields(derived_types(kind))},
    }


class _Stored(msgspec.Struct, omit_defaults=True, rename={"timestamp": "@timestamp"}, gc=False):
    timestamp: str
    pool: str
    source: str
    kind: str
    attrs: dict[str, Any] = {}
    derived: dict[str, Any] = {}
    mismatched: dict[str, Any] = {}
    ad: Any = None


def document_action(batch: DocumentBatch, document: Document) -> bytes:
    """Return the two lines of a bulk request for a document."""
    body = _Stored(
        timestamp=format_time(document.time),
        pool=batch.pool,
        source=batch.source,
        kind=batch.kind,
        attrs=document.attrs,
        derived=document.derived,
        mismatched=document.mismatched,
        ad=document.ad or None,
    )
    rank = b"" if batch.version is None else b',"version_type":"external_gte","version":%d' % batch.version
    verb = b"create" if batch.lacking else b"index"  # `create` leaves a stored document as it is
    return b'{"%b":{"_id":"%b"%b}}\n%b\n' % (verb, document.id.encode(), rank, msgspec.json.encode(body))


def id_of(action: bytes) -> str:
    [target] = orjson.loads(action.partition(b"\n")[0]).values()
    return str(target["_id"])


def metrics_mapping(settings: OpenSearch) -> dict[str, Any]:
    keywords = [
        "pool",
        "source",
        "name",
        "kind",
        "machine",
        "text",
        "unit",
        "group",
        "cluster",
        "ip",
        "definition",
        "series",
        "label_pairs",
    ]
    return {
        "_meta": {"format": "poolstream.metrics", "version": VERSION},
        "dynamic": False,
        "properties": dict.fromkeys(keywords, _KEYWORD)
        | {
            "@timestamp": _DATE,
            "start_time": _DATE,
            "value": {"type": "double"},
            "title": _STORED_ONLY,
            "description": _STORED_ONLY,
            "labels": {"properties": dict.fromkeys((*SHIPPED_LABELS, *settings.labels), _KEYWORD)},
            "coverage": {"properties": {"answered": {"type": "integer"}, "asked": {"type": "integer"}}},
        },
    }


def _metric_fields(metric: Metric) -> dict[str, Any]:
    optional = {
        "unit": metric.unit,
        "group": metric.group,
        "title": metric.title,
        "description": metric.description,
        "cluster": metric.cluster,
        "ip": metric.ip,
        "definition": metric.definition,
        "labels": dict(metric.labels),
        "label_pairs": [f"{name}={value}" for name, value in metric.labels],
    }
    given = {name: value for name, value in optional.items() if value}
    return {"name": metric.name, "kind": metric.kind} | given


def point_actions(batch: Batch) -> Iterator[bytes]:
    """Yield the two lines of a bulk request for each point."""
    common: dict[str, Any] = {"@timestamp": format_time(batch.time), "pool": batch.pool, "source": batch.source}
    if batch.coverage:
        common["coverage"] = {"answered": batch.coverage[0], "asked": batch.coverage[1]}
    for family in batch.families:
        metric = family.metric
        # What a family's points share is encoded once, without its closing brace. Each point's own fields follow.
        opening = orjson.dumps(common | _metric_fields(metric))[:-1]
        field = "text" if metric.kind == "info" else "value"
        for machine, value, start in family.rows():
            series = series_id(batch.pool, metric, machine)
            own = {"machine": machine, "series": series, field: value}
            if start is not None:
                own["start_time"] = format_time(start)
            yield b'{"index":{"_id":"%b-%d"}}\n%b,%b\n' % (series.encode(), batch.time, opening, orjson.dumps(own)[1:])

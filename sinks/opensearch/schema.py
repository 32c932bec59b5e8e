"""The indices, their mapping (version 1), and the document for a point."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import orjson

from poolstream.core.config import OpenSearch
from poolstream.core.points import Batch, series_id
from poolstream.core.times import format_time

VERSION = 1
# The labels that our own metrics use. A site names further ones in its config.
SHIPPED_LABELS = ("duplicate", "source", "reason", "role", "topic", "what")

_KEYWORD = {"type": "keyword", "ignore_above": 8191}  # a longer term could reject the document
_STORED_ONLY = {"type": "keyword", "index": False, "doc_values": False}
_DATE = {"type": "date", "format": "strict_date_optional_time||epoch_millis"}


def metrics_pattern(settings: OpenSearch) -> str:
    return f"{settings.index_prefix}-metrics-*"


def metrics_index(settings: OpenSearch, time: int) -> str:
    """By the date of the event, so that writing a point again finds the first one."""
    date = datetime.fromtimestamp(time, UTC).strftime("%Y.%m.%d" if settings.index_period == "day" else "%Y.%m")
    return metrics_pattern(settings).replace("*", date)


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


def point_actions(batch: Batch) -> Iterator[bytes]:
    """Yield the two lines of a bulk request for each point."""
    common: dict[str, Any] = {"@timestamp": format_time(batch.time), "pool": batch.pool, "source": batch.source}
    if batch.coverage:
        common["coverage"] = {"answered": batch.coverage[0], "asked": batch.coverage[1]}
    for family in batch.families:
        metric = family.metric
        optional = {name: getattr(metric, name) for name in ("unit", "group", "title", "description", "cluster", "ip")}
        optional |= {"definition": metric.definition, "labels": dict(metric.labels)}
        optional["label_pairs"] = [f"{name}={value}" for name, value in metric.labels]
        shared = common | {"name": metric.name, "kind": metric.kind} | {k: v for k, v in optional.items() if v}
        opening, field = orjson.dumps(shared)[:-1], "text" if metric.kind == "info" else "value"
        for machine, value, start in family.rows():
            series = series_id(batch.pool, metric, machine)
            own = {"machine": machine, "series": series, field: value}
            if start is not None:
                own["start_time"] = format_time(start)
            yield b'{"index":{"_id":"%b-%d"}}\n%b,%b\n' % (series.encode(), batch.time, opening, orjson.dumps(own)[1:])

"""Points and documents alike, for the stages that only pass them on."""

from collections.abc import Iterator
from typing import Any

from poolstream.core import documents, points
from poolstream.core.kafka.records import Record

Result = points.Batch | documents.DocumentBatch


def encode(result: Result) -> list[Record]:
    return points.encode(result) if isinstance(result, points.Batch) else documents.encode(result)


def decode(record: Record) -> Result:
    """Decode a message as its `format` header says, or raise BadMessage."""
    if ("format", documents.FORMAT.encode()) in record.headers:
        return documents.decode(record)
    return points.decode(record)


def as_dicts(result: Result) -> Iterator[dict[str, Any]]:
    return points.as_dicts(result) if isinstance(result, points.Batch) else documents.as_dicts(result)

"""All use of HTCondor's bindings to ask a daemon. These functions are for a child process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import htcondor2

from poolstream.core import ads, raw
from poolstream.core.errors import Failure
from poolstream.producers.poll import pack

_BATCH = 4000  # ads that are held as Python objects at a time


@dataclass(frozen=True)
class Query:
    table: str  # a member of htcondor2.AdType
    constraint: str
    projection: frozenset[str] | None


def _json(ad: Any) -> bytes:
    try:
        return str.encode(ad.printJson())
    except UnicodeDecodeError as error:  # one stray byte must not cost the ad, let alone the poll
        return bytes(error.object).decode(errors="replace").encode()


def _packed(found: list[Any], projection: frozenset[str] | None, redacted: Sequence[str]) -> list[raw.Chunk]:
    chunks = []
    while found:
        some = ads.from_json(b"[%b]" % b",".join(map(_json, found[:_BATCH])))
        del found[:_BATCH]
        chunks += pack(some, projection, redacted)
    return chunks


def query_collector(address: str, token: str | None, queries: list[Query], redacted: list[str]) -> list[raw.Chunk]:
    chunks = []
    try:
        collector = htcondor2.Collector(address, htcondor2.SecurityContext(token) if token else None)
        for query in queries:
            found = collector.query(htcondor2.AdType[query.table], query.constraint, sorted(query.projection or ()))
            chunks += _packed(found, query.projection, redacted)
    except htcondor2.HTCondorException as error:
        raise Failure(str(error)) from None
    return chunks

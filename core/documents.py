"""Documents, and the format in which they cross the bus, versions 1 and 2."""

import hashlib
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from poolstream.core import points
from poolstream.core.kafka.records import Record

FORMAT = "poolstream.documents"
VERSION = 1
# Only a batch with `lacking` has this version, so that a sink which would overlook that key refuses the message.
VERSION_WITH_LACKING = 2
HISTORY_GAP = "history_gap"  # finished jobs may be missing
EPOCH_GAP = "epoch_gap"  # attempts and transfers may be missing

# The types of what is worked out for an ad, and of a gap's attributes.
DERIVED_TYPES = {
    "status": "string",
    "hold_reason": "string",
    "group": "string",
    "site": "string",
    "cores": "number",
    "core_hours": "number",
    "committed_core_hours": "number",
    "evicted_core_hours": "number",
    "gpu_hours": "number",
    "cpu_efficiency": "number",
    "cpu_efficiency_all_attempts": "number",
    "memory_efficiency": "number",
    "queue_seconds": "number",
    "is_mirror": "boolean",
    "runs_on": "string",
    "outcome": "string",
    "gpus": "number",
    "memory_mib": "number",
    "memory_used_mib": "number",
    "impossible": "string",
    "state": "string",
    "has_hardware": "boolean",
    "slot_cores": "number",
    "slot_memory_mib": "number",
    "slot_gpus": "number",
    "submitter_group": "string",
}
_ATTEMPT_TYPES = {
    "start": "time",
    "end": "time",
    "outcome": "string",
    "cause": "string",
    "reason": "string",
    "rebuilt": "boolean",
    "host": "string",
    "site": "string",
    "group": "string",
    "cores": "number",
    "gpus": "number",
    "core_hours": "number",
    "lost_core_hours": "number",
    "cpu_seconds": "number",
    "memory_used_mib": "number",
}
_TRANSFER_TYPES = {
    "start": "time",
    "end": "time",
    "seconds": "number",
    "direction": "string",
    "protocol": "string",
    "endpoint": "string",
    "bytes": "number",
    "failed": "boolean",
    "error": "string",
    "host": "string",
    "site": "string",
    "group": "string",
}
GAP_TYPES = {"ScheddName": "string", "From": "time", "To": "time"}

WholeAd = dict[str, Any] | None


class Document(msgspec.Struct, omit_defaults=True):
    """One ad as it is stored: its listed attributes, what is derived from them, and perhaps the whole ad."""

    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    time: points.Time
    attrs: dict[str, Any]
    derived: dict[str, Any] = {}
    mismatched: dict[str, Any] = {}  # listed attributes whose values are not of their types
    ad: WholeAd = None


class DocumentBatch(msgspec.Struct, omit_defaults=True):
    """Documents of one kind, from one message of a source."""

    pool: str
    source: str
    kind: Annotated[str, msgspec.Meta(pattern=r"\A[a-z_]{1,40}\Z")]
    documents: list[Document]
    # For documents that are written again as they change: the time that picks their index, and which write wins.
    filed: points.Time | None = None
    version: Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)] | None = None
    # Attributes that these documents read and their ads were published without. They then replace no stored document.
    lacking: tuple[str, ...] = ()

    def size(self) -> int:
        return len(self.documents)

    def halves(self) -> tuple["DocumentBatch", "DocumentBatch"]:
        middle = self.size() // 2
        first = msgspec.structs.replace(self, documents=self.documents[:middle])
        second = msgspec.structs.replace(self, documents=self.documents[middle:])
        return first, second


def derived_types(kind: str) -> dict[str, str]:
    """Return the names and types that `derived` can have in a kind of document. Most kinds use few of a job's."""
    return {"attempt": _ATTEMPT_TYPES, "transfer": _TRANSFER_TYPES}.get(kind, DERIVED_TYPES)


def document_id(*identity: object) -> str:
    """Return an id that is the same whenever the identity is, so that a repeated document overwrites itself."""
    return hashlib.blake2b(msgspec.json.encode(identity), digest_size=16).hexdigest()


def as_dicts(batch: DocumentBatch) -> Iterator[dict[str, Any]]:
    """Yield each document as `eval --documents` prints it."""
    for document in batch.documents:
        printed = {
            "id": document.id,
            "kind": batch.kind,
            "time": document.time,
            "pool": batch.pool,
            "attrs": document.attrs,
            "derived": document.derived,
        }
        if document.mismatched:
            printed["mismatched"] = document.mismatched
        if document.ad:
            printed["ad"] = document.ad
        yield printed


def encode(batch: DocumentBatch) -> list[Record]:
    version = VERSION_WITH_LACKING if batch.lacking else VERSION
    return points.encode_in_pieces(batch, FORMAT, version)


def decode(record: Record) -> DocumentBatch:
    """Decode a message of the documents topic, in either version, or raise BadMessage."""
    if ("version", b"%d" % VERSION_WITH_LACKING) in record.headers:
        return points.decode_as(DocumentBatch, record, FORMAT, VERSION_WITH_LACKING)
    return points.decode_as(DocumentBatch, record, FORMAT, VERSION)

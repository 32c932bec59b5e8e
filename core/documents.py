"""Documents, and the format in which they cross the bus, versions 1 and 2."""

import hashlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import orjson

from poolstream.core import points
from poolstream.core.kafka.records import Record

FORMAT, VERSION = "poolstream.documents", 1
# Only a batch with `lacking` has this version, so that a sink which would overlook that key refuses the message.
VERSION_WITH_LACKING = 2
HISTORY_GAP = "history_gap"

# The types of what is worked out for a job, and of a gap's attributes.
DERIVED_TYPES = dict.fromkeys(("status", "hold_reason", "group", "site"), "string") | dict.fromkeys(
    """cores core_hours committed_core_hours evicted_core_hours gpu_hours cpu_efficiency cpu_efficiency_all_attempts
    memory_efficiency queue_seconds""".split(),
    "number",
)
GAP_TYPES = {"ScheddName": "string", "From": "time", "To": "time"}

# The engine may give an ad that is encoded already. A message is never decoded to that: it would go unchecked.
if TYPE_CHECKING:
    WholeAd = dict[str, Any] | msgspec.Raw | None
else:
    WholeAd = dict[str, Any] | None


class Document(msgspec.Struct, omit_defaults=True):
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
        first, second = self.documents[:middle], self.documents[middle:]
        return msgspec.structs.replace(self, documents=first), msgspec.structs.replace(self, documents=second)


def document_id(*identity: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(identity), digest_size=16).hexdigest()


def as_dicts(batch: DocumentBatch) -> Iterator[dict[str, Any]]:
    """Yield each document as `eval --documents` prints it."""
    for document in batch.documents:
        fixed = {"id": document.id, "kind": batch.kind, "time": document.time, "pool": batch.pool}
        ad = orjson.loads(bytes(document.ad)) if isinstance(document.ad, msgspec.Raw) else document.ad
        optional = {key: value for key, value in (("mismatched", document.mismatched), ("ad", ad)) if value}
        yield fixed | {"attrs": document.attrs, "derived": document.derived} | optional


def encode(batch: DocumentBatch) -> list[Record]:
    version = VERSION_WITH_LACKING if batch.lacking else VERSION
    return points.encode_in_pieces(batch, FORMAT, version)


def decode(record: Record) -> DocumentBatch:
    if ("version", b"%d" % VERSION_WITH_LACKING) in record.headers:
        return points.decode_as(DocumentBatch, record, FORMAT, VERSION_WITH_LACKING)
    return points.decode_as(DocumentBatch, record, FORMAT, VERSION)

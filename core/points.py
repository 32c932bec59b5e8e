"""Points, and the format in which they cross the bus, version 1."""

import hashlib
from collections.abc import Iterator
from itertools import repeat
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.kafka.records import Record
from poolstream.core.times import LATEST_TIME

FORMAT = "poolstream.metrics"
VERSION = 1
SOURCE_UP = "poolstream.source.up"  # the batch that has this metric is the last of its poll
BLIND_DEFINITIONS = "poolstream.definitions.blind"
MESSAGE_BYTES = 2_000_000  # before compression

T = TypeVar("T")
Kind = Literal["gauge", "counter", "rate", "info"]
Labels = tuple[tuple[str, str], ...]  # sorted by name
Time = Annotated[int, msgspec.Meta(ge=0, lt=LATEST_TIME)]
Value = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str


class Metric(msgspec.Struct, frozen=True, omit_defaults=True):
    """Everything about some points except their machines and values."""

    name: str
    kind: Kind
    labels: Labels = ()
    unit: str = ""
    group: str = ""
    title: str = ""
    description: str = ""
    cluster: str = ""
    ip: str = ""
    definition: str = ""  # a digest
    sinks: tuple[str, ...] = ()  # the only stores that these points are for; empty means all


class Family(msgspec.Struct, omit_defaults=True):
    """Points that differ only in machine and value, as parallel lists."""

    metric: Metric
    machines: list[str]
    values: list[Value]
    starts: list[Time | None] | None = None  # when each counter began
    ended: bool = False  # these are no points but stale markers; an info metric's value says which text ended

    def __post_init__(self) -> None:
        if len(self.values) != len(self.machines) or (self.starts and len(self.starts) != len(self.values)):
            raise ValueError("the lists differ in length")

    def rows(self) -> Iterator[tuple[str, Value, int | None]]:
        """Yield each point's machine, value and start time."""
        return zip(self.machines, self.values, self.starts or repeat(None))

    def sliced(self, start: int, stop: int) -> "Family":
        starts = self.starts
        if starts:
            starts = starts[start:stop]
        return Family(self.metric, self.machines[start:stop], self.values[start:stop], starts, self.ended)


class Batch(msgspec.Struct, omit_defaults=True):
    """Points of one source at one time."""

    pool: str
    source: str
    time: Time
    families: list[Family]
    coverage: tuple[int, int] | None = None  # how many answered, of how many were asked

    def size(self) -> int:
        """Return the number of points and stale markers."""
        return sum(len(family.values) for family in self.families)

    def with_families(self, families: list[Family]) -> "Batch":
        return msgspec.structs.replace(self, families=families)

    def halves(self) -> tuple["Batch", "Batch"]:
        """Split a batch of two points or more."""
        if len(self.families) > 1:
            middle = len(self.families) // 2
            return self.with_families(self.families[:middle]), self.with_families(self.families[middle:])
        [family] = self.families
        size = self.size()
        first = family.sliced(0, size // 2)
        second = family.sliced(size // 2, size)
        return self.with_families([first]), self.with_families([second])


def series_id(pool: str, metric: Metric, machine: str) -> str:
    """With the time, this identifies a point. It leaves out the definition, so that a corrected one overwrites."""
    identity = msgspec.json.encode((pool, metric.name, metric.kind, machine, metric.labels))
    return hashlib.blake2b(identity, digest_size=16).hexdigest()


def _optional_keys(batch: Batch, metric: Metric) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if batch.coverage:
        answered, asked = batch.coverage
        keys["coverage"] = {"answered": answered, "asked": asked}
    if metric.cluster:
        keys["cluster"] = metric.cluster
    if metric.ip:
        keys["ip"] = metric.ip
    if metric.definition:
        keys["definition"] = metric.definition
    return keys


def as_dicts(batch: Batch) -> Iterator[dict[str, Any]]:
    """Yield each point as `--format jsonl` prints it. Stale markers are not points."""
    for family in batch.families:
        if family.ended:
            continue
        metric = family.metric
        shared: dict[str, Any] = {
            "name": metric.name,
            "kind": metric.kind,
            "value": None,
            "time": batch.time,
            "pool": batch.pool,
            "machine": None,
            "labels": None,
            "unit": metric.unit,
            "group": metric.group,
            "title": metric.title,
            "description": metric.description,
        }
        labels = dict(metric.labels)
        optional = _optional_keys(batch, metric)
        for machine, value, start in family.rows():
            point = shared.copy()
            point["value"] = value
            point["machine"] = machine
            point["labels"] = labels.copy()
            if start:
                point["start_time"] = start
            point.update(optional)
            yield point


def encode_in_pieces(batch: Any, format: str, version: int) -> list[Record]:
    """Encode a batch of points or of documents, halving it until each piece fits a message."""
    data = msgspec.json.encode(batch)
    if len(data) > MESSAGE_BYTES and batch.size() > 1:
        first, second = batch.halves()
        return encode_in_pieces(first, format, version) + encode_in_pieces(second, format, version)
    key = records.source_key(batch.pool, batch.source)
    return [Record(key, records.format_headers(format, version), records.compress(data))]


def decode_as(kind: type[T], record: Record, format: str, version: int) -> T:
    """Decode a message of this format and version into `kind`, or raise BadMessage."""
    records.check_format(record, format, version)
    try:
        return msgspec.json.decode(records.decompress(record.value), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadMessage("malformed", f"the value is not valid: {error}") from None


def encode(batch: Batch) -> list[Record]:
    return encode_in_pieces(batch, FORMAT, VERSION)


def decode(record: Record) -> Batch:
    """Decode a message of the metrics topic, or raise BadMessage."""
    batch = decode_as(Batch, record, FORMAT, VERSION)
    for family in batch.families:
        allowed_types = {str} if family.metric.kind == "info" else {int, float}
        value_types = set(map(type, family.values))
        if not value_types <= allowed_types:
            raise BadMessage("malformed", f"the values of {family.metric.name[:100]!r} don't fit its kind")
    return batch

"""The raw log's message format, version 1: a snapshot is chunks of ads, and then a summary."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
import orjson

from poolstream.core import ads
from poolstream.core.ads import trimming, types
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.kafka.records import Record
from poolstream.core.points import Time

FORMAT = "poolstream.raw"
VERSION = 1
# The sources. A tailed file is history@SCHEDD or epochs@SCHEDD.
COLLECTOR = types.COLLECTOR
QUEUE = types.QUEUE
HISTORY = types.HISTORY
EPOCHS = types.EPOCHS
CATALOG = types.CATALOG
WORKFLOWS = "workflows"  # the search of the folders
WORKFLOW = "workflow"  # each root workflow that it finds is workflow@ID
MAX_AHEAD = 60  # seconds by which a snapshot's time may exceed the log's
CHUNK_BYTES = 900_000  # before compression
_LONGEST_AD_TYPE = 8192  # it comes from an ad, and travels in a header

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=500)]


class Gap(msgspec.Struct, frozen=True):
    """Records from between these times may have left a schedd's history, or its epoch history, unread."""

    schedd: str
    start: Time
    end: Time


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a poll went. One with an `error` failed, and says nothing about the pool."""

    error: str | None = None
    answered: tuple[str, ...] = ()
    unanswered: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    # The producer's own measurements, by name.
    figures: dict[str, Count | float] = {}
    # These are apart from `gaps`, so that no reader of any release takes them for missing jobs.
    epoch_gaps: tuple[Gap, ...] = ()
    without_epochs: tuple[str, ...] = ()  # the schedds that answered, and keep no epoch history


class Header(msgspec.Struct, frozen=True, omit_defaults=True):
    pool: Name
    source: Name
    snapshot: Name
    time: Time
    part: Count
    last: bool = False
    ad_type: str = ""
    # The attributes that were asked for, parted by commas. None means whole ads.
    projection: str | None = None
    metrics_only: bool = False  # these ads are not to become documents
    # These three are a workflow's Link.
    since: Time | None = None
    sequence: Count = 0
    closes: bool = False
    trimmed: Count = 0  # attributes that were taken out of the chunk's one ad, to make it fit a message


class Link(NamedTuple):
    """A poll's place in the chain that publishes a workflow."""

    since: int  # the time of the chain's first poll
    sequence: int
    closes: bool  # the run is over, or gone


def is_workflow(source: str) -> bool:
    return source.startswith(f"{WORKFLOW}@")


def ads_in(data: bytes) -> list[ads.Ad]:
    """Decode a chunk's JSON, or raise BadMessage."""
    try:
        found = ads.from_json(data)
    except orjson.JSONDecodeError as error:
        raise BadMessage("malformed", f"the ads are not valid JSON: {error}") from None
    if type(found) is not list or not set(map(type, found)) <= {dict}:
        raise BadMessage("malformed", "the value is not a JSON array of ads")
    return found


@dataclass(frozen=True, slots=True)
class Chunk:
    """Ads of one type, compressed."""

    ad_type: str
    projection: frozenset[str] | None
    body: bytes
    metrics_only: bool = False
    trimmed: int = 0  # as in Header
    goes_first: bool = False  # the engine must see these ads before the others of their snapshot
    # The body's ads, for an engine in the same process, which then need not unpack it. That saves a tenth of the
    # work of reading a history file. Drop it if you change the body, or keep the chunk for long: it is much larger.
    contents: list[ads.Ad] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Part:
    """One message. Its body is unpacked on request, since a rebuild needs few of them."""

    header: Header
    body: bytes
    offset: int | None = field(default=None, compare=False)  # on the bus
    received: float | None = field(default=None, compare=False)  # when it entered the log, by the log's clock
    contents: list[ads.Ad] | None = field(default=None, compare=False, repr=False)  # as in Chunk; it is never published
    # From the archive, in place of a body: the ads with the attributes that the engine needs. They must not be changed.
    decoded: list[ads.Ad] | None = field(default=None, compare=False, repr=False)

    @property
    def projection(self) -> frozenset[str] | None:
        names = self.header.projection
        return None if names is None else frozenset(names.lower().split(","))

    def shared_ads(self) -> list[ads.Ad]:
        """Return the ads, with no work if they are at hand. They must not be changed."""
        if self.contents is not None:
            return self.contents
        if self.decoded is not None:
            return self.decoded
        return self.ads()

    def ads(self) -> list[ads.Ad]:
        """Return the ads, decoded anew, so the caller may change them."""
        if self.decoded is not None:
            return copy.deepcopy(self.decoded)
        return ads_in(records.decompress(self.body))

    def summary(self) -> Summary:
        try:
            return msgspec.json.decode(records.decompress(self.body), type=Summary)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadMessage("malformed", f"the summary is not valid: {error}") from None


def _batches_by_size(some: list[ads.Ad]) -> Iterator[tuple[list[ads.Ad], bytes]]:
    """Like `_batches`, measuring each ad."""
    batch: list[ads.Ad] = []
    size = 1
    for ad in some:
        ad_size = len(ads.to_json(ad)) + 1
        if batch and size + ad_size > CHUNK_BYTES:
            yield batch, ads.to_json(batch)
            batch = []
            size = 1
        batch.append(ad)
        size += ad_size
    yield batch, ads.to_json(batch)


def _batches(some: list[ads.Ad], plain: bytes | None) -> Iterator[tuple[list[ads.Ad], bytes]]:
    """Yield the ads of each chunk, with their JSON. How many will fit is guessed from those before."""
    if some and plain and len(plain) <= CHUNK_BYTES:
        data = ads.as_htcondor_json(plain)
        if len(data) <= CHUNK_BYTES:
            yield some, data
            return
    start = 0
    sample = some[:16]
    bytes_per_ad = len(ads.to_json(sample)) / max(1, len(sample))
    while start < len(some):
        likely_to_fit = max(1, int(0.9 * CHUNK_BYTES / bytes_per_ad))
        taken = some[start : start + likely_to_fit]
        data = ads.to_json(taken)
        bytes_per_ad = len(data) / len(taken)
        if len(data) <= CHUNK_BYTES or len(taken) == 1:
            yield taken, data
            start += len(taken)
        elif len(data) > 4 * CHUNK_BYTES:  # more guesses would encode a huge ad again and again
            yield from _batches_by_size(taken)
            start += len(taken)


def chunks(
    ad_type: str,
    projection: frozenset[str] | None,
    some: list[ads.Ad],
    plain: bytes | None = None,
    with_contents: bool = False,
) -> Iterator[Chunk]:
    """Pack ads into chunks of under CHUNK_BYTES each, unless a single ad is larger.

    An ad that is too large for a message loses its largest attributes.
    `plain` is `orjson.dumps(some)`, if the caller has it. `with_contents` fills in each chunk's `contents`.
    """
    ad_type = ad_type[:_LONGEST_AD_TYPE]
    for batch, data in _batches(some, plain):
        trimmed = 0
        if len(data) > CHUNK_BYTES and not trimming.fits(data):
            ad, trimmed = trimming.trim(batch[0])
            batch = [ad]
            data = ads.to_json(batch)
        contents = batch if with_contents else None
        yield Chunk(ad_type, projection, records.compress(data), trimmed=trimmed, contents=contents)


def snapshot(
    pool: str,
    source: str,
    name: str,
    time: int,
    body: Iterable[Chunk],
    summary: Summary,
    link: Link | None = None,
    first_part: int = 0,
) -> list[Part]:
    """Return a poll's messages: one for each chunk, and then the summary."""
    parts: list[Part] = []
    chain: dict[str, Any] = link._asdict() if link else {}
    in_order = sorted(body, key=lambda chunk: not chunk.goes_first)
    for number, chunk in enumerate(in_order, first_part):
        projection = None if chunk.projection is None else ",".join(sorted(chunk.projection))
        optional: dict[str, Any] = chain | {"metrics_only": chunk.metrics_only, "trimmed": chunk.trimmed}
        header = Header(pool, source, name, time, number, False, chunk.ad_type, projection, **optional)
        parts.append(Part(header, chunk.body, contents=chunk.contents))
    last_header = Header(pool, source, name, time, first_part + len(parts), last=True, **chain)
    parts.append(Part(last_header, records.compress(msgspec.json.encode(summary))))
    return parts


def encode(part: Part) -> Record:
    """Return a part as a Kafka record."""
    headers = list(records.format_headers(FORMAT, VERSION))
    for name, value in msgspec.to_builtins(part.header).items():
        text = "true" if value is True else str(value)
        headers.append((name, text.encode()))
    key = records.source_key(part.header.pool, part.header.source)
    return Record(key, headers, part.body)


def decode(record: Record, offset: int | None = None, received: float | None = None) -> Part:
    """Return the part that a Kafka record holds, or raise BadMessage. The body is not looked at."""
    records.check_format(record, FORMAT, VERSION)
    try:
        fields = {name: value.decode() for name, value in record.headers if name in Header.__struct_fields__}
        header = msgspec.convert(fields, Header, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BadMessage("malformed", f"the headers are not valid: {error}") from None
    if record.key != records.source_key(header.pool, header.source):
        # Under another key, a source's messages would be spread over partitions, and so over workers.
        raise BadMessage("malformed", f"the key is {record.key[:100]!r}, not {header.pool}/{header.source}")
    if is_workflow(header.source) and (header.since is None or header.since > header.time):
        raise BadMessage("malformed", "a workflow's message needs a `since` that is no later than its `time`")
    return Part(header, record.value, offset, received)

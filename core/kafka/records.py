"""A Kafka record, whichever client carries it, and the compression that all our formats share."""

from collections.abc import Iterable
from dataclasses import dataclass

import zstandard

from poolstream.core.errors import BadMessage

MAX_MESSAGE_BYTES = 8 * 2**20  # compressed
MAX_DECOMPRESSED_BYTES = 32 * 2**20

Headers = list[tuple[str, bytes]]


@dataclass(frozen=True, slots=True)
class Record:
    key: bytes
    headers: Headers
    value: bytes


@dataclass(frozen=True, slots=True)
class Delivery:
    """A record with its place on the bus. `appended` is the broker's time for it, in epoch seconds."""

    record: Record
    topic: str
    partition: int
    offset: int
    appended: float

    @property
    def place(self) -> str:
        return f"{self.topic}[{self.partition}]@{self.offset}"


def record_from_client(key: bytes | None, headers: Iterable[tuple[str, object]] | None, value: bytes | None) -> Record:
    """Kafka lets a key, a value or a header's value be null."""
    pairs = [(name, data if isinstance(data, bytes) else b"") for name, data in headers or ()]
    return Record(key or b"", pairs, value or b"")


def source_key(pool: str, source: str) -> bytes:
    return f"{pool}/{source}".encode()


def check_format(record: Record, name: str, version: int) -> None:
    headers = dict(record.headers)
    if headers.get("format") != name.encode():
        raise BadMessage("malformed", f"the header `format` is {headers.get('format')!r}, not {name!r}")
    if headers.get("version") != b"%d" % version:
        found = headers.get("version", b"").decode(errors="replace")[:20]
        raise BadMessage("unknown_version", f"the format's version is {found!r}; this release reads {version}")


def format_headers(name: str, version: int) -> Headers:
    return [("format", name.encode()), ("version", b"%d" % version)]


def compress(data: bytes) -> bytes:
    packed = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
    return bytes(memoryview(packed))  # the library's own object keeps room for the whole input


def decompress(value: bytes) -> bytes:
    if len(value) > MAX_MESSAGE_BYTES:
        raise BadMessage("oversized", f"the message has {len(value)} bytes; the limit is {MAX_MESSAGE_BYTES}")
    try:
        size = zstandard.frame_content_size(value)
        if size < 0:  # the frame does not say, so read no further than the limit
            size = len(zstandard.ZstdDecompressor().stream_reader(value).read(MAX_DECOMPRESSED_BYTES + 1))
        if size > MAX_DECOMPRESSED_BYTES:
            raise BadMessage("oversized", f"the message unpacks to more than {MAX_DECOMPRESSED_BYTES} bytes, the limit")
        return zstandard.ZstdDecompressor().decompress(value, max_output_size=size or 1, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise BadMessage("malformed", f"the value is not one zstd frame: {error}") from None

"""Read a day's compacted messages, without their ads."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from poolstream.core.raw import Header
from poolstream.sinks.archive.days import timestamps
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.raw_log.layout import MESSAGES, holding

HEADER = msgspec.json.Decoder(Header)
# A day can have 100,000 headers, which are quicker to search than to decode. In a string, a quote is escaped.
_IS_LAST = '"last":true'
_IS_PROJECTED = '"projection":"'


class StoredMessage(NamedTuple):
    header: Header
    offset: int | None
    received: float | None
    numbers: list[int] | None
    body: bytes | None


def _columns(files: list[DataFile], *names: str) -> Iterator[pa.Table]:
    for file in holding(MESSAGES, files):
        yield pq.ParquetFile(file.path).read(list(names), use_threads=False)


def stored_headers(files: list[DataFile]) -> list[Header]:
    headers: list[Header] = []
    for rows in _columns(files, "header"):
        headers += map(HEADER.decode, rows["header"].to_pylist())
    return headers


def stored_summaries(files: list[DataFile]) -> dict[Header, bytes]:
    """Return the body of each poll's last message."""
    summaries: dict[Header, bytes] = {}
    for rows in _columns(files, "header", "body"):
        lasts = rows.filter(pc.match_substring(rows["header"], _IS_LAST))
        summaries.update(zip(map(HEADER.decode, lasts["header"].to_pylist()), lasts["body"].to_pylist()))
    return summaries


def stored_times_with(files: list[DataFile], whole: bool) -> set[int]:
    """Return the times that have a chunk of whole ads, or those that have one of projected ads."""
    times: set[int] = set()
    for rows in _columns(files, "header", "time"):
        chunks = rows.filter(pc.invert(pc.match_substring(rows["header"], _IS_LAST)))
        is_projected = pc.match_substring(chunks["header"], _IS_PROJECTED)
        wanted = chunks.filter(pc.not_equal(is_projected, whole))
        times.update(int(moment.timestamp()) for moment in wanted["time"].unique().to_pylist())
    return times


def stored_messages(files: list[DataFile], time: int | None = None) -> Iterator[StoredMessage]:
    """Yield all of a day's messages, or those of one time."""
    moment = timestamps([time])[0]
    for file in holding(MESSAGES, files):
        reader = pq.ParquetFile(file.path)
        if time is not None and pc.index(reader.read(["time"])["time"], moment).as_py() < 0:
            continue
        for rows in reader.iter_batches(200, use_threads=False):
            if time is not None:
                rows = rows.filter(pc.equal(rows["time"], moment))
            headers = map(HEADER.decode, rows["header"].to_pylist())
            others = (rows[name].to_pylist() for name in ("offset", "received", "ads", "body"))
            yield from map(StoredMessage, headers, *others)

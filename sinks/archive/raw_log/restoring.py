"""Turn a day's log of changes back into its messages, with all attributes or only some."""

import fnmatch
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import pyarrow as pa

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.ads.references import expression_sources
from poolstream.core.kafka import records
from poolstream.core.raw import Part
from poolstream.sinks.archive.database import Database, parquet
from poolstream.sinks.archive.days import HOUR
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.raw_log.layout import ADS, CHANGES, REMEMBERED_SECONDS, has_events, holding
from poolstream.sinks.archive.raw_log.messages import StoredMessage
from poolstream.sinks.archive.raw_log.packing import Packer, raw_ad

# The members of a JSON object, from the rows of one ad.
MEMBERS = "'{' || coalesce(string_agg(to_json(attribute)::VARCHAR || ':' || value, ','), '') || '}'"
_MOST_DECODED_VALUES = 4_000_000  # as dicts, each takes about 80 bytes


@dataclass(frozen=True)
class Needs:
    """The attributes that a reader needs, in lower case. It gets those that their expressions refer to as well."""

    names: frozenset[str]
    # Returns the attributes that the source of an expression reads, in lower case, or None if it may read any.
    referred_to: Callable[[str], Collection[str] | None]
    globs: frozenset[str] = frozenset()  # for further names


class _Patch(NamedTuple):
    """The changes to one ad at one time."""

    time: int
    number: int
    json: str
    removed: list[str] | None


def keys_to_read(database: Database, files: list[DataFile], needs: Needs | None) -> list[str] | None:
    """Return the needed attributes, and all that any of the day's values of those refer to. None means all."""
    if needs is None:
        return None
    changes = holding(CHANGES, files)
    keys = set(needs.names)
    if needs.globs and changes:
        stored_keys = [key for (key,) in database.execute(f"SELECT DISTINCT key FROM {parquet(changes)}").fetchall()]
        for glob in needs.globs:
            keys.update(fnmatch.filter(stored_keys, glob))
    unread = set(keys)
    while unread and changes:
        query = f"""SELECT DISTINCT value FROM {parquet(changes)}
            WHERE {among(unread)} AND (contains(value, 'Expr(') OR contains(value, '\\u0000'))"""
        referred: set[str] = set()
        reader: pa.RecordBatchReader = database.sql(query, params=sorted(unread)).to_arrow_reader(1000)
        for values in reader:
            joined = ",".join(values[0].to_pylist())
            for source in expression_sources(ads.from_json(f"[{joined}]".encode())):
                names = needs.referred_to(source)
                if names is None:
                    return None
                referred.update(names)
        unread = referred - keys
        keys |= unread
    return sorted(keys)


def among(keys: Collection[str] | None) -> str:
    """Return a condition on `key`, with a parameter for each. Written so, it lets DuckDB pass over row groups."""
    if keys is None:
        return "true"
    return f"key IN ({', '.join('?' * len(keys))})" if keys else "false"


def _patches(database: Database, files: list[DataFile], keys: list[str] | None) -> Iterator[_Patch]:
    for file in holding(CHANGES, files):
        query = f"""SELECT epoch(time)::BIGINT AS seconds, ad, {MEMBERS}, list(attribute) FILTER (value IS NULL)
            FROM {parquet([file])} WHERE {among(keys)} GROUP BY time, ad ORDER BY seconds, ad"""
        patches: pa.Table = database.sql(query, params=keys or []).to_arrow_table()
        for rows in patches.to_batches(1000):
            yield from map(_Patch, *(column.to_pylist() for column in rows.columns))


class _DecodedAds:
    """Ads as the engine takes them. An ad that has not changed costs nothing, so this is for a few attributes."""

    def __init__(self) -> None:
        self.ads: dict[int, Ad] = defaultdict(dict)

    def apply(self, patches: list[_Patch]) -> None:
        joined = ",".join([patch.json for patch in patches])
        for patch, changed in zip(patches, ads.from_json(f"[{joined}]".encode())):
            ad = self.ads[patch.number] | changed  # a new dict, since the engine may still hold the old one
            for name in patch.removed or ():
                del ad[name]
            self.ads[patch.number] = ad

    def part(self, message: StoredMessage, numbers: list[int]) -> Part:
        return Part(message.header, b"", message.offset, decoded=list(map(self.ads.__getitem__, numbers)))


class _PackedAds:
    """Ads as compressed JSON, for any number of attributes."""

    def __init__(self) -> None:
        self.ads: dict[int, bytes] = {}
        self._packer: Packer | None = None

    def _json(self, number: int) -> bytes:
        if self._packer is None or number not in self.ads:
            return b"{}"
        return self._packer.unpack(self.ads[number])

    def apply(self, patches: list[_Patch]) -> None:
        for patch in patches:
            json = patch.json.encode()
            if patch.number in self.ads:
                ad = raw_ad(self._json(patch.number)) | raw_ad(json)
                for name in patch.removed or ():
                    del ad[name]
                json = msgspec.json.encode(ad)
            if self._packer is None or len(json) > 2 * self._packer.example_size:
                self._repack(json)
            assert self._packer is not None
            self.ads[patch.number] = self._packer.pack(json)

    def _repack(self, example: bytes) -> None:
        """A day may begin with small ads, which say little about the large ones."""
        packer = Packer(example)
        self.ads = {number: packer.pack(self._json(number)) for number in self.ads}
        self._packer = packer

    def part(self, message: StoredMessage, numbers: list[int]) -> Part:
        body = records.compress(b"[%b]" % b",".join(map(self._json, numbers)))
        return Part(message.header, body, message.offset, message.received)


class Restorer:
    """Gives the stored messages of one source and day. It must be shown each of them, in their order."""

    def __init__(self, database: Database, files: list[DataFile], needs: Needs | None) -> None:
        keys = keys_to_read(database, files, needs)
        ad_count = sum(file.rows for file in holding(ADS, files))
        fits_decoded = keys is not None and ad_count * len(keys) <= _MOST_DECODED_VALUES
        self._known = _DecodedAds() if fits_decoded else _PackedAds()
        self._patches = _patches(database, files, keys)
        self._next_patch = next(self._patches, None)
        self._seen_by_hour: dict[int, set[int]] = {}

    def _apply_until(self, time: int, last_number: float) -> None:
        patches = []
        while self._next_patch and (self._next_patch.time, self._next_patch.number) <= (time, last_number):
            patches.append(self._next_patch)
            self._next_patch = next(self._patches, None)
            if len(patches) == 1000:
                self._known.apply(patches)
                patches = []
        if patches:
            self._known.apply(patches)

    def _forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._known.ads.pop(number, None)

    def _note_seen(self, time: int, numbers: list[int]) -> None:
        """Forget the ads that the writer had forgotten too."""
        hour = time // HOUR
        if hour not in self._seen_by_hour:
            oldest = hour - REMEMBERED_SECONDS // HOUR
            recent = {earlier: seen for earlier, seen in self._seen_by_hour.items() if earlier >= oldest}
            self._forget(set(self._known.ads).difference(*recent.values()))
            self._seen_by_hour = recent | {hour: set()}
        self._seen_by_hour[hour].update(numbers)

    def restore(self, message: StoredMessage, is_wanted: bool = True) -> Part | None:
        """Return the message, if it is wanted."""
        header = message.header
        numbers = message.numbers
        if numbers is None:
            return Part(header, message.body or b"", message.offset, message.received) if is_wanted else None
        are_events = has_events(header)
        if are_events:  # one poll may bring millions, which would not fit the memory together
            self._apply_until(header.time, max(numbers, default=-1))
        else:
            self._note_seen(header.time, numbers)
            self._apply_until(header.time, float("inf"))
        part = self._known.part(message, numbers) if is_wanted else None
        if are_events:
            self._forget(numbers)
        return part

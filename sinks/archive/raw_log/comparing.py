"""Compare each ad of a day with its previous form. This reads and writes no file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import orjson

from poolstream.core.ads.types import ad_type_named
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.raw import Header, Part, is_workflow
from poolstream.sinks.archive.days import HOUR
from poolstream.sinks.archive.raw_log.layout import REMEMBERED_SECONDS, has_events
from poolstream.sinks.archive.raw_log.packing import Packer, RawAd, raw_ad

_RAW_ADS = msgspec.json.Decoder(list[msgspec.Raw])
_LONGEST_NAME = 500
_MOST_PACKERS = 50  # each takes a megabyte, and ads can name any type


class AdKey(NamedTuple):
    """Which of the earlier ads an ad continues. A wrong guess costs bytes, and changes no ad."""

    ad_type: str
    projection: str | None
    name: str
    occurrence: int  # among the ads of that name and time, from 1


class KnownAd(NamedTuple):
    key: AdKey
    number: int
    seen: int
    json: bytes


class Difference(NamedTuple):
    """What is new in one ad. A value is JSON text, or None for an attribute that was removed."""

    number: int
    new_key: AdKey | None  # if the number is new
    attributes: list[str]
    values: list[bytes | None]


@dataclass(slots=True)
class _Remembered:
    number: int
    seen: int
    packer: Packer
    packed: bytes


class _NotPlainAds(Exception):
    """The chunk would not come back the same from a log of changes."""


def _text_of(ad: RawAd, lower_name: str, spellings: dict[str, str]) -> str:
    """`spellings` remembers how the chunk's earlier ads spelled each name, since looking for it is slow."""
    spelling = spellings.get(lower_name, lower_name)
    if spelling not in ad:
        spelling = next((name for name in ad if name.lower() == lower_name), "")
        if not spelling:
            return ""
        spellings[lower_name] = spelling
    return str(orjson.loads(bytes(ad[spelling])))


def _naming_attributes(ad_type: str) -> tuple[str, ...]:
    declared = ad_type_named(ad_type)
    is_a_job = declared.is_written_by_users and declared.identity == ("name",)
    return ("globaljobid",) if is_a_job else declared.identity


def _difference(old: RawAd, new: RawAd) -> tuple[list[str], list[bytes | None]]:
    # The hottest lines of a compaction: they see every attribute of every ad.
    attributes = [name for name, value in new.items() if old.get(name) != value] if old else list(new)
    texts = [bytes(new[name]) for name in attributes]
    orjson.loads(b"[%b]" % b",".join(texts))  # the engine's reader refuses some values that msgspec skips over
    values: list[bytes | None] = list(texts)
    if old.keys() != new.keys():
        if len(set(map(str.lower, new))) < len(new):  # of such twins the later one counts, and we keep no order
            raise _NotPlainAds
        removed = list(old.keys() - new.keys())
        attributes += removed
        values += [None] * len(removed)
    return attributes, values


class Comparer:
    """Takes the messages of one source and day, in the order of their times."""

    def __init__(self, next_number: int = 0) -> None:
        self._next_number = next_number
        self._ads: dict[AdKey, _Remembered] = {}
        self._packers: dict[tuple[str, str | None], Packer] = {}
        self._time = 0
        self._occurrences: Counter[tuple[str, str | None, str]] = Counter()  # at that time

    def known_ads(self) -> Iterator[KnownAd]:
        for key, ad in self._ads.items():
            yield KnownAd(key, ad.number, ad.seen, ad.packer.unpack(ad.packed))

    def restore(self, ads: Iterator[KnownAd], time: int) -> None:
        """Go on where another comparer stopped, given its `known_ads` and the time of its last message."""
        self._time = time
        for ad in ads:
            self._remember(ad.key, ad.number, ad.seen, ad.json)
            if ad.seen == time:
                self._occurrences[ad.key.ad_type, ad.key.projection, ad.key.name] += 1

    def _remember(self, key: AdKey, number: int, seen: int, json: bytes) -> None:
        kind = key.ad_type, key.projection
        if kind not in self._packers and len(self._packers) < _MOST_PACKERS:
            self._packers[kind] = Packer(json)
        packer = self._packers.get(kind) or next(iter(self._packers.values()))
        self._ads[key] = _Remembered(number, seen, packer, packer.pack(json))

    def _advance(self, time: int) -> None:
        if time == self._time:
            return
        if time // HOUR != self._time // HOUR:
            self._ads = {key: ad for key, ad in self._ads.items() if time - ad.seen <= REMEMBERED_SECONDS}
        self._time = time
        self._occurrences.clear()

    def _previous(self, key: AdKey) -> _Remembered | None:
        previous = self._ads.get(key)
        if previous is None or self._time - previous.seen > REMEMBERED_SECONDS:
            return None
        return previous

    def compare(self, part: Part) -> list[Difference] | None:
        """Return a difference for each of the message's ads, or None if it must be stored as it is."""
        header = part.header
        self._advance(header.time)
        if header.last or is_workflow(header.source):
            return None
        try:
            data = records.decompress(part.body)
            return self._compare_ads(header, list(map(bytes, _RAW_ADS.decode(data))))
        except (_NotPlainAds, BadMessage, msgspec.DecodeError, orjson.JSONDecodeError, UnicodeError, RecursionError):
            return None

    def _compare_ads(self, header: Header, texts: list[bytes]) -> list[Difference]:
        """Nothing is remembered until every ad has been read, since any of them may raise."""
        naming = _naming_attributes(header.ad_type)
        spellings: dict[str, str] = {}
        occurrences: Counter[tuple[str, str | None, str]] = Counter()
        next_number = self._next_number
        differences = []
        to_remember: list[tuple[AdKey, int, bytes]] = []
        unchanged: list[_Remembered] = []
        for text in texts:
            ad = raw_ad(text)
            name = " ".join([_text_of(ad, attribute, spellings) for attribute in naming])[:_LONGEST_NAME]
            identity = header.ad_type, header.projection, name
            occurrences[identity] += 1
            key = AdKey(*identity, self._occurrences[identity] + occurrences[identity])
            previous = self._previous(key)
            if previous is None:
                differences.append(Difference(next_number, key, *_difference({}, ad)))
                to_remember.append((key, next_number, text))
                next_number += 1
                continue
            previous_text = previous.packer.unpack(previous.packed)
            if previous_text == text:
                differences.append(Difference(previous.number, None, [], []))
                unchanged.append(previous)
            else:
                differences.append(Difference(previous.number, None, *_difference(raw_ad(previous_text), ad)))
                to_remember.append((key, previous.number, text))

        self._next_number = next_number
        if not has_events(header):
            self._occurrences.update(occurrences)
            for key, number, text in to_remember:
                self._remember(key, number, self._time, text)
            for previous in unchanged:
                previous.seen = self._time
        return differences

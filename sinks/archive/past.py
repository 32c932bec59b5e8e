"""A pool's ads as they were at a past moment."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pyarrow as pa

from poolstream.core import ads
from poolstream.core.ads import Ad
from poolstream.core.ads.types import ad_type_named
from poolstream.core.errors import BadMessage
from poolstream.core.kafka import records
from poolstream.core.raw import Header, Part, Summary, ads_in
from poolstream.sinks.archive.database import parquet, registered
from poolstream.sinks.archive.days import day_of
from poolstream.sinks.archive.raw_log.day import Entry, InboxReader, RawDay
from poolstream.sinks.archive.raw_log.layout import ADS, CHANGES, MESSAGES, holding
from poolstream.sinks.archive.raw_log.messages import StoredMessage, stored_messages
from poolstream.sinks.archive.raw_log.restoring import MEMBERS, Needs, among, keys_to_read
from poolstream.sinks.archive.reading import Archive

# Of one query. DuckDB builds the ads' JSON in memory.
_MOST_VALUES = 1_000_000
_VALUES_IN_A_WHOLE_AD = 1000

Places = dict[Header, list[int]]  # some of a poll's ads: for a chunk, their places in it


def _named_in(part: Part, fragment: str) -> Iterator[Ad]:
    json = records.decompress(part.body)
    if fragment.isascii() and fragment.encode() not in json.lower():
        return
    naming = "GlobalJobId" if ad_type_named(part.header.ad_type).is_written_by_users else "Name"
    for ad in ads_in(json):
        if fragment in str(ads.lookup(ad, naming)).lower():
            yield ad


def _is_whole(headers: list[Header]) -> bool:
    return all(header.projection is None for header in headers)


@dataclass
class PastPoll:
    """A poll that succeeded, and of which no part is missing."""

    _archive: Archive
    _day: RawDay
    _entries: list[Entry]  # its chunks
    summary: Summary
    time: int

    @property
    def source(self) -> str:
        return self._day.source_day.source

    @property
    def ad_types(self) -> list[str]:
        return list(dict.fromkeys(entry.header.ad_type for entry in self._entries))

    def _of_type(self, ad_type: str | None) -> list[Entry]:
        if ad_type is None:
            return self._entries
        return [entry for entry in self._entries if entry.header.ad_type.lower() == ad_type.lower()]

    def is_whole(self, ad_type: str | None = None) -> bool:
        """Whether its ads of a type, or all its ads, were published with all their attributes."""
        return _is_whole([entry.header for entry in self._of_type(ad_type)])

    def may_have(self, ad_type: str, attribute: str) -> bool:
        """Whether an attribute was asked for, of all its ads of a type."""
        projections = {entry.header.projection for entry in self._of_type(ad_type)}
        return all(names is None or attribute.lower() in names.lower().split(",") for names in projections)

    @cached_property
    def _stored(self) -> dict[Header, StoredMessage]:
        return {message.header: message for message in stored_messages(self._day.files, self.time)}

    @cached_property
    def _inbox(self) -> InboxReader:
        return InboxReader()

    def _restore(self, numbers: list[int], keys: list[str] | None) -> dict[int, Ad]:
        database = self._archive.database
        changes = holding(CHANGES, self._day.files)
        if not changes:
            return {}
        wanted = registered(database, pa.table({"ad": pa.array(numbers, pa.int32())}))
        query = f"""
            WITH newest AS (
                SELECT ad, attribute, arg_max_null(value, time) AS value
                FROM {parquet(changes)} SEMI JOIN {wanted} USING (ad)
                WHERE time <= to_timestamp({self.time}) AND {among(keys)} GROUP BY ad, attribute
            )
            SELECT ad, {MEMBERS} FROM newest GROUP BY ad"""
        rows = database.execute(query, keys or []).fetchall()
        database.unregister(wanted)
        decoded = ads.from_json(("[" + ",".join([json for _, json in rows]) + "]").encode())
        return {number: ad for (number, _), ad in zip(rows, decoded)}

    def _numbers(self, entry: Entry, places: Places | None = None) -> list[int] | None:
        """Return None for a chunk that is stored as it came."""
        numbers = None if entry.inbox_file else self._stored[entry.header].numbers
        if numbers is None or places is None:
            return numbers
        return [numbers[place] for place in places[entry.header]]

    def _as_it_came(self, entry: Entry) -> Part:
        if entry.inbox_file:
            return self._inbox.part(entry)
        return Part(entry.header, self._stored[entry.header].body or b"")

    def _batches(self, entries: list[Entry], places: Places | None, most_ads: int) -> Iterator[list[Entry]]:
        batch: list[Entry] = []
        count = 0
        for entry in entries:
            batch.append(entry)
            count += len(self._numbers(entry, places) or ())
            if count >= most_ads:
                yield batch
                batch = []
                count = 0
        if batch:
            yield batch

    def chunks(
        self,
        ad_type: str | None = None,
        needs: Needs | None = None,
        having: Callable[[Header], bool] | None = None,
        places: Places | None = None,
    ) -> Iterator[tuple[Header, list[Ad]]]:
        """Yield its ads of one type, or of all, in their order. With `needs`, they may lack any other attribute.

        `having` chooses chunks by their headers. A header's `projection` is None if the ads were published whole.
        """
        entries = [entry for entry in self._of_type(ad_type) if having is None or having(entry.header)]
        if places is not None:
            entries = [entry for entry in entries if entry.header in places]
        is_compacted = any(entry.inbox_file is None for entry in entries)
        keys = keys_to_read(self._archive.database, self._day.files, needs) if is_compacted else None
        values_in_an_ad = _VALUES_IN_A_WHOLE_AD if keys is None else max(1, len(keys))
        for batch in self._batches(entries, places, _MOST_VALUES // values_in_an_ad):
            numbers = list(chain.from_iterable(self._numbers(entry, places) or () for entry in batch))
            restored = self._restore(numbers, keys) if numbers else {}
            for entry in batch:
                chunk_numbers = self._numbers(entry, places)
                if chunk_numbers is not None:
                    yield entry.header, [restored.get(number, {}) for number in chunk_numbers]
                    continue
                some = self._as_it_came(entry).ads()
                yield entry.header, some if places is None else [some[place] for place in places[entry.header]]

    def _numbers_named(self, fragment: str) -> set[int]:
        files = holding(ADS, self._day.files)
        if not files:
            return set()
        query = f"SELECT ad FROM {parquet(files)} WHERE contains(lower(name), ?)"
        return {number for (number,) in self._archive.database.execute(query, [fragment]).fetchall()}

    def named(self, ad_type: str, fragment: str, needs: Needs | None = None) -> Iterator[Ad]:
        """Yield the ads whose Name, or GlobalJobId, holds some text, in any letter case. The others are not decoded."""
        fragment = fragment.lower()
        wanted = self._numbers_named(fragment)
        places = {}
        for entry in self._of_type(ad_type):
            numbers = self._numbers(entry)
            if numbers is None:
                yield from _named_in(self._as_it_came(entry), fragment)
            elif not wanted.isdisjoint(numbers):
                places[entry.header] = [place for place, number in enumerate(numbers) if number in wanted]
        for _, some in self.chunks(ad_type, needs, places=places):
            yield from some

    def ads(self, ad_type: str | None = None, needs: Needs | None = None) -> Iterator[Ad]:
        """Like `chunks`, an ad at a time. 20,000 whole slots take gigabytes, so keep only what you need of them."""
        for _, some in self.chunks(ad_type, needs):
            yield from some


def _summary(day: RawDay, last: Entry) -> Summary | None:
    if last.inbox_file:
        part = InboxReader().part(last)
    else:
        stored = stored_messages(day.files, last.header.time)
        part = Part(last.header, next(message.body or b"" for message in stored if message.header == last.header))
    try:
        return part.summary()
    except BadMessage:
        return None


def _snapshots(day: RawDay, until: int) -> list[list[Entry]]:
    """Return the snapshots that have all their parts, newest first; of one time, in the order in which they came."""
    by_snapshot = defaultdict(list)
    for entry in day.entries:
        if entry.header.time <= until:
            by_snapshot[entry.header.time, entry.header.snapshot].append(entry)
    complete = [parts for parts in by_snapshot.values() if parts[-1].header.last]
    complete = [parts for parts in complete if parts[-1].header.part == len(parts) - 1]
    return sorted(complete, key=lambda parts: -parts[0].header.time)


def polls_until(
    archive: Archive,
    pool: str,
    source: str,
    time: int,
    since: int = 0,
    is_wanted: Callable[[list[Header]], bool] = lambda _: True,
) -> Iterator[PastPoll]:
    """Yield a source's polls at or before a time, newest first. `is_wanted` sees the headers of a poll's chunks."""
    for source_day in reversed(archive.source_days([pool])):
        if source_day.source != source or not day_of(since) <= source_day.day <= day_of(time):
            continue
        day = archive.raw_day(source_day)
        last_given = None
        for *chunks, last in _snapshots(day, time):
            taken = last.header.time
            if taken < since or taken == last_given or not is_wanted([entry.header for entry in chunks]):
                continue
            summary = _summary(day, last)
            if summary is not None and summary.error is None:
                last_given = taken
                yield PastPoll(archive, day, chunks, summary, taken)


def last_poll(archive: Archive, pool: str, source: str, time: int, since: int = 0) -> PastPoll | None:
    """Return the last poll at or before a time, whole or projected. `source` is such as "collector" or "queue"."""
    return next(polls_until(archive, pool, source, time, since), None)


def last_whole_poll(archive: Archive, pool: str, source: str, time: int, since: int = 0) -> PastPoll | None:
    """Return the last poll at or before a time whose ads are all whole."""
    return next(polls_until(archive, pool, source, time, since, _is_whole), None)


def _last_time_with(archive: Archive, day: RawDay, fragment: str) -> int | None:
    """Return the time of a day's last compacted poll that had an ad whose name holds some text."""
    if not holding(ADS, day.files):
        return None
    query = f"SELECT list(ad) FROM {parquet(holding(ADS, day.files))} WHERE contains(lower(name), ?)"
    [(numbers,)] = archive.database.execute(query, [fragment.lower()]).fetchall()
    if not numbers:
        return None
    query = f"SELECT epoch(max(time))::BIGINT FROM {parquet(holding(MESSAGES, day.files))} WHERE list_has_any(ads, ?)"
    [(time,)] = archive.database.execute(query, [numbers]).fetchall()
    return None if time is None else int(time)


def polls_that_may_name(archive: Archive, pool: str, source: str, fragment: str, days: int) -> Iterator[PastPoll]:
    """Search a source's last days for an ad. Yield the polls in the inbox, and each day's last that has it."""
    source_days = [source_day for source_day in archive.source_days([pool]) if source_day.source == source]
    for source_day in reversed(source_days[-days:]):
        day = archive.raw_day(source_day)
        times = {entry.header.time for entry in day.arrivals}
        if (compacted := _last_time_with(archive, day, fragment)) is not None:
            times.add(compacted)
        if times:
            polls = polls_until(archive, pool, source, max(times), min(times))
            yield from (poll for poll in polls if poll.time in times)

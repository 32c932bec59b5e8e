"""One source and day: its compacted messages together with those that are still in the inbox."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from poolstream.core.errors import BadMessage
from poolstream.core.raw import Header, Part
from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.database import Database
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.raw_log.comparing import AdKey, Comparer, KnownAd
from poolstream.sinks.archive.raw_log.layout import ADS, MESSAGES, STATE, SourceDay, holding, piece_of
from poolstream.sinks.archive.raw_log.messages import (
    HEADER,
    stored_headers,
    stored_messages,
    stored_summaries,
    stored_times_with,
)
from poolstream.sinks.archive.raw_log.restoring import Needs, Restorer
from poolstream.sinks.archive.raw_log.writing import DayWriter


class Entry(NamedTuple):
    """A message. Without a file, it is among the compacted ones."""

    header: Header
    inbox_file: DataFile | None = None
    row: int = 0


class PollOutline(NamedTuple):
    time: int
    has_failed: bool
    is_whole: bool


def _has_failed(last: Part) -> bool:
    try:
        return last.summary().error is not None
    except BadMessage:
        return True


def inbox_entries(files: list[DataFile]) -> dict[SourceDay, list[Entry]]:
    """Return the messages of some inbox files, in the order in which they came."""
    entries = defaultdict(list)
    for file in files:
        for row, text in enumerate(inbox.read_column(file, "header")):
            header = HEADER.decode(text)
            entries[SourceDay.of_message(header)].append(Entry(header, file, row))
    return dict(entries)


def _in_order(entries: list[Entry]) -> list[Entry]:
    """Drop repeats, and sort by time. Of the snapshots of one time, the first to have come stays the first."""
    by_snapshot: dict[tuple[int, str, str, int], dict[tuple[int, bool], Entry]] = defaultdict(dict)
    for entry in entries:
        header = entry.header
        parts = by_snapshot[header.time, header.source, header.snapshot, header.sequence]
        parts.setdefault((header.part, header.last), entry)
    ordered: list[Entry] = []
    for _, parts in sorted(by_snapshot.items(), key=lambda item: item[0][0]):
        ordered += (parts[number] for number in sorted(parts))
    return ordered


def _known_ads(state: DataFile) -> Iterator[KnownAd]:
    for rows in pq.ParquetFile(state.path).iter_batches(500, use_threads=False):
        for row in rows.to_pylist():
            key = AdKey(row["ad_type"], row["projection"], row["name"], row["occurrence"])
            yield KnownAd(key, row["ad"], int(row["time"].timestamp()), row["value"].encode())


class InboxReader:
    """Reads messages by their entries. Those that follow each other mostly share a file."""

    def __init__(self) -> None:
        self._messages_of = lru_cache(maxsize=2)(inbox.read_messages)

    def part(self, entry: Entry) -> Part:
        message = self._messages_of(entry.inbox_file)[entry.row]
        return Part(entry.header, message.body, message.offset, message.received)


@dataclass
class RawDay:
    source_day: SourceDay
    files: list[DataFile]
    arrivals: list[Entry]  # in the inbox

    @cached_property
    def entries(self) -> list[Entry]:
        """All its messages, each once, in the order in which the engine is to have them."""
        stored = list(map(Entry, stored_headers(self.files)))
        return _in_order(stored + self.arrivals) if self.arrivals else stored

    def last_times(self) -> list[int]:
        """Return the times of its last compacted message and of those in the inbox, without reading the others."""
        times = [entry.header.time for entry in self.arrivals]
        for file in holding(MESSAGES, self.files)[-1:]:
            times.append(int(pq.ParquetFile(file.path).read(["time"])["time"][-1].as_py().timestamp()))
        return times

    def summaries(self) -> dict[Header, bytes]:
        """Return the body of each poll's last message."""
        summaries = stored_summaries(self.files)
        reader = InboxReader()
        for entry in self.arrivals:
            if entry.header.last:
                summaries.setdefault(entry.header, reader.part(entry).body)
        return summaries

    def polls(self) -> list[PollOutline]:
        """Return how each poll went, without restoring an ad."""
        with_whole = stored_times_with(self.files, whole=True)
        with_projected = stored_times_with(self.files, whole=False)
        for header, _, _ in self.arrivals:
            if header.last:
                continue
            if header.projection is None:
                with_whole.add(header.time)
            else:
                with_projected.add(header.time)
        whole = with_whole - with_projected
        return [
            PollOutline(header.time, _has_failed(Part(header, body)), header.time in whole)
            for header, body in self.summaries().items()
        ]

    def parts(
        self, database: Database, needs: Needs | None = None, is_wanted: Callable[[Header], bool] = lambda _: True
    ) -> Iterator[Part]:
        """Yield the wanted messages. With `needs`, their ads may lack any other attribute."""
        wanted = [is_wanted(entry.header) for entry in self.entries]
        while wanted and not wanted[-1]:
            wanted.pop()
        if not wanted:
            return
        restorer = Restorer(database, self.files, needs)
        stored = stored_messages(self.files)
        reader = InboxReader()
        for entry, wants_entry in zip(self.entries, wanted):
            if entry.inbox_file is None:
                part = restorer.restore(next(stored), wants_entry)
            else:
                part = reader.part(entry) if wants_entry else None
            if part:
                yield part

    def compact(self, database: Database, folder: Path) -> tuple[list[DataFile], list[DataFile]]:
        """Write what the inbox has into a folder. Return the new files, and those of the old that they replace."""
        new = [entry for entry in self.entries if entry.inbox_file]
        if not new:
            return [], []
        stored = self.entries[: -len(new)]
        states = holding(STATE, self.files)
        is_late = any(entry.inbox_file for entry in stored)
        if is_late or not states:
            writer = DayWriter(folder, self.source_day, Comparer(), piece=0)
            parts = self.parts(database)
            replaced = self.files
        else:
            comparer = Comparer(next_number=sum(file.rows for file in holding(ADS, self.files)))
            comparer.restore(_known_ads(states[0]), stored[-1].header.time)
            writer = DayWriter(folder, self.source_day, comparer, piece=1 + max(map(piece_of, self.files)))
            parts = map(InboxReader().part, new)
            replaced = states
        for part in parts:
            writer.add(part)
        return writer.finish(), replaced

"""Read the archive as it was at one moment, whatever is written, compacted or deleted meanwhile."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from functools import cached_property

import duckdb
import pyarrow as pa

from poolstream.core.errors import Failure
from poolstream.core.times import LATEST_TIME
from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.config import ArchiveSettings
from poolstream.sinks.archive.database import Database, open_database, rows_of
from poolstream.sinks.archive.days import day_of
from poolstream.sinks.archive.delta import Layout, Table
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.folder import Folder
from poolstream.sinks.archive.inbox import INBOX
from poolstream.sinks.archive.raw_log.day import Entry, RawDay, inbox_entries
from poolstream.sinks.archive.raw_log.layout import RAW, STATE, SourceDay, by_source_day
from poolstream.sinks.archive.results.arrivals import Arrivals, DecodedPoints, read_arrivals
from poolstream.sinks.archive.results.merging import KeyedLayout, file_schema, merged
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY, days_of, hours_of

log = logging.getLogger("poolstream")

DayFilter = Callable[[date], bool]


def _days_from(start: int, end: int) -> DayFilter:
    first = day_of(max(0, start))
    last = day_of(min(end, LATEST_TIME))
    return lambda day: first <= day <= last


class Archive:
    """It serves one thread. A damaged file is named in the log and in `damaged`, and is left out."""

    def __init__(self, folder: Folder, database: Database, decoded: DecodedPoints | None = None) -> None:
        self.folder = folder
        self.database = database
        self.damaged: dict[DataFile, str] = {}
        self.damaged_days: set[SourceDay] = set()
        self.files_used: set[DataFile] = set()
        # This must be opened first. A file leaves it only after its table has the rows.
        self._tables = {INBOX.name: Table(folder, INBOX)}
        self._arrivals: dict[str, Arrivals] = {}
        self._decoded = decoded

    def table(self, layout: Layout) -> Table:
        if layout.name not in self._tables:
            self._tables[layout.name] = Table(self.folder, layout)
        return self._tables[layout.name]

    def sound(self, files: Iterable[DataFile], thorough: bool = False) -> list[DataFile]:
        sound = []
        for file in files:
            if file in self.damaged:
                continue
            damage = None if file in self.files_used and not thorough else file.damage(thorough)
            if damage:
                self.damaged[file] = damage
                log.warning("%s is damaged, and left out: %s", file.path, damage)
            else:
                self.files_used.add(file)
                sound.append(file)
        return sound

    def waiting(self, destination: Layout, absorber: Layout) -> list[DataFile]:
        """Return the inbox's files for a table that the absorber, that table or a roll-up of it, does not have yet."""
        return self.sound(inbox.files_for(self.table(INBOX), destination.name, after=self.table(absorber).absorbed))

    def _arrivals_for(self, layout: KeyedLayout) -> Arrivals:
        if layout.name not in self._arrivals:
            files = self.waiting(layout, layout)
            schema = self.table(layout).schema
            self._arrivals[layout.name] = read_arrivals(self.database, layout, schema, files, self._decoded)
        return self._arrivals[layout.name]

    def schema(self, layout: KeyedLayout) -> pa.Schema:
        """Return the columns that `rows` gives."""
        if layout in (HOURLY, DAILY):
            return file_schema(layout.schema)
        return self._arrivals_for(layout).schema

    def _rows(self, layout: KeyedLayout, is_wanted: DayFilter) -> str:
        if layout in (HOURLY, DAILY):
            changed_days = inbox.days_in(self.waiting(POINTS, absorber=layout))
        else:
            changed_days = self._arrivals_for(layout).days
        changed = set(filter(is_wanted, changed_days))
        schema = self.schema(layout)
        files = self.sound(file for file in self.table(layout).files if is_wanted(file.day))
        settled = rows_of(self.database, [file for file in files if file.day not in changed], schema)
        if not changed:
            return settled
        if layout is HOURLY:
            new = hours_of(self._rows(POINTS, changed.__contains__))
        elif layout is DAILY:
            new = days_of(self._rows(HOURLY, changed.__contains__))
        else:
            new = self._arrivals_for(layout).on(sorted(changed))
        stored = rows_of(self.database, [file for file in files if file.day in changed], schema)
        columns = ", ".join(f'"{name}"' for name in schema.names)
        return f"(FROM {settled} UNION ALL BY NAME SELECT {columns} FROM {merged(layout, stored, new)})"

    def rows(self, layout: KeyedLayout, start: int = 0, end: int = LATEST_TIME) -> str:
        """Return SQL for a table's rows, those in the inbox too. It has whole days, from that of `start` to `end`'s."""
        return self._rows(layout, _days_from(start, end))

    def stored_rows(self, layout: KeyedLayout, start: int, end: int) -> str:
        """Like `rows`, without those in the inbox."""
        is_wanted = _days_from(start, end)
        files = self.sound(file for file in self.table(layout).files if is_wanted(file.day))
        return rows_of(self.database, files, self.schema(layout))

    def arrived_rows(self, layout: KeyedLayout, start: int, end: int) -> str:
        """Like `rows`, with only those in the inbox. They have an `arrival`."""
        arrivals = self._arrivals_for(layout)
        return arrivals.on(list(filter(_days_from(start, end), arrivals.days)))

    def rough_rows(self, layout: KeyedLayout, start: int, end: int) -> str:
        """Like `rows`, but quicker, for asking what there is: a row may be there twice, and roll-ups may lag."""
        stored = self.stored_rows(layout, start, end)
        if layout in (HOURLY, DAILY):
            return stored
        return f"(FROM {stored} UNION ALL BY NAME FROM {self.arrived_rows(layout, start, end)})"

    @cached_property
    def _raw_files(self) -> dict[SourceDay, list[DataFile]]:
        return by_source_day(self.table(RAW).files)

    @cached_property
    def _raw_arrivals(self) -> dict[SourceDay, list[Entry]]:
        return inbox_entries(self.waiting(RAW, RAW))

    def source_days(self, pools: Sequence[str] = ()) -> list[SourceDay]:
        """Return what the raw log has of some pools, or of all, oldest first."""
        found = self._raw_files.keys() | self._raw_arrivals.keys()
        return sorted(source_day for source_day in found if not pools or source_day.pool in pools)

    def raw_day(self, source_day: SourceDay) -> RawDay:
        """Each change builds on those before it, so one damaged file takes all that is compacted of its day."""
        files = self._raw_files.get(source_day, [])
        needed = [file for file in files if file.partition["content"] != STATE]
        if len(self.sound(needed)) < len(needed):
            self.damaged_days.add(source_day)
            files = []
        return RawDay(source_day, files, self._raw_arrivals.get(source_day, []))


@contextmanager
def open_archive(settings: ArchiveSettings, memory: str = "400MB") -> Iterator[Archive]:
    """Raise Failure if there is no archive, or it can't be read. Close it soon: until then no old file is deleted."""
    folder = Folder(settings.path)
    folder.require()
    with open_database(memory=memory) as database, look_at(folder, database) as archive:
        yield archive


@contextmanager
def look_at(folder: Folder, database: Database, decoded: DecodedPoints | None = None) -> Iterator[Archive]:
    """Like `open_archive`, for a server, which keeps its database between looks. The folder may be absent."""
    with folder.reading() if folder.exists() else nullcontext():
        archive = Archive(folder, database, decoded)
        try:
            yield archive
        except (duckdb.Error, pa.ArrowException) as error:
            archive.sound(list(archive.files_used), thorough=True)  # a disk can change a file and leave no trace
            raise Failure(f"can't read the archive in {folder.path}: {error}") from None

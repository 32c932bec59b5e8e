"""What the archive holds: each pool's span, the times that it lacks, and the bytes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from poolstream.core.raw import is_workflow
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.inbox import INBOX
from poolstream.sinks.archive.raw_log.layout import RAW, SourceDay
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.results.documents import GAPS
from poolstream.sinks.archive.tables import FILED_BY_DAY

_POLLS_THAT_MAKE_A_GAP = 2.5  # one late poll makes none


@dataclass(frozen=True)
class Stretch:
    """A time that the archive lacks something of."""

    start: int
    end: int
    what: str


@dataclass
class SourceHoldings:
    source: str
    first: int
    last: int
    polls: int  # that succeeded
    interval: int | None  # the usual time between them
    last_whole: int | None  # the newest poll with whole ads
    bytes: int  # once compacted
    gaps: list[Stretch]


@dataclass
class PoolHoldings:
    pool: str
    sources: list[SourceHoldings] = field(default_factory=list)
    gaps: list[Stretch] = field(default_factory=list)  # in its schedds' histories

    @property
    def bytes(self) -> int:
        return sum(source.bytes for source in self.sources)


@dataclass(frozen=True)
class TableHoldings:
    table: str
    files: int
    rows: int
    bytes: int
    first_day: str | None
    last_day: str | None


@dataclass(frozen=True)
class Inventory:
    path: str
    bytes: int  # of the whole folder, with the tables' logs and old files
    pools: list[PoolHoldings]
    tables: list[TableHoldings]
    damaged: dict[str, str]  # what is wrong, by file
    set_aside: list[str]  # damaged files that have left their tables


def _usual_pause(times: list[int]) -> int | None:
    pauses = Counter(later - earlier for earlier, later in pairwise(times))
    return min(pauses, key=lambda pause: (-pauses[pause], pause), default=None)


def _gaps(times: list[int], failed: set[int]) -> list[Stretch]:
    """A pause is judged by those around it, since a site may have changed its interval, or brought old dumps."""
    gaps = []
    failures = sorted(failed, reverse=True)
    for index, (earlier, later) in enumerate(pairwise(times)):
        failed_between = 0
        while failures and failures[-1] < later:
            failed_between += failures.pop() > earlier
        before = times[index] - times[index - 1] if index else 0
        after = times[index + 2] - later if index + 2 < len(times) else 0
        if failed_between:
            gaps.append(Stretch(earlier, later, f"{failed_between} polls failed"))
        elif max(before, after) and later - earlier > _POLLS_THAT_MAKE_A_GAP * max(before, after):
            gaps.append(Stretch(earlier, later, "no polls"))
    return gaps


def _source_holdings(archive: Archive, source_days: list[SourceDay]) -> SourceHoldings | None:
    succeeded: set[int] = set()
    failed: set[int] = set()
    whole: set[int] = set()
    size = 0
    for source_day in source_days:
        day = archive.raw_day(source_day)
        size += sum(file.size for file in day.files)
        for poll in day.polls():
            (failed if poll.has_failed else succeeded).add(poll.time)
            if poll.is_whole:
                whole.add(poll.time)
    if not (succeeded or failed):
        return None
    source = source_days[0].source
    times = sorted(succeeded)
    gaps = [] if is_workflow(source) else _gaps(times, failed - succeeded)
    failed_since = [time for time in failed if not times or time > times[-1]]
    if failed_since:
        gaps.append(Stretch(times[-1] if times else min(failed), max(failed), f"{len(failed_since)} polls failed"))
    span = succeeded | failed
    last_whole = max(whole, default=None)
    return SourceHoldings(source, min(span), max(span), len(times), _usual_pause(times), last_whole, size, gaps)


def _pools(archive: Archive) -> list[PoolHoldings]:
    by_source = defaultdict(list)
    for source_day in archive.source_days():
        by_source[source_day.pool, source_day.source].append(source_day)
    pools: dict[str, PoolHoldings] = {}
    for (pool, _), source_days in sorted(by_source.items()):
        if holdings := _source_holdings(archive, source_days):
            pools.setdefault(pool, PoolHoldings(pool)).sources.append(holdings)
    if "From" in archive.schema(GAPS).names:
        query = (
            f"""SELECT pool, kind, ScheddName, "From"::BIGINT, "To"::BIGINT FROM {archive.rows(GAPS)} ORDER BY time"""
        )
        for pool, kind, schedd, start, end in archive.database.execute(query).fetchall():
            lacking = "finished jobs" if kind == GAPS.kinds[0] else "attempts"
            stretch = Stretch(start, end, f"{lacking} of {schedd} may be missing")
            pools.setdefault(pool, PoolHoldings(pool)).gaps.append(stretch)
    return list(pools.values())


def _table_holdings(name: str, files: list[DataFile]) -> TableHoldings:
    days = sorted({file.day.isoformat() for file in files if "day" in file.partition})
    rows = sum(file.rows for file in files)
    size = sum(file.size for file in files)
    return TableHoldings(name, len(files), rows, size, min(days, default=None), max(days, default=None))


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size if path.is_file() else 0
    except FileNotFoundError:  # a compaction's scratch file
        return 0


def take_inventory(archive: Archive, verify: bool) -> Inventory:
    """With `verify`, each file is read in full. Else only those are that something has touched."""
    tables = []
    for layout in (*FILED_BY_DAY, INBOX):
        files = archive.table(layout).files
        archive.sound(files, thorough=verify)
        if files or layout is RAW:
            tables.append(_table_holdings(layout.name, files))
    folder = archive.folder
    return Inventory(
        path=str(folder.path),
        bytes=sum(map(_size_of, folder.path.rglob("*"))),
        pools=_pools(archive),
        tables=tables,
        damaged={str(file.path): damage for file, damage in archive.damaged.items()},
        set_aside=sorted(map(str, folder.damaged.rglob("*.parquet"))),
    )

"""Move what the inbox holds into the tables. Each commit leaves the archive whole, so a kill does no harm."""

import logging
from collections.abc import Iterator

from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.database import Database, parquet, rows_of
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.inbox import INBOX, sequence_of
from poolstream.sinks.archive.raw_log.day import RawDay, inbox_entries
from poolstream.sinks.archive.raw_log.layout import RAW, by_source_day
from poolstream.sinks.archive.results.arrivals import read_arrivals
from poolstream.sinks.archive.results.documents import DOCUMENT_LAYOUTS
from poolstream.sinks.archive.results.merging import KeyedLayout, merged, write_day
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.upkeep.rolling_up import roll_up_arrivals
from poolstream.sinks.archive.upkeep.workspace import Workspace

log = logging.getLogger("poolstream")

# Of the inbox's files, for one commit. A round of results is in memory all at once, at some thirty times this size.
RAW_BYTES_A_ROUND = 500 * 2**20
RESULT_BYTES_A_ROUND = 6 * 2**20


def _rounds(files: list[DataFile], most_bytes: int) -> Iterator[list[DataFile]]:
    taken: list[DataFile] = []
    size = 0
    for file in files:
        if taken and size + file.size > most_bytes:
            yield taken
            taken = []
            size = 0
        taken.append(file)
        size += file.size
    if taken:
        yield taken


def _sound(workspace: Workspace, files: list[DataFile]) -> list[DataFile]:
    damaged = workspace.set_aside_damaged(files)
    return [file for file in files if file not in damaged]


def _absorb_raw(workspace: Workspace, database: Database, files: list[DataFile]) -> None:
    table = workspace.table(RAW)
    stored = by_source_day(table.files)
    added: list[DataFile] = []
    removed: list[DataFile] = []
    for source_day, arrivals in inbox_entries(_sound(workspace, files)).items():
        day_files = stored.get(source_day, [])
        if workspace.set_aside_damaged(day_files):
            log.error("the raw log of %s begins anew; its other files are moved there too", source_day)
            for file in day_files:
                workspace.keep_aside(file)
            removed += day_files
            day_files = []
        written, replaced = RawDay(source_day, day_files, arrivals).compact(database, table.path)
        added += written
        removed += replaced
    table.commit(added, removed, absorbed=sequence_of(files[-1]))


def _with_rivals(database: Database, layout: KeyedLayout, files: list[DataFile], new: str) -> list[DataFile]:
    """Return the files that have a row with the key of a new one. The others need not be written again."""
    if not files:
        return []
    stored = parquet(files, "union_by_name = true", "filename = '_file'")
    found = database.execute(f"SELECT DISTINCT _file FROM {stored} SEMI JOIN {new} USING ({layout.key})").fetchall()
    paths = {path for (path,) in found}
    return [file for file in files if str(file.path) in paths]


def _absorb_results(workspace: Workspace, database: Database, layout: KeyedLayout, files: list[DataFile]) -> None:
    table = workspace.table(layout)
    arrivals = read_arrivals(database, layout, table.schema, _sound(workspace, files))
    added: list[DataFile] = []
    removed: list[DataFile] = []
    for day in arrivals.days:
        damaged = workspace.set_aside_damaged(table.files_on(day))
        sound = [file for file in table.files_on(day) if file not in damaged]
        new = arrivals.on([day])
        replaced = _with_rivals(database, layout, sound, new)
        rows = merged(layout, rows_of(database, replaced, arrivals.schema), new)
        added += write_day(database, table.path, layout, arrivals.schema, day, rows)
        removed += damaged + replaced
    table.commit(added, removed, absorbed=sequence_of(files[-1]), new_columns=arrivals.new_columns)


def absorb_inbox(workspace: Workspace) -> int:
    """Absorb all that the inbox holds now, and take it out of the inbox. Return the number of its files."""
    waiting = workspace.table(INBOX)
    for layout in (*DOCUMENT_LAYOUTS, POINTS):
        files = inbox.files_for(waiting, layout.name, after=workspace.table(layout).absorbed)
        for some in _rounds(files, RESULT_BYTES_A_ROUND):
            with workspace.database() as database:
                _absorb_results(workspace, database, layout, some)
    roll_up_arrivals(workspace, waiting)
    for some in _rounds(inbox.files_for(waiting, RAW.name, after=workspace.table(RAW).absorbed), RAW_BYTES_A_ROUND):
        with workspace.database() as database:
            _absorb_raw(workspace, database, some)
    if waiting.files:
        with workspace.folder.appending():
            workspace.table(INBOX).commit(removed=waiting.files)
    return len(waiting.files)

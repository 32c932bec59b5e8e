"""Keep the files few: join a day's small ones, and drop those that are past their retention or their use."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq

from poolstream.core.config_values import FOREVER
from poolstream.sinks.archive.config import TableRetention
from poolstream.sinks.archive.database import rows_of
from poolstream.sinks.archive.days import HOUR, end_of
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.raw_log.layout import ADS, CHANGES, MESSAGES, RAW, STATE, by_source_day, holding, piece_of
from poolstream.sinks.archive.raw_log.writing import write_rows
from poolstream.sinks.archive.results.documents import DOCUMENT_LAYOUTS
from poolstream.sinks.archive.results.merging import KeyedLayout, file_schema, write_day
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.tables import FILED_BY_DAY, seconds_kept
from poolstream.sinks.archive.upkeep.workspace import Workspace

_SETTLING_SECONDS = 2 * HOUR
_MOST_SMALL_FILES = 8  # of a day that is still being written to
# A joined file has at most this many rows and bytes. The raw log's are joined in memory.
_MOST_JOINED_ROWS = {MESSAGES: 50_000, ADS: 500_000, CHANGES: 2_000_000, POINTS.name: 5_000_000}
_MOST_JOINED_DOCUMENTS = 200_000
_MOST_JOINED_BYTES = 10 * 2**20


@dataclass(frozen=True)
class Occasion:
    now: float
    is_last: bool  # nothing more is about to be written, as at the end of a replay

    def has_settled(self, day: date, files: list[DataFile]) -> bool:
        """A day that is long over may still be written to, by a sink that is catching up."""
        if self.is_last:
            return end_of(day) + _SETTLING_SECONDS <= self.now
        last_written = max(file.modified for file in files) / 1000
        return max(end_of(day), last_written) + _SETTLING_SECONDS <= self.now


def _joinable(files: list[DataFile], most_rows: int, has_settled: bool) -> Iterator[list[DataFile]]:
    """Yield runs of neighbours that are worth making into one file."""
    runs: list[list[DataFile]] = [[]]
    for file in files:
        together = [*runs[-1], file]
        rows = sum(member.rows for member in together)
        size = sum(member.size for member in together)
        if rows > most_rows or size > _MOST_JOINED_BYTES:
            runs.append([])
        runs[-1].append(file)
    fewest = 2 if has_settled else _MOST_SMALL_FILES
    for run in runs:
        if len(run) >= fewest and not any(file.damage(thorough=True) for file in run):
            yield run


def _tidy_raw(workspace: Workspace, occasion: Occasion) -> None:
    table = workspace.table(RAW)
    added: list[DataFile] = []
    removed: list[DataFile] = []
    for source_day, files in by_source_day(table.files).items():
        has_settled = occasion.has_settled(source_day.day, files)
        if has_settled:
            removed += holding(STATE, files)
        for content in (MESSAGES, ADS, CHANGES):
            for run in _joinable(holding(content, files), _MOST_JOINED_ROWS[content], has_settled):
                names = ["key", "attribute"] if content == CHANGES else None
                rows = pa.concat_tables([pq.ParquetFile(file.path, read_dictionary=names).read() for file in run])
                added.append(write_rows(table.path, source_day, content, piece_of(run[0]), rows))
                removed += run
    if removed:
        table.commit(added, removed)


def _tidy_results(workspace: Workspace, layout: KeyedLayout, occasion: Occasion) -> None:
    table = workspace.table(layout)
    schema = file_schema(table.schema)
    most_rows = _MOST_JOINED_ROWS.get(layout.name, _MOST_JOINED_DOCUMENTS)
    by_day = defaultdict(list)
    for file in sorted(table.files, key=lambda file: file.rows):
        by_day[file.day].append(file)
    added: list[DataFile] = []
    removed: list[DataFile] = []
    for day, files in by_day.items():
        for run in _joinable(files, most_rows, occasion.has_settled(day, files)):
            with workspace.database() as database:
                added += write_day(database, table.path, layout, schema, day, rows_of(database, run, schema))
            removed += run
    if removed:
        table.commit(added, removed)


def join_small_files(workspace: Workspace, occasion: Occasion) -> None:
    _tidy_raw(workspace, occasion)
    for layout in (POINTS, *DOCUMENT_LAYOUTS):
        _tidy_results(workspace, layout, occasion)


def apply_retention(workspace: Workspace, retention: TableRetention, now: float) -> dict[str, int]:
    """Drop the days that ended longer ago than their table keeps them. Return how many, by table."""
    dropped = {}
    for layout in FILED_BY_DAY:
        seconds = seconds_kept(layout, retention)
        if seconds == FOREVER:
            continue
        table = workspace.table(layout)
        expired = [file for file in table.files if end_of(file.day) <= now - seconds]
        if expired:
            table.commit(removed=expired)
            dropped[layout.name] = len({file.day for file in expired})
    return dropped

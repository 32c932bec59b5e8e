"""Remove the points that older definitions left where a replay has worked everything out anew."""

from collections import defaultdict
from datetime import date

import pyarrow as pa

from poolstream.core.backoff import Backoff
from poolstream.core.config_values import DAY
from poolstream.sinks.archive.database import Database, registered, rows_of
from poolstream.sinks.archive.days import HOUR, day_of, start_of, timestamps
from poolstream.sinks.archive.reading import open_archive
from poolstream.sinks.archive.results.merging import KeyedLayout, file_schema, write_day
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY
from poolstream.sinks.archive.sink import ArchiveSink
from poolstream.sinks.archive.upkeep.rolling_up import roll_up
from poolstream.sinks.archive.upkeep.workspace import Workspace, open_workspace
from poolstream.sinks.sink import Replacement

Polls = list[tuple[str, str, int]]  # each a pool, a source and a time


def _texts(database: Database, texts: list[str]) -> str:
    return registered(database, pa.table({"text": pa.array(texts, pa.string())}))


def _count(database: Database, rows: str, condition: str) -> int:
    [(count,)] = database.execute(f"SELECT count(*) FROM {rows} WHERE {condition}").fetchall()
    return int(count)


class ArchiveReplacer:
    """A Replacer. It works on the compacted tables, so it waits until the sink has finished."""

    def __init__(self, sink: ArchiveSink, replacement: Replacement, _: Backoff) -> None:
        self._sink = sink
        self._replacement = replacement
        self._polls: dict[date, Polls] = defaultdict(list)
        self.removed = 0

    def recomputed(self, pool: str, source: str, time: int) -> None:
        self._polls[day_of(time)].append((pool, source, time))

    def _is_outdated(self, database: Database, rows: str, polls: Polls, period: int) -> str:
        """Return a condition for the rows to remove, of a table whose rows each stand for `period` seconds."""
        names = [name for (name,) in database.execute(f"SELECT DISTINCT name FROM {rows}").fetchall()]
        chosen = _texts(database, list(filter(self._replacement.chooses, names)))
        kept = _texts(database, ["", *self._replacement.digests_to_keep])  # our own points have no definition
        pools, sources, times = zip(*polls)
        starts = timestamps([time - time % period for time in times])
        recomputed = registered(database, pa.table({"pool": pools, "source": sources, "time": starts}))
        return f"""(name IN (FROM {chosen}) AND definition NOT IN (FROM {kept})
            AND (pool, source, time) IN (FROM {recomputed}))"""

    def _remove(self, workspace: Workspace, layout: KeyedLayout, day: date, period: int) -> int:
        table = workspace.table(layout)
        schema = file_schema(table.schema)
        files = table.files_on(day)
        damaged = workspace.set_aside_damaged(files)
        with workspace.database() as database:
            rows = rows_of(database, [file for file in files if file not in damaged], schema)
            is_outdated = self._is_outdated(database, rows, self._polls[day], period)
            count = _count(database, rows, is_outdated)
            if count or damaged:
                remaining = f"(FROM {rows} WHERE NOT {is_outdated})"
                table.commit(write_day(database, table.path, layout, schema, day, remaining), removed=files)
        return count

    def _count_only(self) -> None:
        with open_archive(self._sink.settings) as archive:
            for day, polls in self._polls.items():
                rows = archive.rows(POINTS, start_of(day), start_of(day))
                self.removed += _count(archive.database, rows, self._is_outdated(archive.database, rows, polls, 1))

    def flush(self) -> None:
        if not self._sink.folder.exists():
            return
        if self._replacement.dry_run:
            self._count_only()
            return
        with open_workspace(self._sink.folder) as workspace:
            for day in self._polls:
                self.removed += self._remove(workspace, POINTS, day, period=1)
                self._remove(workspace, HOURLY, day, HOUR)
                self._remove(workspace, DAILY, day, DAY)
                roll_up(workspace, [day])  # a period may have points of an outdated definition left, outside the range

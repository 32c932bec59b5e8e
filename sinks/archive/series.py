"""The points and roll-ups of a few metrics, for the pages.

`Archive.rows` rolls up a whole day again if the inbox has one point of it, which takes seconds. This gives the same
rows, and works out only the hours that the inbox has touched.
"""

import itertools
from collections.abc import Collection

from poolstream.core.points import SOURCE_UP
from poolstream.sinks.archive import inbox
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.days import HOUR, day_of, start_of
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.results.merging import KeyedLayout, merged
from poolstream.sinks.archive.results.points import POINTS, SERIES
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY, days_of, hours_of

_COLUMNS = {POINTS: f"time, source, {SERIES}, unit, definition, value, text, asked", HOURLY: "*", DAILY: "*"}
_numbers = itertools.count()


class Series:
    """It also has each source's `up`, which tells when that was polled."""

    def __init__(
        self, archive: Archive, names: Collection[str], start: int, end: int, times: Collection[int] = ()
    ) -> None:
        """`times` are those of the only polls that are wanted. They are for POINTS, since a roll-up needs all."""
        self._archive = archive
        self._is_wanted = f"name IN ({', '.join(map(literal, sorted({*names, SOURCE_UP})))})"
        if times:
            self._is_wanted += f" AND epoch(time)::BIGINT IN ({', '.join(map(str, sorted(times)))})"
        self._start = start
        self._end = end
        self._changed: dict[str, str] = {}  # by table: the name of its rows from the first change on

    def _table_of(self, rows: str) -> str:
        name = f"_series_{next(_numbers)}"
        self._archive.database.execute(f"CREATE TEMP TABLE {name} AS FROM {rows}")
        return name

    def _first_change(self, layout: KeyedLayout) -> int | None:
        """Return the start of the table's first period that lacks something of the inbox."""
        times = inbox.times_in(self._archive.waiting(POINTS, absorber=layout))
        first = min((time for time in times if day_of(self._start) <= day_of(time) <= day_of(self._end)), default=None)
        if first is None:
            return None
        return start_of(day_of(first)) if layout is DAILY else first // HOUR * HOUR

    def _stored(self, layout: KeyedLayout, start: int, end: int) -> str:
        return (
            f"(SELECT {_COLUMNS[layout]} FROM {self._archive.stored_rows(layout, start, end)} WHERE {self._is_wanted})"
        )

    def _new(self, layout: KeyedLayout, since: int) -> str:
        """Return SQL for the rows that a compaction would now write."""
        is_recent = f"time >= to_timestamp({since})"
        if layout is POINTS:
            arrived = self._archive.arrived_rows(POINTS, since, self._end)
            return f"(SELECT {_COLUMNS[POINTS]}, arrival FROM {arrived} WHERE {self._is_wanted})"
        if layout is DAILY:
            return days_of(self._table_of(f"{self._since(HOURLY, since)} WHERE {is_recent}"))
        # The polls of the whole day tell how much of an hour one point stands for.
        points = self._table_of(f"{self._since(POINTS, since)} WHERE {is_recent} OR name = '{SOURCE_UP}'")
        return f"(FROM {hours_of(points)} WHERE {is_recent})"

    def _since(self, layout: KeyedLayout, start: int) -> str:
        stored = self._stored(layout, start, self._end)
        changed = self._first_change(layout)
        if changed is None:
            return stored
        if layout.name not in self._changed:
            rivals = self._table_of(f"{self._stored(layout, changed, self._end)} WHERE time >= to_timestamp({changed})")
            new = self._table_of(self._new(layout, changed))
            self._changed[layout.name] = self._table_of(merged(layout, rivals, new))
        return (
            f"(FROM {stored} WHERE time < to_timestamp({changed}) UNION ALL BY NAME FROM {self._changed[layout.name]})"
        )

    def rows(self, layout: KeyedLayout) -> str:
        """Return SQL for whole days of a table."""
        return self._since(layout, self._start)

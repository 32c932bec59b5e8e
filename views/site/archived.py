"""Fill a PointBook from the archive: with single polls, or for a long period with the means of its roll-ups."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from poolstream.core.config_values import DAY
from poolstream.core.points import SOURCE_UP, Labels
from poolstream.core.raw import is_workflow
from poolstream.core.times import LATEST_TIME
from poolstream.metric_defs.labels import DUPLICATE
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.days import HOUR, day_of, start_of
from poolstream.sinks.archive.reading import Archive
from poolstream.sinks.archive.results.merging import KeyedLayout
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY
from poolstream.sinks.archive.series import Series
from poolstream.views.site.history import history
from poolstream.views.site.model import Coverage, Note, Overview, SiteHistory
from poolstream.views.site.overview import overview
from poolstream.views.site.point_book import CHARTED, MEMORY, NAMES, Frame, PointBook, SourceKey, is_shown

_STEPS = (15, 30, 60, 120, 300, 600, 900, 1800, HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY)
_WEEK = 7 * DAY  # longer steps are whole weeks, or those with a weekend in them would stand out
_STEP_OF_THE_LAST_HOUR = 300  # which tells of daemons and workflows that have vanished
_RUNNING = "workflow.running"
_POLLS = f"name IN ('{SOURCE_UP}', '{_RUNNING}')"
_IS_WHOLE = f"(name = '{_RUNNING}' OR {{}} = 1)"
# What a period's mean can't say: when a daemon was last heard, or which schedd failed to answer.
_NOT_AVERAGED = {
    "htcondor.daemon.last_heard",
    "poolstream.source.coverage",
    "poolstream.schedd.up",
    "poolstream.catalog.up",
}
# For these, a poll with no point counts as zero in a mean. The others are means of the points that there are.
_COUNTS = (
    "htcondor.pool.cores htcondor.pool.gpus htcondor.schedd.jobs htcondor.schedd.flocked_jobs htcondor.visitor.jobs "
    "htcondor.submitters.jobs htcondor.queue.jobs htcondor.queue.routed_jobs htcondor.group.usage htcondor.group.demand"
).split()
WELL_KNOWN = 0.9  # the share of a period's polls from which on its mean is not marked as partial

_FrameKey = tuple[str, str, int]  # pool, source, time
_Series = tuple[str, Labels]


def listed(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, sorted(texts)))


def step_for(start: int, end: int, most_samples: int) -> int:
    """Return a round step at which a period has no more than so many samples."""
    least = (end - start) / most_samples
    return next((step for step in _STEPS if step >= least), math.ceil(least / _WEEK) * _WEEK)


def _first_day(archive: Archive, layout: KeyedLayout) -> float:
    return min((start_of(file.day) for file in archive.table(layout).files), default=math.inf)


def resolution(archive: Archive, start: int, step: int) -> tuple[KeyedLayout, int]:
    """Choose the table for a step, and a coarser one if retention has taken the period's start from it."""
    oldest_needed = max(start, _first_day(archive, DAILY))
    if step < HOUR and _first_day(archive, POINTS) <= oldest_needed:
        return POINTS, step
    if step < DAY and _first_day(archive, HOURLY) <= oldest_needed:
        return HOURLY, max(step, HOUR)
    return DAILY, max(step, DAY)


def _last_day_before(archive: Archive, time: int) -> int:
    """Return the start of the last day before a time's own that has points, or else the time."""
    days = [file.day for file in archive.table(POINTS).files if file.day < day_of(time)]
    return min(time - DAY, start_of(max(days))) if days else time - DAY


def span(archive: Archive) -> tuple[int, int] | None:
    """Return the times of the first and the last poll. Where only roll-ups are left, they are of their periods."""
    times: list[int] = []
    for layout in (POINTS, HOURLY, DAILY):
        days = sorted(start_of(file.day) for file in archive.table(layout).files)
        if layout is not POINTS and (not days or (times and days[0] + DAY > min(times))):
            continue
        periods = [(0, LATEST_TIME)]
        if days:  # the days between the first and the last need not be read
            periods = [(days[-1], LATEST_TIME), (0, days[0])]
        for start, end in periods:
            rows = archive.rough_rows(layout, start, end)
            query = f"SELECT epoch(min(time))::BIGINT, epoch(max(time))::BIGINT FROM {rows} WHERE {_POLLS}"
            times += [time for time in archive.database.execute(query).fetchall()[0] if time is not None]
    return (min(times), max(times)) if times else None


@dataclass
class ArchivedSite:
    """The site as the archive has it. `expected` has the sources that the config names, with their intervals."""

    archive: Archive
    expected: dict[SourceKey, int]
    pools: Sequence[str] = ()  # all, if empty
    _series: dict[tuple[str, str], _Series | None] = field(default_factory=dict)

    def _chosen(self, names: Iterable[str]) -> str:
        condition = f"name IN ({listed(names)}) AND kind IN ('gauge', 'counter')"
        if self.pools:
            return f"{condition} AND pool IN ({listed(self.pools)})"
        return condition

    def _series_of(self, machine: str, labels: str) -> _Series | None:
        """Return one copy for all frames; or None for a daemon's second listing, which must not count."""
        if (machine, labels) not in self._series:
            pairs = msgspec.json.decode(labels, type=dict[str, str])
            self._series[machine, labels] = None if DUPLICATE in pairs else (machine, tuple(sorted(pairs.items())))
        return self._series[machine, labels]

    def _fill(self, frames: dict[_FrameKey, Frame], points: str) -> None:
        """Put points into their frames. `points` is SQL for rows with a series, a `source`, `seconds` and a `value`."""
        database = self.archive.database
        database.execute(f"""
            CREATE OR REPLACE TEMP TABLE filling AS
            SELECT pool, source, name, machine, labels, seconds, value FROM {points} WHERE value IS NOT NULL""")
        columns = "pool, source, name, machine, labels"
        every_series = database.execute(f"SELECT {columns}, count(*) FROM filling GROUP BY ALL ORDER BY ALL").fetchall()
        ordered = database.sql(f"SELECT seconds, value FROM filling ORDER BY {columns}").to_arrow_table()
        samples = zip(ordered["seconds"].to_pylist(), ordered["value"].to_pylist())
        for pool, source, name, machine, labels, count in every_series:
            own_samples = list(islice(samples, count))
            series = self._series_of(machine, labels)
            if series is None or not is_shown(source):
                continue
            for time, value in own_samples:
                number = int(value) if value.is_integer() else value
                frames[pool, source, time].points.setdefault(name, {})[series] = number

    def _book(self, frames: dict[_FrameKey, Frame]) -> PointBook:
        book = PointBook(dict(self.expected))
        for (pool, source, _), frame in frames.items():
            if is_shown(source):
                book.put((pool, source), frame)
        return book

    def _polls(self, start: int, end: int, step: int, names: set[str]) -> PointBook:
        """Of each step, and of the time before the start, read the last whole poll and the last of any kind."""
        rows = self.archive.rough_rows(POINTS, _last_day_before(self.archive, start), end)
        self.archive.database.execute(f"""
            CREATE OR REPLACE TEMP TABLE polls AS
            WITH every AS (
                SELECT pool, source, epoch(time)::BIGINT AS seconds, bool_or({_IS_WHOLE.format("value")}) AS is_whole
                FROM {rows} WHERE {self._chosen([SOURCE_UP, _RUNNING])} AND time <= to_timestamp({end}) GROUP BY ALL
            ),
            timed AS (
                SELECT *, seconds - lag(seconds) OVER in_order AS gap, lead(seconds) OVER in_order IS NULL AS is_last,
                    CASE WHEN seconds < {start} THEN -1 ELSE ceil(seconds / {step}) END AS number
                FROM every WINDOW in_order AS (PARTITION BY pool, source ORDER BY seconds)
            )
            FROM timed QUALIFY seconds = max(seconds) OVER (PARTITION BY pool, source, is_whole, number)""")
        frames = {}
        last_polls = []
        query = "SELECT pool, source, seconds, gap, is_last FROM polls ORDER BY seconds"
        for pool, source, time, gap, is_last in self.archive.database.execute(query).fetchall():
            frames[pool, source, time] = Frame(time, gap, is_settled=not is_last)
            if is_last:
                last_polls.append((pool, source, time))
        times = {time for _, _, time in frames}
        first = min(times, default=end)
        series = Series(self.archive, names, first, end, times)
        points = f"""(
            FROM (
                SELECT *, epoch(time)::BIGINT AS seconds FROM {series.rows(POINTS)}
                WHERE {self._chosen(names)} AND time >= to_timestamp({first})
            )
            SEMI JOIN polls USING (pool, source, seconds))"""
        self._fill(frames, points)
        for frame in frames.values():
            _add_coverage(frame)
        for pool, source, time in last_polls:
            if is_workflow(source) and frames[pool, source, time].one(_RUNNING) == 0:
                # The archive keeps no stale markers. A run that had stopped at its last poll has ended.
                ended = time + (frames[pool, source, time].gap or 0) + _STEP_OF_THE_LAST_HOUR // 5
                frames[pool, source, ended] = Frame(ended, None, ended=True)
        return self._book(frames)

    def _means(
        self, layout: KeyedLayout, start: int, end: int, step: int, names: set[str]
    ) -> tuple[PointBook, set[tuple[str, int]]]:
        """Make a frame of each step's means, timed at its end. Also return the pools and times that lack many polls."""
        period = HOUR if layout is HOURLY else DAY
        first = start // period * period
        rows = f"""(
            SELECT *, least((epoch(time)::BIGINT // {step} + 1) * {step}, {end}) AS seconds
            FROM {Series(self.archive, names - _NOT_AVERAGED, start, end).rows(layout)}
            WHERE {self._chosen(names - _NOT_AVERAGED)} AND time >= to_timestamp({first}) AND time < to_timestamp({end})
        )"""
        self.archive.database.execute(f"""
            CREATE OR REPLACE TEMP TABLE means AS
            SELECT pool, source, name, machine, labels, seconds, sum(mean * samples) AS total, sum(samples) AS samples,
                max(max) AS highest, sum(known * mean) * {period} AS seconds_known, max(partial) > 0 AS is_partial
            FROM {rows} GROUP BY ALL""")
        polls = f"""(
            SELECT pool, source, seconds, sum(CASE WHEN name = '{_RUNNING}' THEN samples ELSE total END) AS whole_polls,
                min(seconds_known) FILTER (name = '{SOURCE_UP}') AS seconds_known
            FROM means WHERE {_POLLS} GROUP BY ALL)"""
        frames = {}
        partial = set()
        query = f"SELECT pool, source, seconds, seconds_known FROM {polls} ORDER BY seconds"
        for pool, source, time, seconds_known in self.archive.database.execute(query).fetchall():
            frames[pool, source, time] = Frame(time, None, is_settled=True)
            length = time - max(first, (time - 1) // step * step)
            if is_shown(source) and not is_workflow(source) and (seconds_known or 0) < WELL_KNOWN * length:
                partial.add((pool, time))
        query = "SELECT DISTINCT pool, seconds FROM means WHERE is_partial"
        partial.update(self.archive.database.execute(query).fetchall())
        points = f"""(
            SELECT pool, source, name, machine, labels, seconds,
                CASE WHEN {_POLLS} THEN highest
                    WHEN name IN ({listed(_COUNTS)}) THEN round(total / nullif(whole_polls, 0), 3)
                    ELSE round(total / samples, 3) END AS value
            FROM means JOIN {polls} USING (pool, source, seconds))"""
        self._fill(frames, points)
        return self._book(frames), partial

    def overview(self, moment: int, since: int | None = None) -> Overview:
        """Return the site at a moment. With `since`, the workflows that have ended since then are listed too."""
        layout, step = resolution(self.archive, moment, _STEP_OF_THE_LAST_HOUR)
        if layout is POINTS:
            return overview(self._polls(moment - MEMORY, moment, step, NAMES), moment, since)
        end = (moment // step + 1) * step
        book, _ = self._means(layout, end - step, end, step, NAMES)
        view = overview(book, end, since)
        period = "hour" if layout is HOURLY else "day"
        view.notes.insert(
            0, Note("info", f"no single polls are kept of that time; these are the means of its {period}")
        )
        return view

    def history(self, start: int, end: int, most_samples: int = 400) -> SiteHistory:
        """Return series for charts. From a step of an hour on, each value is the mean of the step that ends then."""
        layout, step = resolution(self.archive, start, step_for(start, end, most_samples))
        partial: set[tuple[str, int]] = set()
        if layout is POINTS:
            book = self._polls(start - MEMORY, end, step, CHARTED)
            book.first = start
        else:
            book, partial = self._means(layout, start, end, step, CHARTED)
            book.first = start + 1
        book.step = step
        found = history(book, end)
        found.has_means = layout is not POINTS
        _mark_partial(found, partial)
        return found


def _add_coverage(frame: Frame) -> None:
    answers = [up for daemon in ("schedd", "catalog") for _, _, up in frame.rows(f"poolstream.{daemon}.up")]
    if frame.partial and answers:
        frame.coverage = Coverage(int(sum(answers)), len(answers))


def _mark_partial(found: SiteHistory, partial: set[tuple[str, int]]) -> None:
    """Mark the means of steps in which a pool's polls were missing, or partial."""
    anywhere = {time for _, time in partial}
    if not anywhere:
        return
    for series in found.series:
        marked = set(series.partial)
        for index, time in enumerate(found.times):
            is_partial = (series.subject, time) in partial if series.kind.startswith("pool ") else time in anywhere
            if is_partial and series.values[index] is not None:
                marked.add(index)
        series.partial = sorted(marked)

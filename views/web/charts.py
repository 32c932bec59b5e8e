"""A chart of one metric, split by a label."""

from collections.abc import Collection, Mapping

from poolstream.core.config_values import DAY
from poolstream.core.points import BLIND_DEFINITIONS, SOURCE_UP
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.days import HOUR
from poolstream.sinks.archive.results.merging import KeyedLayout
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY
from poolstream.sinks.archive.series import Series
from poolstream.views.site.archived import WELL_KNOWN, resolution, step_for
from poolstream.views.web.model import Chart, Line, Summary
from poolstream.views.web.visit import SAMPLES, Visit

NO_SPLIT = "nothing"
COLUMNS = ("pool", "machine")
MOST_SUMMARIES = 2000
_MOST_LINES = 8


def _split(by: str) -> str:
    if by == NO_SPLIT:
        return "'all'"
    if by in COLUMNS:
        return by
    return f"coalesce((labels::JSON::MAP(VARCHAR, VARCHAR))[{literal(by.removeprefix('label:'))}], '(none)')"


def _column_of(by: str) -> str:
    """Return the column that a split needs, beside `pool`."""
    return "machine" if by == "machine" else "labels"


def _timed(visit: Visit, layout: KeyedLayout, rows: str) -> str:
    """Return SQL that gives points and roll-ups the same columns. `seconds` is where a row ends."""
    window = visit.window
    if layout is POINTS:
        start = window.start
        figures = "epoch(time)::BIGINT AS seconds, value AS mean, value AS max, 1 AS samples, asked IS NOT NULL"
    else:
        period = HOUR if layout is HOURLY else DAY
        start = window.start // period * period
        is_short = f"known < {WELL_KNOWN} * least(1, ({window.end} - epoch(time)) / {period})"
        figures = f"epoch(time)::BIGINT + {period} AS seconds, mean, max, samples, partial > 0 OR {is_short}"
    return f"""(
        SELECT name, kind, pool, source, machine, labels, unit, {figures} AS is_partial,
            time >= to_timestamp({start}) AND time <= to_timestamp({window.end}) AS is_in_range
        FROM {rows})"""


def _load(visit: Visit, timed: str, condition: str) -> None:
    """Make `chosen`, and `chosen_polls` with the polls that gave its points."""
    visit.archive.database.execute(f"""
        CREATE OR REPLACE TEMP VIEW chosen AS FROM {timed} WHERE {condition} AND is_in_range;
        CREATE OR REPLACE TEMP TABLE chosen_polls AS
        SELECT pool, source, seconds, max(samples) AS samples, bool_and(is_partial) AS is_partial, min(unit) AS unit
        FROM chosen GROUP BY ALL""")


def _add_polls_with_nothing_to_count(visit: Visit, timed: str, is_metric: str) -> None:
    """Put all polls into `chosen_polls` at which a tally was worked out, with or without a point.

    Before the metric's first point it may not have been defined. While a definition was blind, it may have been this.
    """
    visit.archive.database.execute(f"""
        CREATE OR REPLACE TEMP TABLE chosen_polls AS
        WITH beginnings AS (
            SELECT pool, source, min(seconds) AS beginning, min(unit) AS unit
            FROM {timed} SEMI JOIN chosen_polls USING (pool, source) WHERE {is_metric} GROUP BY ALL
        ),
        tallied AS (
            SELECT pool, source, seconds, samples, is_partial, beginnings.unit
            FROM {timed} JOIN beginnings USING (pool, source)
            WHERE name = '{BLIND_DEFINITIONS}' AND max = 0 AND is_in_range AND seconds > beginning
        )
        FROM tallied UNION ALL FROM chosen_polls ANTI JOIN tallied USING (pool, source, seconds)""")


def _usual_pause(visit: Visit) -> int:
    """A step that is shorter than the time between polls would draw gaps where there are none."""
    query = """SELECT max(pause) FROM (SELECT quantile_disc(pause, 0.8) AS pause FROM (
        SELECT pool, source, seconds - lag(seconds) OVER (PARTITION BY pool, source ORDER BY seconds) AS pause
        FROM chosen_polls) GROUP BY pool, source)"""
    [(pause,)] = visit.archive.database.execute(query).fetchall()
    return int(pause or 0)


def _load_samples(visit: Visit, step: int, by: str, combine: str) -> None:
    """Make the table `samples`. In a sum, a series counts for the share of its source's polls that had it."""
    value = {"sum": "sum(total / polls)", "mean": "sum(total) / sum(samples)", "max": "max(max)"}[combine]
    moment = f"ceil(seconds / {step})::BIGINT * {step} AS moment"
    visit.archive.database.execute(f"""
        CREATE OR REPLACE TEMP TABLE step_polls AS
        SELECT pool, source, {moment}, sum(samples) AS polls, bool_or(is_partial) AS is_partial
        FROM chosen_polls GROUP BY ALL;
        CREATE OR REPLACE TEMP TABLE samples AS
        WITH series AS (
            SELECT pool, source, {moment}, {_column_of(by)}, sum(mean * samples) AS total,
                sum(samples) AS samples, max(max) AS max
            FROM chosen WHERE mean IS NOT NULL GROUP BY ALL
        )
        SELECT {_split(by)} AS label, moment, {value} AS value, bool_or(is_partial) AS is_partial
        FROM series JOIN step_polls USING (pool, source, moment) GROUP BY ALL""")


def _add_zeros(visit: Visit, by: str) -> None:
    """Give each of a tally's labels a zero in the steps in which its sources were polled and had nothing of it."""
    visit.archive.database.execute(f"""
        INSERT INTO samples
        WITH series AS (SELECT DISTINCT pool, source, {_column_of(by)} FROM chosen),
        labelled AS (SELECT DISTINCT pool, source, {_split(by)} AS label FROM series)
        SELECT label, moment, 0, bool_or(is_partial)
        FROM labelled JOIN step_polls USING (pool, source) ANTI JOIN samples USING (label, moment) GROUP BY ALL""")


def _steps_that_lack_a_source(visit: Visit, layout: KeyedLayout, rows: str, step: int) -> set[int]:
    """Return the ends of the steps in which one of the chart's sources gave no poll, after its first one."""
    period = {POINTS: 0, HOURLY: HOUR, DAILY: DAY}[layout]
    query = f"""
        WITH polled AS (
            SELECT DISTINCT pool, source, ceil((epoch(time) + {period}) / {step})::BIGINT * {step} AS moment
            FROM {rows} SEMI JOIN chosen_polls USING (pool, source)
            WHERE name = '{SOURCE_UP}' AND {"value" if layout is POINTS else "max"} = 1
        )
        SELECT list(moment ORDER BY moment) FROM polled GROUP BY pool, source"""
    sources = visit.archive.database.execute(query).fetchall()
    if len(sources) < 2:  # where the only source gave no poll, the chart has a gap
        return set()
    lacking: set[int] = set()
    for (moments,) in sources:
        expected = set(range(moments[0], visit.window.end - step, step))
        lacking |= expected.difference(moments)
    return lacking


def _resolution(visit: Visit) -> tuple[KeyedLayout, int]:
    window = visit.window
    return resolution(visit.archive, window.start, step_for(window.start, window.end, SAMPLES))


def rows_for_charts(visit: Visit, names: Collection[str]) -> str:
    """Return SQL for some metrics' rows. A long range is a file for each day, so those are read only once."""
    layout, _ = _resolution(visit)
    start = max(0, visit.window.start - DAY)  # the day before tells whether a metric was already defined
    rows = Series(visit.archive, [*names, BLIND_DEFINITIONS], start, visit.window.end).rows(layout)
    if layout is not DAILY:
        return rows
    visit.archive.database.execute(f"CREATE OR REPLACE TEMP TABLE for_charts AS FROM {rows}")
    return "for_charts"


def chart_of(
    visit: Visit,
    rows: str,
    name: str,
    kind: str,
    by: str,
    combine: str = "sum",
    having: Mapping[str, str] | None = None,
) -> Chart:
    """`rows` are of `rows_for_charts`. `by` and the keys of `having` are labels, "pool", "machine" or "nothing"."""
    layout, step = _resolution(visit)
    timed = _timed(visit, layout, rows)
    is_metric = f"name = {literal(name)} AND kind = {literal(kind)}"
    conditions = [f"lower({_split(key)}) = {literal(value.lower())}" for key, value in (having or {}).items()]
    is_tally = name in visit.site.tallies
    _load(visit, timed, " AND ".join([is_metric, *conditions]))
    if is_tally:
        _add_polls_with_nothing_to_count(visit, timed, is_metric)
    if layout is POINTS:
        step = max(step, step_for(0, _usual_pause(visit), 1))
    _load_samples(visit, step, by, combine)
    if is_tally:
        _add_zeros(visit, by)

    database = visit.archive.database
    window = visit.window
    ends = list(range(-(-window.start // step) * step, window.end + step, step))
    if layout is not POINTS and ends[0] == window.start:
        del ends[0]  # that step is over before the range begins
    query = f"""SELECT label, arg_max(value, moment) FILTER (moment BETWEEN $at - {step} AND $at + {step} - 1),
            min(value), avg(value), max(value), count(*) OVER ()
        FROM samples GROUP BY label ORDER BY sum(abs(value)) DESC, label LIMIT {MOST_SUMMARIES}"""
    found = database.execute(query, {"at": window.at}).fetchall()
    summaries = [Summary(*row[:-1]) for row in found]
    lines = {summary.label: Line(summary.label, [None] * len(ends), []) for summary in summaries[:_MOST_LINES]}
    lacking = _steps_that_lack_a_source(visit, layout, rows, step) if by not in COLUMNS and lines else set()
    places = {end: place for place, end in enumerate(ends)}
    query = "FROM samples WHERE list_contains($labels::VARCHAR[], label) ORDER BY moment"
    for label, moment, value, is_partial in database.execute(query, {"labels": list(lines)}).fetchall():
        if moment in places:
            lines[label].values[places[moment]] = float(f"{value:.9g}")
            if is_partial or moment in lacking:
                lines[label].partial.append(places[moment])
    [(unit,)] = database.execute("SELECT min(unit) FROM chosen_polls").fetchall()
    times = [min(end, window.end) for end in ends]
    return Chart(name, kind, unit or "", times, step, list(lines.values()), summaries, found[0][-1] if found else 0)


def daemons_in_several_pools(visit: Visit) -> list[str]:
    """Return the first few daemons that the last chart has in more than one pool, as a schedd that flocks is."""
    query = """
        SELECT coalesce(labels ->> 'schedd', nullif(machine, pool)) AS daemon
        FROM (SELECT DISTINCT pool, machine, labels FROM chosen)
        WHERE daemon IS NOT NULL GROUP BY daemon HAVING count(DISTINCT pool) > 1 ORDER BY daemon LIMIT 3"""
    return [daemon for (daemon,) in visit.archive.database.execute(query).fetchall()]

"""Any metric over time, split by a label."""

from collections.abc import Collection, Mapping

from poolstream.core.config_values import DAY
from poolstream.core.errors import SetupError
from poolstream.core.points import SOURCE_UP
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.days import HOUR, start_of
from poolstream.sinks.archive.results.merging import KeyedLayout
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY, HOURLY
from poolstream.sinks.archive.series import Series
from poolstream.views.site.archived import WELL_KNOWN, resolution, step_for
from poolstream.views.web.model import Chart, Line, MetricName, MetricPage, MetricsPage, Summary
from poolstream.views.web.visit import SAMPLES, NotFound, Visit

COMBINES = ("sum", "mean", "max")
_NO_SPLIT = "nothing"
_COLUMNS = ("pool", "machine")
_MOST_LINES = 8
_MOST_SUMMARIES = 2000
_NOT_ADDITIVE = ("ratio", "seconds", "percent", "%")


def _split(by: str) -> str:
    if by == _NO_SPLIT:
        return "'all'"
    if by in _COLUMNS:
        return by
    return f"coalesce((labels::JSON::MAP(VARCHAR, VARCHAR))[{literal(by.removeprefix('label:'))}], '(none)')"


def _load(visit: Visit, layout: KeyedLayout, rows: str, condition: str) -> None:
    """Make `chosen` and `chosen_polls`. Points and roll-ups get the same columns; `seconds` is where a row ends."""
    window = visit.window
    if layout is POINTS:
        start = window.start
        figures = "epoch(time)::BIGINT AS seconds, value AS mean, value AS max, 1 AS samples, asked IS NOT NULL"
    else:
        period = HOUR if layout is HOURLY else DAY
        start = window.start // period * period
        is_short = f"known < {WELL_KNOWN} * least(1, ({window.end} - epoch(time)) / {period})"
        figures = f"epoch(time)::BIGINT + {period} AS seconds, mean, max, samples, partial > 0 OR {is_short}"
    visit.archive.database.execute(f"""
        CREATE OR REPLACE TEMP VIEW chosen AS
        SELECT pool, source, machine, labels, unit, {figures} AS is_partial
        FROM {rows}
        WHERE {condition} AND time >= to_timestamp({start}) AND time <= to_timestamp({window.end});
        CREATE OR REPLACE TEMP TABLE chosen_polls AS
        SELECT pool, source, seconds, max(samples) AS samples, bool_and(is_partial) AS is_partial, min(unit) AS unit
        FROM chosen GROUP BY ALL""")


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
        CREATE OR REPLACE TEMP TABLE samples AS
        WITH polls AS (
            SELECT pool, source, {moment}, sum(samples) AS polls, bool_or(is_partial) AS is_partial
            FROM chosen_polls GROUP BY ALL
        ),
        series AS (
            SELECT pool, source, {moment}, {"machine" if by == "machine" else "labels"}, sum(mean * samples) AS total,
                sum(samples) AS samples, max(max) AS max
            FROM chosen WHERE mean IS NOT NULL GROUP BY ALL
        )
        SELECT {_split(by)} AS label, moment, {value} AS value, bool_or(is_partial) AS is_partial
        FROM series JOIN polls USING (pool, source, moment) GROUP BY ALL""")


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
    lacking: set[int] = set()
    sources = visit.archive.database.execute(query).fetchall()
    for (moments,) in sources if len(sources) > 1 else ():
        lacking.update(set(range(moments[0], visit.window.end - step, step)).difference(moments))
    return lacking


def _resolution(visit: Visit) -> tuple[KeyedLayout, int]:
    window = visit.window
    return resolution(visit.archive, window.start, step_for(window.start, window.end, SAMPLES))


def rows_for_charts(visit: Visit, names: Collection[str]) -> str:
    """Return SQL for some metrics' rows. A long range is a file for each day, so those are read only once."""
    layout, _ = _resolution(visit)
    rows = Series(visit.archive, names, visit.window.start, visit.window.end).rows(layout)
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
    database = visit.archive.database
    window = visit.window
    conditions = [f"name = {literal(name)}", f"kind = {literal(kind)}"]
    conditions += [f"lower({_split(key)}) = {literal(value.lower())}" for key, value in (having or {}).items()]
    layout, step = _resolution(visit)
    _load(visit, layout, rows, " AND ".join(conditions))
    if layout is POINTS:
        step = max(step, step_for(0, _usual_pause(visit), 1))
    _load_samples(visit, step, by, combine)

    ends = list(range(-(-window.start // step) * step, window.end + step, step))
    if layout is not POINTS and ends[0] == window.start:
        del ends[0]  # that step is over before the range begins
    query = f"""SELECT label, arg_max(value, moment) FILTER (moment BETWEEN $at - {step} AND $at + {step} - 1),
            min(value), avg(value), max(value), count(*) OVER ()
        FROM samples GROUP BY label ORDER BY sum(abs(value)) DESC, label LIMIT {_MOST_SUMMARIES}"""
    found = database.execute(query, {"at": window.at}).fetchall()
    summaries = [Summary(*row[:-1]) for row in found]
    lines = {summary.label: Line(summary.label, [None] * len(ends), []) for summary in summaries[:_MOST_LINES]}
    lacking = _steps_that_lack_a_source(visit, layout, rows, step) if by not in _COLUMNS and lines else set()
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


def _day_with_points(visit: Visit) -> int:
    """Return a time in the last day, up to the page's moment, that has points."""
    window = visit.window
    days = [start_of(file.day) for file in visit.archive.table(POINTS).files]
    if window.last is not None:
        days.append(window.last)
    return max((day for day in days if day <= window.at), default=window.at)


def metric_names(visit: Visit, condition: str = "true") -> list[MetricName]:
    """Return the metrics of the page's moment, and those that have roll-ups in its range."""
    archive = visit.archive
    window = visit.window
    day = _day_with_points(visit)
    query = f"""
        SELECT name, list(DISTINCT kind ORDER BY kind), coalesce(min(unit), ''), coalesce(max(description), '') FROM (
            SELECT DISTINCT name, kind, unit, description FROM {archive.rough_rows(POINTS, max(0, day - HOUR), day)}
            WHERE {condition}
            UNION ALL BY NAME
            SELECT DISTINCT name, kind, unit FROM {archive.rough_rows(DAILY, window.start, window.end)}
            WHERE {condition}
        ) GROUP BY name ORDER BY name"""
    return [MetricName(*row) for row in archive.database.execute(query).fetchall()]


def metrics_page(visit: Visit) -> MetricsPage:
    return MetricsPage(visit.page("metrics", "Metrics"), metric_names(visit))


def _splits(visit: Visit, name: str) -> list[str]:
    """Return its labels, and what else tells its series apart, the one with the fewest values first."""
    archive = visit.archive
    day = _day_with_points(visit)
    query = f"""
        WITH series AS (
            SELECT DISTINCT pool, machine, labels FROM {archive.rough_rows(POINTS, max(0, day - HOUR), day)}
            WHERE name = $name
            UNION SELECT DISTINCT pool, machine, labels
            FROM {archive.rough_rows(DAILY, visit.window.start, visit.window.end)} WHERE name = $name
        ),
        pairs AS (SELECT unnest(map_entries(labels::JSON::MAP(VARCHAR, VARCHAR)), recursive := true) FROM series)
        SELECT split FROM (
            SELECT if(key IN {(*_COLUMNS, _NO_SPLIT)}, 'label:' || key, key) AS split, count(DISTINCT value) AS size,
                0 AS rank FROM pairs GROUP BY key
            UNION ALL SELECT 'machine', count(DISTINCT machine), 1 FROM series HAVING bool_or(machine != pool)
            UNION ALL SELECT 'pool', count(DISTINCT pool), 2 FROM series
        ) ORDER BY size < 2, rank, size, split"""
    rows = archive.database.execute(query, {"name": name}).fetchall()
    return [*(split for (split,) in rows), _NO_SPLIT]


def _texts(visit: Visit, name: str) -> list[tuple[str, str, str]]:
    day = _day_with_points(visit)
    query = f"""SELECT pool, machine, arg_max(text, time) FROM {Series(visit.archive, [name], day, day).rows(POINTS)}
        WHERE kind = 'info' AND time <= to_timestamp({visit.window.at})
        GROUP BY pool, machine, labels ORDER BY ALL LIMIT {_MOST_SUMMARIES}"""
    return visit.archive.database.execute(query).fetchall()


def metric_page(
    visit: Visit, name: str, kind: str | None = None, by: str | None = None, combine: str | None = None
) -> MetricPage:
    found = metric_names(visit, f"name = {literal(name)}")
    if not found:
        raise NotFound(f"the archive has no points of {name} in this range")
    [metric] = found
    splits = _splits(visit, name)
    kind = kind or ("rate" if "rate" in metric.kinds else metric.kinds[0])
    by = by or splits[0]
    combine = combine or ("mean" if metric.unit in _NOT_ADDITIVE and kind != "rate" else "sum")
    for option, value, known in (("kind", kind, metric.kinds), ("by", by, splits), ("combine", combine, COMBINES)):
        if value not in known:
            raise SetupError(f"`{option}` is {value!r}; for this metric it may be {', '.join(known)}")
    texts = _texts(visit, name) if kind == "info" else []
    chart = chart_of(visit, rows_for_charts(visit, [name]), name, kind, by, combine)
    return MetricPage(visit.page("metric", name), metric, splits, by, combine, chart, texts)

"""The pages of the metrics: their names, and any one over time."""

from poolstream.core.errors import SetupError
from poolstream.sinks.archive.database import literal
from poolstream.sinks.archive.days import HOUR, start_of
from poolstream.sinks.archive.results.points import POINTS
from poolstream.sinks.archive.results.rollups import DAILY
from poolstream.sinks.archive.series import Series
from poolstream.views.web.charts import (
    COLUMNS,
    MOST_SUMMARIES,
    NO_SPLIT,
    chart_of,
    daemons_in_several_pools,
    rows_for_charts,
)
from poolstream.views.web.model import MetricName, MetricPage, MetricsPage
from poolstream.views.web.visit import NotFound, Visit

COMBINES = ("sum", "mean", "max")
_NOT_ADDITIVE = ("ratio", "seconds", "percent", "%")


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
            SELECT if(key IN {(*COLUMNS, NO_SPLIT)}, 'label:' || key, key) AS split, count(DISTINCT value) AS size,
                0 AS rank FROM pairs GROUP BY key
            UNION ALL SELECT 'machine', count(DISTINCT machine), 1 FROM series HAVING bool_or(machine != pool)
            UNION ALL SELECT 'pool', count(DISTINCT pool), 2 FROM series
        ) ORDER BY size < 2, rank, size, split"""
    rows = archive.database.execute(query, {"name": name}).fetchall()
    return [*(split for (split,) in rows), NO_SPLIT]


def _texts(visit: Visit, name: str) -> list[tuple[str, str, str]]:
    day = _day_with_points(visit)
    query = f"""SELECT pool, machine, arg_max(text, time) FROM {Series(visit.archive, [name], day, day).rows(POINTS)}
        WHERE kind = 'info' AND time <= to_timestamp({visit.window.at})
        GROUP BY pool, machine, labels ORDER BY ALL LIMIT {MOST_SUMMARIES}"""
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
    adds_pools = combine == "sum" and by != "pool"
    counted_again = daemons_in_several_pools(visit) if adds_pools else []
    return MetricPage(visit.page("metric", name), metric, splits, by, combine, chart, counted_again, texts)

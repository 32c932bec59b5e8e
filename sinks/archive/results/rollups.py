"""The tables `points_hourly` and `points_daily`."""

import pyarrow as pa

from poolstream.sinks.archive.days import TIMESTAMP
from poolstream.sinks.archive.results.merging import KeyedLayout
from poolstream.sinks.archive.results.points import SERIES

_SCHEMA = pa.schema(
    [
        ("day", pa.date32()),
        ("time", TIMESTAMP),  # the start of the period
        *(
            (name, pa.string())
            for name in ("pool", "source", "name", "kind", "machine", "labels", "unit", "definition")
        ),
        ("min", pa.float64()),
        ("mean", pa.float64()),
        ("max", pa.float64()),
        ("samples", pa.int64()),
        ("known", pa.float64()),  # the share of the period for which the series has points
        ("partial", pa.float64()),  # the share of those points for which some daemons did not answer
    ]
)
_ORDER = "name, pool, kind, labels, machine, time"
HOURLY = KeyedLayout("points_hourly", _SCHEMA, key=f"{SERIES}, time", order=_ORDER)
DAILY = KeyedLayout("points_daily", _SCHEMA, key=f"{SERIES}, time", order=_ORDER)


def _start_of(period: str) -> str:
    """Without a time zone, DuckDB finds a period's start many times sooner."""
    return f"date_trunc('{period}', make_timestamp(epoch_us(time)))"


def hours_of(points: str) -> str:
    """Return SQL for the hourly roll-ups of whole days of points.

    A point stands for the usual time between its source's polls on that day. That is unknown if there was one poll.
    """
    return f"""(
        WITH polls AS (SELECT DISTINCT pool, source, epoch(time)::BIGINT AS seconds FROM {points}),
        pauses AS (
            SELECT pool, source, seconds // 86400 AS day_number,
                seconds - lag(seconds) OVER (PARTITION BY pool, source, seconds // 86400 ORDER BY seconds) AS pause
            FROM polls
        ),
        intervals AS (SELECT pool, source, day_number, quantile_disc(pause, 0.5) AS seconds FROM pauses GROUP BY ALL),
        hours AS (
            SELECT {SERIES}, {_start_of("hour")} AS hour, min(source) AS source, max(unit) AS unit,
                max(definition) AS definition, min(value) AS min, {_mean("value", "1")} AS mean, max(value) AS max,
                count(*) AS samples, count(asked) / count(*) AS partial
            FROM {points} WHERE value IS NOT NULL GROUP BY ALL
        )
        SELECT hours.* EXCLUDE (hour), hour::TIMESTAMPTZ AS time, 1 AS arrival,
            CASE WHEN seconds IS NOT NULL THEN least(1, samples * seconds / 3600) END AS known
        FROM hours JOIN intervals ON hours.pool = intervals.pool AND hours.source = intervals.source
            AND epoch(hour)::BIGINT // 86400 = day_number
    )"""


def _mean(value: str, weight: str) -> str:
    """Reals add up differently in each order, in their last digits. Twelve are kept, so that answers stay the same."""
    return f"printf('%.12g', fsum({value} * {weight}) / sum({weight}))::DOUBLE"


def days_of(hours: str) -> str:
    """Return SQL for the daily roll-ups of whole days of hourly ones."""
    return f"""(
        SELECT {SERIES}, {_start_of("day")}::TIMESTAMPTZ AS time, min(source) AS source, max(unit) AS unit,
            max(definition) AS definition, min(min) AS min, {_mean("mean", "samples")} AS mean, max(max) AS max,
            sum(samples)::BIGINT AS samples, round(fsum(known) / 24, 9) AS known,
            {_mean("partial", "samples")} AS partial, 1 AS arrival
        FROM {hours} GROUP BY ALL
    )"""

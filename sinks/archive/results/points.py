"""The table `points`."""

from collections.abc import Iterable

import msgspec
import pyarrow as pa

from poolstream.core.kafka import records
from poolstream.core.points import Batch, Family
from poolstream.sinks.archive.database import Database, registered
from poolstream.sinks.archive.days import TIMESTAMP, day_of
from poolstream.sinks.archive.results.merging import KeyedLayout

SERIES = "pool, name, kind, machine, labels"
_TEXTS = (
    "pool",
    "source",
    "name",
    "kind",
    "labels",
    "unit",
    "group",
    "title",
    "description",
    "cluster",
    "ip",
    "definition",
)

POINTS = KeyedLayout(
    "points",
    pa.schema(
        [
            ("day", pa.date32()),
            ("time", TIMESTAMP),
            ("machine", pa.string()),
            ("value", pa.float64()),
            ("text", pa.string()),  # the value of an `info` point
            ("start_time", TIMESTAMP),
            ("answered", pa.int32()),
            ("asked", pa.int32()),
            *((name, pa.string()) for name in _TEXTS),
        ]
    ),
    key=f"{SERIES}, time",
    order="name, pool, kind, labels, machine, time",
)
# A family is one row, which DuckDB spreads into its points. In Python that would take ten times as long.
_FAMILY = pa.schema(
    [
        *((name, pa.string()) for name in _TEXTS),
        ("arrival", pa.int64()),
        ("day", pa.date32()),
        ("seconds", pa.int64()),
        ("answered", pa.int32()),
        ("asked", pa.int32()),
        ("machines", pa.list_(pa.string())),
        ("numbers", pa.list_(pa.float64())),
        ("texts", pa.list_(pa.string())),
        ("starts", pa.list_(pa.int64())),
    ]
)
_BATCH = msgspec.json.Decoder(Batch)
_FAMILIES_AS_OBJECTS = 5000
_POINTS_AS_OBJECTS = 200_000


def _family_row(batch: Batch, family: Family, arrival: int) -> tuple[object, ...]:
    metric = family.metric
    labels = msgspec.json.encode(dict(metric.labels)).decode()
    identity = (batch.pool, batch.source, metric.name, metric.kind, labels)
    texts = (metric.unit, metric.group, metric.title, metric.description, metric.cluster, metric.ip, metric.definition)
    coverage = batch.coverage or (None, None)
    values = (None, family.values) if metric.kind == "info" else (list(map(float, family.values)), None)
    return (
        *identity,
        *texts,
        arrival,
        day_of(batch.time),
        batch.time,
        *coverage,
        family.machines,
        *values,
        family.starts,
    )


def _table(rows: list[tuple[object, ...]]) -> pa.Table:
    return pa.table(list(map(list, zip(*rows))), schema=_FAMILY) if rows else _FAMILY.empty_table()


def families_in(bodies: Iterable[bytes], first_arrival: int) -> pa.Table:
    """Return a row for each family of some messages."""
    tables = []
    rows = []
    points = 0
    for arrival, body in enumerate(bodies, first_arrival):
        batch = _BATCH.decode(records.decompress(body))
        rows += [_family_row(batch, family, arrival) for family in batch.families]
        points += batch.size()
        if len(rows) >= _FAMILIES_AS_OBJECTS or points >= _POINTS_AS_OBJECTS:
            tables.append(_table(rows))
            rows = []
            points = 0
    return pa.concat_tables([*tables, _table(rows)])


def new_points(database: Database, tables: list[pa.Table]) -> str:
    """Return SQL for the points in some tables of `families_in`, with their `day` and `arrival`."""
    families = registered(database, pa.concat_tables([_table([]), *tables]))
    return f"""(
        SELECT * EXCLUDE (seconds, machines, numbers, texts, starts), to_timestamp(seconds) AS time,
            unnest(machines) AS machine, unnest(numbers) AS value, unnest(texts) AS text,
            to_timestamp(unnest(starts)) AS start_time
        FROM {families}
    )"""

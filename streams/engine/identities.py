"""Who an ad is, and when a job finished."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from poolstream.core.ads import FINISH_TIMES
from poolstream.core.ads.types import JOB, ad_type_named
from poolstream.core.times import valid_time
from poolstream.metric_defs.expressions.table import AdTable

_WITHOUT_GLOBAL_ID = ("scheddname", "clusterid", "procid", "qdate")


def _keys(table: AdTable, names: tuple[str, ...]) -> list[tuple[Any, ...]]:
    return list(zip(*([v if type(v) in (str, int) else None for v in table.attribute(name)] for name in names)))


def job_ids(table: AdTable) -> list[Hashable]:
    """No pool is part of it: a flocking schedd shows in several."""
    ids = table.strings("globaljobid")
    return ids if all(ids) else [given or other for given, other in zip(ids, _keys(table, _WITHOUT_GLOBAL_ID))]


def identities(table: AdTable, ad_type: str, met: Counter[Hashable]) -> list[Hashable]:
    """`met` counts identities over a snapshot, so that two ads which claim the same one are kept apart."""
    found: list[Hashable] = []
    for key in job_ids(table) if ad_type == JOB.key else _keys(table, ad_type_named(ad_type).identity):
        met[ad_type, key] += 1
        found.append((ad_type, key, met[ad_type, key]))
    return found


def finish_times(table: AdTable) -> list[int]:
    columns = (table.attribute(name.lower()) for name in FINISH_TIMES)
    return [int(next(filter(valid_time, times), table.now)) for times in zip(*columns)]

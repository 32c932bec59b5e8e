"""Who an ad is, and when an event happened."""

from collections import Counter
from collections.abc import Hashable
from typing import Any

from poolstream.core.ads import FINISH_TIMES
from poolstream.core.ads.types import JOB, JOB_HISTORY, ad_type_named
from poolstream.core.times import valid_time
from poolstream.metric_defs.expressions.table import AdTable

_WITHOUT_GLOBAL_ID = ("scheddname", "clusterid", "procid", "qdate")


def _keys(table: AdTable, names: tuple[str, ...]) -> list[tuple[Any, ...]]:
    """Return each ad's values of these attributes, with None for what is neither a string nor an integer."""
    columns = []
    for name in names:
        columns.append([value if type(value) in (str, int) else None for value in table.attribute(name)])
    return list(zip(*columns))


def job_ids(table: AdTable) -> list[Hashable]:
    """Return each job's identity. The pool is no part of it, because a flocking schedd shows in several."""
    global_ids = table.strings("globaljobid")
    if all(global_ids):
        return list(global_ids)
    substitutes = _keys(table, _WITHOUT_GLOBAL_ID)
    return [global_id or substitute for global_id, substitute in zip(global_ids, substitutes)]


def identities(table: AdTable, ad_type: str, met: Counter[Hashable]) -> list[Hashable]:
    """Return each ad's identity. `met` counts them over a snapshot, so that two ads which claim one are kept apart."""
    keys = job_ids(table) if ad_type == JOB.key else _keys(table, ad_type_named(ad_type).identity)
    found: list[Hashable] = []
    for key in keys:
        counted = ad_type, key
        occurrence = met.get(counted, 0) + 1
        met[counted] = occurrence
        found.append((ad_type, key, occurrence))
    return found


def _first_time(candidates: tuple[Any, ...], default: int) -> int:
    for candidate in candidates:
        if valid_time(candidate):
            return int(candidate)
    return default


def finish_times(table: AdTable) -> list[int]:
    """Return when each job finished, or the snapshot's time for one that does not say."""
    columns = [table.attribute(name.lower()) for name in FINISH_TIMES]
    return [_first_time(candidates, table.now) for candidates in zip(*columns)]


def event_ids(table: AdTable, ad_type: str) -> list[Hashable]:
    """Return each event's identity, which is the same in every pool and message."""
    if ad_type == JOB_HISTORY.key:
        return job_ids(table)
    return list(_keys(table, ad_type_named(ad_type).identity))


def event_times(table: AdTable, ad_type: str) -> list[int]:
    """Return when each event ended, or the snapshot's time for one that does not say."""
    if ad_type == JOB_HISTORY.key:
        return finish_times(table)
    return [_first_time((written,), table.now) for written in table.attribute("epochwritedate")]

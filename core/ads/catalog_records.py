"""What makes a CCTools catalog's record a manager's or a factory's, and which one's."""

from collections.abc import Iterable
from typing import Any

from poolstream.core.ads.types import CATALOG, keys_from
from poolstream.core.times import valid_time

Record = dict[str, Any]

CATEGORY_OF = {"wq_master": "wq_category", "vine_manager": "vine_category"}
CCTOOLS_TYPES = keys_from(CATALOG)
RECORD_TYPES = CCTOOLS_TYPES - set(CATEGORY_OF.values())  # those that a catalog lists
_STALE_SECONDS = 90  # a manager reports every 60


def started(record: Record) -> int | None:
    """A lean record has only `starttime`, and an old TaskVine's only `time_when_started`, in microseconds."""
    precise = record.get("time_when_started")
    start = valid_time(record.get("starttime")) or (
        type(precise) in (int, float) and valid_time(record["time_when_started"] / 1e6)
    )
    return int(start) if start else None


def heard(record: Record) -> float:
    return float(valid_time(record.get("lastheardfrom")) or 0)


def place(record: Record) -> str:
    return repr([record.get(field) for field in ("type", "address", "port")])


def once_each(listings: Iterable[list[Record]]) -> list[Record]:
    """Merge catalogs' records. An earlier catalog's copy stays unless it is stale: their clocks differ, and so may
    the addresses at which they see one manager."""
    kept: dict[str, Record] = {}
    by_run: dict[str, str] = {}
    for listing in listings:
        runs = {}
        for record in listing:
            instant = record.get("time_when_started") or (started(record), record.get("name"))
            run = repr([instant, *(record.get(field) for field in ("type", "project", "owner", "port"))])
            key = runs[run] = place(record) if place(record) in kept else by_run.get(run, place(record))
            other = kept.setdefault(key, record)
            later_start = (started(record) or 0) - (started(other) or 0) if started(record) and started(other) else 0
            if later_start > 0 or (later_start == 0 and heard(record) > heard(other) + _STALE_SECONDS):
                kept[key] = record
        by_run |= runs
    return list(kept.values())

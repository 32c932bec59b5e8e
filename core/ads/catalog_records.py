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


def start_time(record: Record) -> int | None:
    """Return when a manager or factory started, if its record says.

    A lean record has only `starttime`, and an old TaskVine's only `time_when_started`, in microseconds.
    """
    if valid_time(record.get("starttime")):
        return int(record["starttime"])
    microseconds: Any = record.get("time_when_started")
    if type(microseconds) in (int, float) and valid_time(microseconds / 1e6):
        return int(microseconds / 1e6)
    return None


def last_heard(record: Record) -> float:
    """Return when the catalog last heard from a record's sender, or 0 if that is unknown."""
    return float(valid_time(record.get("lastheardfrom")) or 0)


def address_key(record: Record) -> str:
    """Return a key for where a record's sender listens."""
    return repr([record.get(field) for field in ("type", "address", "port")])


def _run_key(record: Record) -> str:
    """Return a key for one run of a manager that leaves out its address."""
    start = record.get("time_when_started") or (start_time(record), record.get("name"))
    return repr([start, record.get("type"), record.get("project"), record.get("owner"), record.get("port")])


def _supersedes(record: Record, kept: Record) -> bool:
    """Return whether a record is of a later run than the kept one, or else much fresher."""
    start = start_time(record)
    kept_start = start_time(kept)
    if start and kept_start and start != kept_start:
        return start > kept_start
    return last_heard(record) > last_heard(kept) + _STALE_SECONDS


def merge_listings(listings: Iterable[list[Record]]) -> list[Record]:
    """Merge the records of several catalogs, so that each manager appears once.

    An earlier catalog's copy stays unless it is stale, because the catalogs' clocks differ. They may also see one
    manager at different addresses, so a record is matched by its place, or else by its run.
    """
    kept: dict[str, Record] = {}
    key_by_run: dict[str, str] = {}  # of the earlier catalogs only
    for listing in listings:
        runs_in_listing = {}
        for record in listing:
            run = _run_key(record)
            key = address_key(record)
            if key not in kept:
                key = key_by_run.get(run, key)
            runs_in_listing[run] = key
            if key not in kept or _supersedes(record, kept[key]):
                kept[key] = record
        key_by_run.update(runs_in_listing)
    return list(kept.values())

"""A catalog's records as ads: numbers as numbers, and each of a manager's categories as an ad of its own."""

import re
from collections import Counter
from typing import Any

from poolstream.core.ads import EXPRESSION, Ad
from poolstream.core.ads.catalog_records import Record, last_heard, start_time
from poolstream.core.ads.syntax import read_number

_MEASURE = re.compile(r"([~>]?)(-?\d{1,18}(?:\.\d+)?)")
_MAY_BE_NEGATIVE = ("port", "priority")
_IDENTITY = ("name", "address", "port", "project", "owner", "starttime", "lastheardfrom")
_ALLOCATIONS = ("first_allocation", "max_allocation", "max_seen")
_RESOURCES = ("cores", "memory", "disk", "gpus")


def _known(value: Any) -> Any:
    """Replace -1, which is CCTools' word for unknown, by None, and let no string pass for an expression."""
    if type(value) is dict:
        return {name: item if name in _MAY_BE_NEGATIVE else _known(item) for name, item in value.items()}
    if type(value) is str:
        return value.lstrip(EXPRESSION)
    return None if value == -1 else value


def _with(ad: Ad, added: Ad) -> Ad:
    """Add fields to an ad. They replace an application's own fields of those names, in any letter case."""
    ours = set(map(str.lower, added))
    return {name: value for name, value in ad.items() if name.lower() not in ours} | added


def as_ad(record: Record, now: int, silent_after: int) -> Ad:
    """Return a manager's or factory's record as definitions see it."""
    host = record.get("name") or record.get("address") or ""
    heard = last_heard(record)
    added = {
        "MyType": record.get("type"),
        "endpoint": f"{host}:{record.get('port', '')}",
        "silent": heard > 0 and now - heard > silent_after,
        "DaemonStartTime": start_time(record),
    }
    return _with(_known(record), _known(added))


def _read_measure(text: str) -> tuple[int | float | None, bool | None]:
    """Return an amount and whether it was exceeded.

    "400" was declared, "~1.7" measured, ">400" exceeded, and "na" is unknown.
    """
    measure = _MEASURE.fullmatch(text.strip())
    if measure is None:
        return None, None
    mark, number = measure.groups()
    return _known(read_number(number)), mark == ">"


def _category(entry: Ad, shared: Ad) -> Ad:
    added = dict(shared)
    for resource in _RESOURCES:
        maximum = entry.get(f"max_{resource}")
        if type(maximum) is str:
            amount, exceeded = _read_measure(maximum)
            added[f"max_{resource}"] = amount
            added[f"max_{resource}_exceeded"] = exceeded
        for allocation in _ALLOCATIONS:
            if type(entry.get(allocation)) is dict:
                added[f"{allocation}_{resource}"] = entry[allocation].get(resource)
    return _with(entry, added)


def category_ads(manager: Ad, category_type: str, drops: Counter[str]) -> list[Ad]:
    """Return an ad for each category of a manager, which is an ad from `as_ad`."""
    entries = manager.get("categories")
    if entries is None:
        return []
    if type(entries) is not list:
        entries = [entries]
    shared = {name: manager.get(name) for name in (*_IDENTITY, "endpoint", "silent", "DaemonStartTime")}
    shared["MyType"] = category_type
    shared["manager"] = {name: value for name, value in manager.items() if name != "categories"}
    found = []
    for entry in entries:
        if type(entry) is dict:
            found.append(_category(_known(entry), shared))
        else:
            drops["wrong_type"] += 1
    return found

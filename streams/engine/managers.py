"""A catalog's records as ads: numbers as numbers, and each of a manager's categories as an ad of its own."""

import re
from collections import Counter
from typing import Any

from poolstream.core.ads import EXPRESSION, Ad
from poolstream.core.ads.catalog_records import Record, heard, started
from poolstream.core.ads.syntax import read_number

_MEASURE = re.compile(r"([~>]?)(-?\d{1,18}(?:\.\d+)?)")
_MAY_BE_NEGATIVE = ("port", "priority")
_IDENTITY = ("name", "address", "port", "project", "owner", "starttime", "lastheardfrom")
_ALLOCATIONS = ("first_allocation", "max_allocation", "max_seen")
_RESOURCES = ("cores", "memory", "disk", "gpus")


def _known(value: Any) -> Any:
    """To CCTools, -1 is unknown."""
    if type(value) is dict:
        return {name: item if name in _MAY_BE_NEGATIVE else _known(item) for name, item in value.items()}
    if type(value) is str:
        return value.lstrip(EXPRESSION)
    return None if value == -1 else value


def _with(ad: Ad, added: Ad) -> Ad:
    """An application can put any field in its record, but can't stand in for ours."""
    ours = set(map(str.lower, added))
    return {name: value for name, value in ad.items() if name.lower() not in ours} | added


def as_ad(record: Record, now: int, silent_after: int) -> Ad:
    added = {
        "MyType": record.get("type"),
        "endpoint": f"{record.get('name') or record.get('address') or ''}:{record.get('port', '')}",
        "silent": bool(heard(record)) and now - heard(record) > silent_after,
        "DaemonStartTime": started(record),
    }
    return _with(_known(record), _known(added))


def _category(entry: Ad, shared: Ad) -> Ad:
    added = dict(shared)
    for resource in _RESOURCES:
        # "400" was declared, "~1.7" measured, ">400" exceeded, and "na" is unknown.
        if type(text := entry.get(f"max_{resource}")) is str:
            measure = _MEASURE.fullmatch(text.strip())
            added[f"max_{resource}"] = measure and _known(read_number(measure[2]))
            added[f"max_{resource}_exceeded"] = measure and measure[1] == ">"
        for allocation in _ALLOCATIONS:
            if type(entry.get(allocation)) is dict:
                added[f"{allocation}_{resource}"] = entry[allocation].get(resource)
    return _with(entry, added)


def category_ads(manager: Ad, category_type: str, drops: Counter[str]) -> list[Ad]:
    """`manager` is an ad from `as_ad`."""
    listed = manager.get("categories")
    entries = listed if type(listed) is list else [] if listed is None else [listed]
    if misshapen := sum(type(entry) is not dict for entry in entries):
        drops["wrong_type"] += misshapen
    shared = {name: manager.get(name) for name in (*_IDENTITY, "endpoint", "silent", "DaemonStartTime")}
    shared |= {"MyType": category_type, "manager": {k: v for k, v in manager.items() if k != "categories"}}
    return [_category(_known(entry), shared) for entry in entries if type(entry) is dict]

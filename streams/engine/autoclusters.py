"""Group a queue's jobs by autocluster, status and site. A schedd's own autocluster ads have neither of the last two."""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from poolstream.core.ads import Ad
from poolstream.core.ads.types import AUTOCLUSTER
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.expressions.table import AdTable

_SUMMED = {"diskusage", "memoryusage", "residentsetsize", "remoteusercpu", "remotesyscpu", "remotewallclocktime"}
_GROUPING = ("scheddname", "autoclusterid", "jobstatus")
_OWN_NAMES = ("MyType", "JobCount")  # the engine gives each group these
_OWN_KEYS = frozenset(name.lower() for name in _OWN_NAMES)
_PLAIN = (int, float, str, bool)


def _plain(column: list[Any]) -> list[Any]:
    """Replace lists, records and errors by None."""
    return [value if type(value) in _PLAIN else None for value in column]


def _sum_of_numbers(values: list[Any]) -> int | float | None:
    numbers = [value for value in values if type(value) in (int, float) and math.isfinite(value)]
    return sum(numbers) if numbers else None


def _group_as_ad(group: Ad) -> Ad:
    ad = {}
    for name, value in sorted(group.items()):
        if type(value) is int and abs(value) >= 2**63:  # a sum can outgrow HTCondor's integers
            ad[name] = float(value)
        elif value is not None:
            ad[name] = value
    return ad


class Autoclusters:
    """Builds the autocluster ads of one snapshot from its jobs, chunk by chunk."""

    def __init__(self, rules: Ruleset) -> None:
        self._site = rules.derived["site"]
        self._wanted = rules.autocluster_attributes  # None means all
        self._groups: dict[Hashable, Ad] = {}
        # What all the projected chunks have, or None if the jobs came whole.
        self.projection: frozenset[str] | None = None

    def add(self, table: AdTable, projection: frozenset[str] | None) -> None:
        """Add a chunk's jobs to their groups."""
        if projection is not None:
            common = projection & self.projection if self.projection else projection
            self.projection = common | _OWN_KEYS

        names = set(table.spellings) - _OWN_KEYS
        if self._wanted is not None:
            names &= {*self._wanted, *_GROUPING}
        columns = {name: _plain(table.attribute(name)) for name in sorted(names)}

        key_columns = [_plain(table.attribute(name)) for name in _GROUPING]
        key_columns.append(_plain(table.values(self._site)))
        members = defaultdict(list)
        for index, key in enumerate(zip(*key_columns)):
            members[key].append(index)

        for key, indices in members.items():
            group_columns = {}
            for name, column in columns.items():
                group_columns[name] = [column[index] for index in indices]
            self._merge(key, len(indices), group_columns)

    def _merge(self, key: Hashable, count: int, columns: dict[str, list[Any]]) -> None:
        """Usage is summed. Any other attribute is kept only while all the group's jobs agree on it."""
        is_new = key not in self._groups
        group = self._groups.setdefault(key, {"MyType": AUTOCLUSTER.name, "JobCount": 0})
        group["JobCount"] += count
        for name in columns.keys() | (group.keys() - _OWN_NAMES):
            values = columns.get(name, [None])
            if name in _SUMMED:
                group[name] = _sum_of_numbers([*values, group.get(name)])
            else:
                shared = values[0] if is_new else group.get(name)
                all_agree = values.count(shared) == len(values)
                group[name] = shared if all_agree else None

    def ads(self) -> list[Ad]:
        """Return an ad for each group."""
        return [_group_as_ad(group) for group in self._groups.values()]

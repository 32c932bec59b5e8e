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
_PLAIN = (int, float, str, bool)


def _plain(column: list[Any]) -> list[Any]:
    return [value if type(value) in _PLAIN else None for value in column]


class Autoclusters:
    def __init__(self, rules: Ruleset) -> None:
        self._site, self._wanted = rules.derived["site"], rules.autocluster_attributes
        self._groups: dict[Hashable, Ad] = {}
        self.projection: frozenset[str] | None = None

    def add(self, table: AdTable, projection: frozenset[str] | None) -> None:
        if projection is not None:
            self.projection = (projection & (self.projection or projection)) | {"jobcount", "mytype"}
        names = table.spellings.keys() & (
            table.spellings.keys() if self._wanted is None else {*self._wanted, *_GROUPING}
        )
        columns = {
            table.spellings[name][0]: _plain(table.attribute(name)) for name in sorted(names - {"jobcount", "mytype"})
        }
        members = defaultdict(list)
        keys = [_plain(table.attribute(name)) for name in _GROUPING]
        for index, key in enumerate(zip(*keys, _plain(table.values(self._site)))):
            members[key].append(index)
        for key, indices in members.items():
            self._merge(key, len(indices), {name: [column[i] for i in indices] for name, column in columns.items()})

    def _merge(self, key: Hashable, count: int, columns: dict[str, list[Any]]) -> None:
        """Usage is summed. Any other attribute is kept only while all the group's jobs agree on it."""
        is_new = key not in self._groups
        group = self._groups.setdefault(key, {"MyType": AUTOCLUSTER.name, "JobCount": 0})
        group["JobCount"] += count
        columns = {name.lower(): values for name, values in columns.items()}
        for name in columns.keys() | (group.keys() - {"MyType", "JobCount"}):
            values = columns.get(name, [None])
            if name in _SUMMED:
                numbers = [v for v in [*values, group.get(name, "")] if type(v) in (int, float) and math.isfinite(v)]
                group[name] = sum(numbers) if numbers else None
            else:
                shared = values[0] if is_new else group.get(name)
                group[name] = shared if values.count(shared) == len(values) else None

    def ads(self) -> list[Ad]:
        return [
            {
                name: float(v) if type(v) is int and abs(v) >= 2**63 else v
                for name, v in sorted(group.items())
                if v is not None
            }
            for group in self._groups.values()
        ]

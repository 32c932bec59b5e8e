"""How the slots that match a job are taken up."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from poolstream.core.ads import Ad
from poolstream.views.jobs.why.attributes import is_number, number_of
from poolstream.views.jobs.why.matching import Matcher, Matching

_RESOURCES = ("Cpus", "Memory", "Disk", "GPUs")
_DYNAMIC_PART = re.compile(r"_\d+(?=@)")  # slot1_7@host is carved out of slot1@host


@dataclass(frozen=True)
class Occupancy:
    """Numbers of slots."""

    free: int
    offline: int
    after_one_job: int  # that have room as soon as a certain one of their jobs ends
    after_draining: int  # that have room only when several have ended, with none started meanwhile
    holders: Counter[str]  # the cores that each user has on all but the free ones


class Occupants:
    """Knows which jobs run on each slot."""

    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._table = matcher.table

    @cached_property
    def _dynamic_slots(self) -> dict[str, list[int]]:
        """By the name of their partitionable slot."""
        names = self._table.column("Name")
        found: dict[str, list[int]] = {}
        for row in range(self._matcher.slot_count):
            if row not in self._matcher.considered:
                found.setdefault(_DYNAMIC_PART.sub("", str(names[row]), count=1), []).append(row)
        return found

    def _amount(self, row: int, resource: str) -> float:
        held = self._table.column(resource)[row]
        return float(held) if is_number(held) else 0

    def occupancy(self, matching: Matching, job: Ad) -> Occupancy:
        busy = self._matcher.busy(matching)
        offline = {row for row in matching.match - busy if self._table.column("Offline")[row] is True}
        requests = {resource: number_of(job, f"Request{resource}", self._table.now) or 0 for resource in _RESOURCES}
        claimed = list(busy)
        after_draining = 0
        for row in matching.match_if_drained:
            dynamic = self._dynamic_slots.get(str(self._table.column("Name")[row]), [])
            claimed += dynamic
            lacking = {resource: amount - self._amount(row, resource) for resource, amount in requests.items()}
            frees_enough = (all(self._amount(one, name) >= lack for name, lack in lacking.items()) for one in dynamic)
            # With no dynamic slots to go by, only a job of one core is taken to fit any gap.
            if not any(frees_enough) and (dynamic or requests["Cpus"] > 1):
                after_draining += 1

        holders: Counter[str] = Counter()
        users = self._table.column("RemoteUser")
        for row in sorted(claimed):
            if type(users[row]) is str:
                holders[users[row]] += int(self._amount(row, "Cpus"))
        after_one_job = len(busy) + len(matching.match_if_drained) - after_draining
        return Occupancy(len(matching.match - busy - offline), len(offline), after_one_job, after_draining, holders)

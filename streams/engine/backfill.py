"""Count a host's hardware once, although its backfill slots offer that of its primary slots a second time.

A primary slot does not show what backfill jobs use of it, so this takes all of a host's slots. Producers send the
backfill slots first. From then on the slots of a host where one is busy are held back, until the snapshot is complete.
"""

from dataclasses import dataclass

from poolstream.core.ads import Ad
from poolstream.core.raw import Header
from poolstream.metric_defs.derived.slots import BUSY_STATES, SHARED
from poolstream.metric_defs.expressions.table import AdTable

NEEDED_FOR_BACKFILL = ("Machine", "State", "Absent")


@dataclass
class HeldSlots:
    """The slots that were held back from one chunk."""

    header: Header
    projection: frozenset[str] | None
    slots: list[Ad]


@dataclass
class _Slot:
    ad: Ad
    is_backfill: bool
    is_busy: bool
    amounts: dict[str, int | float]  # by resource


def _share(slots: list[_Slot], resource: str, amount: int | float) -> int | float:
    """Mark an amount of the slots' resource as counted elsewhere. Return the part for which they had no room."""
    for slot in slots:
        shared = min(amount, slot.amounts[resource])
        if shared:
            slot.ad[SHARED[resource]] = shared
            amount -= shared
    return amount


def _settle(slots: list[_Slot]) -> None:
    """Take what a host's backfill jobs use from its idle primary slots. Where those run out, primary jobs count."""
    primary = [slot for slot in slots if not slot.is_backfill]
    if not primary:  # as when a constraint selects the backfill slots
        return
    idle_primary = [slot for slot in primary if not slot.is_busy]
    busy_backfill = [slot for slot in slots if slot.is_backfill and slot.is_busy]
    for resource in SHARED:
        used = sum(slot.amounts[resource] for slot in busy_backfill)
        overcommitted = _share(idle_primary, resource, used)
        _share(busy_backfill, resource, overcommitted)


def _amounts(table: AdTable, index: int) -> dict[str, int | float]:
    amounts = {}
    for resource in SHARED:
        value = table.attribute(resource)[index]
        amounts[resource] = value if type(value) in (int, float) and value > 0 else 0
    return amounts


class BackfillHosts:
    """The slots of one snapshot's hosts that run backfill jobs."""

    def __init__(self) -> None:
        self._slots: dict[str, list[_Slot]] = {}  # by host
        self._held: list[HeldSlots] = []

    def hold_back(self, header: Header, projection: frozenset[str] | None, table: AdTable) -> AdTable:
        """Keep those of a chunk's slots that are on such hosts, and return the others."""
        if not self._slots and True not in table.attribute("backfillslot"):
            return table
        hosts = table.strings("machine")
        is_backfill = [value is True for value in table.attribute("backfillslot")]
        is_busy = [state in BUSY_STATES for state in table.strings("state")]
        is_present = [value is not True for value in table.attribute("absent")]
        for index, host in enumerate(hosts):
            if host and is_backfill[index] and is_busy[index] and is_present[index]:
                self._slots.setdefault(host, [])

        is_held = [host in self._slots and present for host, present in zip(hosts, is_present)]
        held = HeldSlots(header, projection, slots=[])
        for index, host in enumerate(hosts):
            if is_held[index]:
                ad = dict(table.ads[index])
                held.slots.append(ad)
                self._slots[host].append(_Slot(ad, is_backfill[index], is_busy[index], _amounts(table, index)))
        if held.slots:
            self._held.append(held)
        return table.keeping([not value for value in is_held])

    def settled(self) -> list[HeldSlots]:
        """Return the slots that were held back. Each now says how much of it is counted in another."""
        for slots in self._slots.values():
            _settle(slots)
        return self._held

"""Ask for slots by the attributes that an answer needs. A whole slot's ad has ten times as many."""

import re
from collections.abc import Iterable
from typing import Any

from poolstream.core.ads import Ad, lookup
from poolstream.views.jobs.why.attributes import is_expression
from poolstream.views.jobs.why.clauses import names_in, without_strings
from poolstream.views.jobs.why.emptying import gpu_attributes, totals_of
from poolstream.views.jobs.why.evidence import Evidence

_ALWAYS = frozenset(
    """MyType Name Requirements WithinResourceLimits DynamicSlot PartitionableSlot Offline Draining RemoteUser
    AccountingGroup ConcurrencyLimits MachineResources AssignedGPUs OfflineGPUs Cpus Memory Disk GPUs TotalSlotCpus
    TotalSlotMemory TotalSlotDisk TotalSlotSwap TotalSlotGPUs""".split()
)
_MOST_NAMES_FROM_JOBS = 1000  # beyond which whole ads are cheaper
# These can read an attribute of the slot whose name is written nowhere.
_JOB_MAKES_UP_NAMES = re.compile(r"\beval\s*\(|\b(target|other)\b(?!\s*\.)", re.IGNORECASE)
_SLOT_MAKES_UP_NAMES = re.compile(r"\beval\s*\(|\b(my|self|parent|root|toplevel)\b(?!\s*\.)", re.IGNORECASE)


def _expressions(held: Iterable[Any]) -> set[str]:
    """Return the distinct expressions among some values, and inside their lists and records."""
    found = set()
    waiting = [held]
    while waiting:
        for value in waiting.pop():
            if is_expression(value):
                found.add(value)
            elif type(value) is list:
                waiting.append(value)
            elif type(value) is dict:
                waiting.append(value.values())
    return {without_strings(expression[1:]) for expression in found}


def _names_from_jobs(jobs: list[Ad]) -> set[str] | None:
    """Any of a job's expressions may be reached, by way of a slot's policy. None means all attributes."""
    names: set[str] = set()
    for expression in _expressions(jobs):
        if _JOB_MAKES_UP_NAMES.search(expression):
            return None
        names.update(names_in(expression))
    return names if len(names) <= _MOST_NAMES_FROM_JOBS else None


def _names_for_emptying(slots: list[Ad], with_gpus: bool) -> set[str]:
    names: set[str] = set()
    for slot in slots:
        if lookup(slot, "PartitionableSlot"):
            names.update(totals_of(slot).values())
            if with_gpus and lookup(slot, "AvailableGPUs") is not None:
                names.update(gpu_attributes(slot))
    return names


def slots_for(jobs: list[Ad], evidence: Evidence) -> list[Ad] | None:
    """Return the slots with all that matching these jobs can read, or None if the evidence has no such ads."""
    from_jobs = _names_from_jobs(jobs)
    if from_jobs is None:
        return evidence.slots(None)
    names = _ALWAYS | from_jobs
    slots = evidence.slots(names)
    if not slots:
        return slots
    if any(map(_SLOT_MAKES_UP_NAMES.search, _expressions(slots))):
        return evidence.slots(None)
    wants_gpus = any(lookup(job, "RequestGPUs") or "availablegpus" in map(str.lower, from_jobs) for job in jobs)
    further = _names_for_emptying(slots, wants_gpus)
    if set(map(str.lower, further)) <= set(map(str.lower, names)):
        return slots
    return evidence.slots(names | further)

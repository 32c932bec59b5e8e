"""Ask for slots by the attributes that an answer needs. A whole slot's ad has ten times as many."""

import re

from poolstream.core.ads import Ad, lookup
from poolstream.core.ads.references import expression_sources
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.views.jobs.why.clauses import names_in, without_strings
from poolstream.views.jobs.why.emptying import gpu_attributes, totals_of
from poolstream.views.jobs.why.evidence import Evidence

_ALWAYS = frozenset(
    """MyType Name Requirements WithinResourceLimits DynamicSlot PartitionableSlot Offline Draining RemoteUser
    AccountingGroup ConcurrencyLimits MachineResources AssignedGPUs OfflineGPUs Cpus Memory Disk GPUs TotalSlotCpus
    TotalSlotMemory TotalSlotDisk TotalSlotSwap TotalSlotGPUs""".split()
)
_MOST_NAMES_FROM_JOBS = 1000  # beyond which whole ads are cheaper
# Such an expression can read an attribute of the slot whose name is written nowhere.
_JOB_MAKES_UP_NAMES = re.compile(r"\beval\s*\(|\b(target|other)\b(?!\s*\.)", re.IGNORECASE)


def _names_from_jobs(jobs: list[Ad]) -> set[str] | None:
    """Any of a job's expressions may be reached, by way of a slot's policy. None means all attributes."""
    names: set[str] = set()
    for expression in expression_sources(jobs):
        if _JOB_MAKES_UP_NAMES.search(without_strings(expression)):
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
    if any(attributes_read_by(expression) is None for expression in expression_sources(slots)):
        return evidence.slots(None)
    wants_gpus = "availablegpus" in map(str.lower, from_jobs) or any(lookup(job, "RequestGPUs") for job in jobs)
    further = _names_for_emptying(slots, wants_gpus)
    if set(map(str.lower, further)) <= set(map(str.lower, names)):
        return slots
    return evidence.slots(names | further)

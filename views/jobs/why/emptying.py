"""A partitionable slot as it would be with none of its jobs."""

import re

from poolstream.core.ads import EXPRESSION, Ad, from_pairs, lookup
from poolstream.views.jobs.why.attributes import number_of, text_of

_DEFAULT_RESOURCES = "Cpus Memory Disk"
_RESOURCE = re.compile(r"\w+", re.ASCII)


def totals_of(slot: Ad) -> dict[str, str]:
    """Return, for each of a slot's resources, the attribute that has its whole amount."""
    resources = _RESOURCE.findall(text_of(slot, "MachineResources") or _DEFAULT_RESOURCES)
    return {resource: f"TotalSlot{resource}" for resource in resources}


def gpu_attributes(slot: Ad) -> list[str]:
    """Return the attributes that describe each of a slot's GPUs that is not offline, in use or not."""
    assigned = text_of(slot, "AssignedGPUs").replace(",", " ").split()
    if not assigned:
        return []
    offline = text_of(slot, "OfflineGPUs").replace(",", " ").split()
    return ["GPUs_" + re.sub(r"\W+", "_", gpu, flags=re.ASCII) for gpu in assigned if gpu not in offline]


def emptied(slot: Ad) -> Ad:
    changes: Ad = {resource: EXPRESSION + total for resource, total in totals_of(slot).items()}
    available = lookup(slot, "AvailableGPUs")
    if type(available) is list and len(available) < (number_of(slot, "TotalSlotGPUs") or 0):
        changes["AvailableGPUs"] = [EXPRESSION + name for name in gpu_attributes(slot)] or available
    return from_pairs([*slot.items(), *changes.items()])

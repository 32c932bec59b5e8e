"""What is worked out for a slot: its state, and its part of the hardware."""

from poolstream.metric_defs.derived.ranges import DEVICES, MEBIBYTES, Range

# Where a host's backfill slots and its primary slots both have some of its hardware, the engine gives one of them
# the amount, under these names.
SHARED = {"cpus": "SharedCpus", "memory": "SharedMemory", "gpus": "SharedGPUs"}
BUSY_STATES = ("Claimed", "Preempting")

_IS_BUSY = "(" + " || ".join(f'State =?= "{state}"' for state in BUSY_STATES) + ")"
_IS_STANDBY = f"(BackfillSlot =?= true && !{_IS_BUSY})"

# The first that applies. An absent or offline ad still has the State that its slot was last in.
_STATE = f"""
      Absent =?= true ? "absent"
    : {_IS_STANDBY} ? "standby"
    : Offline =?= true ? "offline"
    : {_IS_BUSY} ? "claimed"
    : State =?= "Drained" || Draining =?= true ? "draining"
    : (GLIDEIN_ToRetire <= time()) =?= true ? "retiring"
    : State =!= "Unclaimed" ? toLower(State)
    : Healthy =?= false ? "unhealthy"
    : (Memory < MinMemoryMiB || Disk < MinDiskKiB || Cpus <= 0) =?= true ? "stranded"
    : "free" """


def _own_part(amount: str, shared: str, possible: Range) -> str:
    unshared = f"{shared} =?= undefined ? {amount} : {amount} - {shared}"
    return f"derived.has_hardware && {possible.has(amount)} ? ({unshared}) : undefined"


SOURCES = {
    "state": _STATE,
    "has_hardware": f"Absent =!= true && !{_IS_STANDBY}",
    "slot_cores": _own_part("Cpus", SHARED["cpus"], DEVICES),
    "slot_memory_mib": _own_part("Memory", SHARED["memory"], MEBIBYTES),
    "slot_gpus": _own_part("(GPUs ?: 0)", SHARED["gpus"], DEVICES),
}

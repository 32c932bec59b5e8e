"""What is worked out for a job. Each value is undefined where it can't be known, or where the ad's is impossible.

RemoteUserCpu covers the last attempt and RemoteWallClockTime all of them, so the two never meet in one formula unless
there was just one.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from poolstream.metric_defs.derived.codes import hold_reason_name, status_name
from poolstream.metric_defs.derived.ranges import DEVICES, MEBIBYTES, SECONDS, Range

SITE = """MATCH_GLIDEIN_CMSSite ?: MATCH_GLIDEIN_Site ?: MATCH_EXP_JOB_GLIDEIN_Site ?: MachineAttrGLIDEIN_CMSSite0
    ?: MachineAttrGLIDEIN_Site0"""

_IN_GRID_UNIVERSE = "JobUniverse =?= 9"
_IN_PARALLEL_UNIVERSE = "JobUniverse =?= 11"
_IN_SCHEDULER_OR_LOCAL_UNIVERSE = "JobUniverse =?= 7 || JobUniverse =?= 12"

# The job router runs a copy, and writes that copy's status and usage, but for CommittedTime, back into the source.
# RoutedToJobId stays when the router gives a job back to its schedd, which it also does with one that is removed.
_IS_GIVEN_BACK = '(Managed =?= "Schedd" && JobStatus =!= 3) || (CommittedTime > 0) =?= true'
_IS_ROUTED = f"RoutedToJobId =!= undefined && !({_IS_GIVEN_BACK})"


def _is_mirror(own_schedds: Sequence[str]) -> str:
    """Return the condition that another ad, the job's copy, stands for the same work."""
    if not own_schedds:
        return _IS_ROUTED
    pattern = json.dumps(r"(?i)^condor\s+(" + "|".join(map(re.escape, own_schedds)) + r")(\s|$)")
    return f"{_IS_ROUTED} || {_IN_GRID_UNIVERSE} && regexp({pattern}, GridResource) =?= true"


_HOLDS_NOTHING = f"(derived.is_mirror || {_IN_SCHEDULER_OR_LOCAL_UNIVERSE})"
_RUNS_ON = f"""derived.is_mirror ? "copy"
    : {_IN_SCHEDULER_OR_LOCAL_UNIVERSE} ? "schedd"
    : {_IN_GRID_UNIVERSE} ? "grid"
    : "slot" """

# A completed job that was left in the queue and then removed keeps its result.
_OUTCOME = """derived.is_mirror ? undefined
    : JobStatus =?= 3 && LastJobStatus =!= 4 ? "removed"
    : JobStatus =!= 3 && JobStatus =!= 4 ? undefined
    : ExitBySignal =?= true || (ExitCode != (JobSuccessExitCode ?: 0)) =?= true ? "failed"
    : "succeeded" """

_SOME_DEVICES = replace(DEVICES, has_zero=False)
# A parallel job's first proc stands for all its procs in the history. Only AllRemoteHosts shows the others' nodes.
_NODES = f"""({_IN_PARALLEL_UNIVERSE} || WantParallelScheduling =?= true
    ? (isString(AllRemoteHosts) && AllRemoteHosts != "" && (ProcId ?: 0) =?= 0 ? stringListSize(AllRemoteHosts)
        : ({_SOME_DEVICES.first_of("MaxHosts")} ?: 1))
    : 1)"""

# What one node was given: as the shadow recorded it, else as the schedd did, else as an HTCondor-CE or a workflow
# tool did with a $$() expression, else as requested. MATCH_EXP_JOB_GLIDEIN_Memory is the whole host's.
_NODE_CORES = _SOME_DEVICES.first_of(
    "CpusProvisioned", "MachineAttrCpus0", "int(MATCH_EXP_JOB_GLIDEIN_Cpus)", "RequestCpus"
)
_NODE_GPUS = DEVICES.first_of("GPUsProvisioned", "MachineAttrGPUs0", "int(MATCH_EXP_JOB_GLIDEIN_GPUs)", "RequestGPUs")
_SOME_MEMORY = replace(MEBIBYTES, has_zero=False)
_MEMORY_GIVEN = _SOME_MEMORY.first_of(
    "MemoryProvisioned",
    "MachineAttrMemory0",
    "WantWholeNode =?= true ? int(MATCH_EXP_JOB_GLIDEIN_Memory) : undefined",
)
# By default RequestMemory is an expression that follows MemoryUsage, and so would always look just right.
_REQUEST_IS_EXPRESSION = "unparse(RequestMemory) =!= string(RequestMemory)"
_REQUEST_FOLLOWS_USAGE = f"""({_REQUEST_IS_EXPRESSION} && (RequestMemory =?= MemoryUsage
    || regexp("(?i)MemoryUsage|ResidentSetSize|ImageSize", unparse(RequestMemory)) =?= true))"""
_MEMORY_ASKED = f"({_REQUEST_FOLLOWS_USAGE} ? undefined : {_SOME_MEMORY.first_of('RequestMemory')})"
# After the job, an expression may no longer give what it gave when the job was matched. The first test is the cheap
# one, and settles the jobs that were given just what they asked for.
_MEMORY_WANTED = f"""(RequestMemory =?= MemoryProvisioned || WantWholeNode =?= true || {_REQUEST_IS_EXPRESSION}
    ? ({_MEMORY_GIVEN} ?: {_MEMORY_ASKED})
    : ({_SOME_MEMORY.first_of("RequestMemory")} ?: {_MEMORY_GIVEN}))"""
# The schedd rounds ResidentSetSize up, and MemoryUsage with it. A job that ends before it is measured has 0.
_MEMORY_MEASURED = "((ResidentSetSize_RAW / 1024.0) ?: MemoryUsage)"
# A 32-bit count of KiB overflows at 2 TiB, so only a job that was given such memory is believed to have used it.
_MEMORY_USED = Range("((MemoryProvisioned > 1000000) =?= true ? 2 * MemoryProvisioned : 2000000)")
_NODE_MEMORY_USED = replace(_MEMORY_USED, has_zero=False).first_of(_MEMORY_MEASURED)

_WALL = SECONDS.first_of("RemoteWallClockTime")
# Only a shadow keeps committed time, so a job that has no slot has none.
_COMMITTED = f"""({_HOLDS_NOTHING} || {_IN_GRID_UNIVERSE} || !{SECONDS.has("CommittedTime")} ? undefined
    : {SECONDS.rejects("RemoteWallClockTime")} ? undefined
    : (CommittedTime > RemoteWallClockTime) =?= true ? RemoteWallClockTime : CommittedTime)"""

_ONE_ATTEMPT = "((NumShadowStarts ?: NumJobStarts) <= 1) =?= true"
_LAST_CPU = "(RemoteUserCpu + (RemoteSysCpu ?: 0))"
_ALL_CPU = f"((CumulativeRemoteUserCpu + (CumulativeRemoteSysCpu ?: 0)) ?: ({_ONE_ATTEMPT} ? {_LAST_CPU} : undefined))"
_LAST_WALL = f"""(LastRemoteWallClockTime ?: ({_ONE_ATTEMPT} ? RemoteWallClockTime
    : CompletionDate > 0 ? CompletionDate - JobCurrentStartDate : undefined))"""
_SOME_TIME = replace(SECONDS, has_zero=False)
_CORES = f"({_NODE_CORES} * {_NODES})"
_GPUS = f"({_NODE_GPUS} * {_NODES})"
# Most grid services report no CPU time, and leave the 0 that a job is submitted with.
_LACKS_CPU_TIME = f"({_HOLDS_NOTHING} || {_IN_GRID_UNIVERSE} && ({_LAST_CPU} == 0) =?= true)"


def _is_possible_cpu_time(cpu: str, wall: str) -> str:
    """A job can use more cores than it was given, but only so many."""
    return f"({cpu} >= 0 && {cpu} <= MaxCpuEfficiency * {_CORES} * {wall})"


def _cpu_efficiency(cpu: str, wall: str) -> str:
    is_known = f"!{_LACKS_CPU_TIME} && {_SOME_TIME.has(wall)} && {_is_possible_cpu_time(cpu, wall)} =?= true"
    return f"{is_known} ? 1.0 * {cpu} / ({_CORES} * {wall}) : undefined"


def _has_impossible_cpu_time(cpu: str, wall: str) -> str:
    return f"({_SOME_TIME.has(wall)} && ({_is_possible_cpu_time(cpu, wall)} ?: true) =!= true)"


def _allocated(amount: str) -> str:
    return f"{_HOLDS_NOTHING} ? 0 : {amount}"


def _hours(amount: str) -> str:
    return f"{_HOLDS_NOTHING} ? 0.0 : {amount} * {_WALL} / 3600.0"


# The first of the job's values that can't be true, or that would give a ratio which is true by construction.
_IMPOSSIBLE = f"""{_HOLDS_NOTHING} ? undefined
    : {SECONDS.rejects("RemoteWallClockTime")} || {SECONDS.rejects("LastRemoteWallClockTime")} ? "wall_time"
    : RequestCpus =!= undefined && {_NODE_CORES} =?= undefined ? "cores"
    : RequestGPUs =!= undefined && {_NODE_GPUS} =?= undefined ? "gpus"
    : {SECONDS.rejects("CommittedTime")} ? "committed_time"
    : {_has_impossible_cpu_time(_LAST_CPU, _LAST_WALL)} ? "cpu_time"
    : {_has_impossible_cpu_time(_ALL_CPU, "RemoteWallClockTime")} ? "cpu_time"
    : {_MEMORY_USED.rejects(_MEMORY_MEASURED)} ? "memory_used"
    : (JobStartDate > 0) =?= true && {SECONDS.rejects("JobStartDate - QDate")} ? "queue_time"
    : {_MEMORY_GIVEN} =?= undefined && RequestMemory =!= undefined && {_MEMORY_MEASURED} =!= undefined
        && {_MEMORY_ASKED} =?= undefined ? "memory_request"
    : undefined"""


def sources(own_schedds: Sequence[str]) -> dict[str, str]:
    """`own_schedds` are those whose jobs are counted too."""
    last_hold_code = "(HoldReasonCode ?: (JobStatus == 3 || JobStatus == 4 ? LastHoldReasonCode : undefined))"
    return {
        "status": status_name("JobStatus"),
        "hold_reason": hold_reason_name(last_hold_code),
        "site": "JobSite",
        "is_mirror": _is_mirror(own_schedds),
        "runs_on": _RUNS_ON,
        "outcome": _OUTCOME,
        "cores": _allocated(_CORES),
        "gpus": _allocated(_GPUS),
        "memory_mib": _allocated(f"({_MEMORY_GIVEN} ?: {_MEMORY_ASKED}) * {_NODES}"),
        "memory_used_mib": f"{_HOLDS_NOTHING} ? undefined : {_NODE_MEMORY_USED} * {_NODES}",
        "core_hours": _hours(_CORES),
        "committed_core_hours": f"{_CORES} * {_COMMITTED} / 3600.0",
        "evicted_core_hours": f"{_CORES} * ({_WALL} - {_COMMITTED}) / 3600.0",
        "gpu_hours": _hours(_GPUS),
        "cpu_efficiency": _cpu_efficiency(_LAST_CPU, _LAST_WALL),
        "cpu_efficiency_all_attempts": _cpu_efficiency(_ALL_CPU, "RemoteWallClockTime"),
        "memory_efficiency": f"{_HOLDS_NOTHING} ? undefined : 1.0 * {_NODE_MEMORY_USED} / {_MEMORY_WANTED}",
        "queue_seconds": f"derived.is_mirror ? undefined : {SECONDS.first_of('JobStartDate - QDate')}",
        "impossible": _IMPOSSIBLE,
    }

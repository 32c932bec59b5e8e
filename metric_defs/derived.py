"""What is worked out for a job. Documents hold these, and a definition reads one as `derived.NAME`.

Each is undefined where it can't be known. RemoteUserCpu covers the last attempt and RemoteWallClockTime all of them,
so the two never meet in one formula unless there was just one.
"""

JOB_SITE = """MATCH_GLIDEIN_CMSSite ?: MATCH_GLIDEIN_Site ?: MATCH_EXP_JOB_GLIDEIN_Site ?: MachineAttrGLIDEIN_CMSSite0
    ?: MachineAttrGLIDEIN_Site0"""

_STATUSES = "idle running removed completed held transferring_output suspended"
# By HoldReasonCode, from 0. A dash is a code that is not in use.
_HOLD_REASONS = """Unspecified UserRequest - JobPolicy CorruptedCredential JobPolicyUndefined FailedToCreateProcess
    UnableToOpenOutput UnableToOpenInput UnableToOpenOutputStream UnableToOpenInputStream InvalidTransferAck
    TransferOutputError TransferInputError IwdError SubmittedOnHold SpoolingInput JobShadowMismatch
    InvalidTransferGoAhead HookPrepareJobFailure MissedDeferredExecutionTime StartdHeldJob UnableToInitUserLog
    FailedToAccessUserAccount NoCompatibleShadow InvalidCronSettings SystemPolicy SystemPolicyUndefined - - - -
    MaxTransferInputSizeExceeded MaxTransferOutputSizeExceeded JobOutOfResources InvalidDockerImage FailedToCheckpoint
    EC2UserError EC2InternalError EC2AdminError EC2ConnectionProblem EC2ServerError EC2InstancePotentiallyLostError
    PreScriptFailed PostScriptFailed SingularityTestFailed JobDurationExceeded JobExecuteExceeded
    HookShadowPrepareJobFailure"""


def _name_of(code: str, names: str, first: int) -> str:
    """Return an expression for the name of a numeric code. `names` begins with that of the code `first`."""
    listed = [f"code_{number}" if name == "-" else name for number, name in enumerate(names.split(), first)]
    lookup = "{" + ", ".join(f'"{name}"' for name in listed) + f"}}[{code} - {first}]"
    return f'{code} >= {first} && {code} < {first + len(listed)} ? {lookup} : strcat("code_", {code})'


def _ratio(part: str, whole: str) -> str:
    return f"({whole}) > 0 ? real({part}) / ({whole}) : undefined"


_ONE_ATTEMPT = "(NumShadowStarts ?: NumJobStarts) <= 1"
_LAST_CPU = "RemoteUserCpu + (RemoteSysCpu ?: 0)"
_ALL_CPU = f"(CumulativeRemoteUserCpu + (CumulativeRemoteSysCpu ?: 0)) ?: ({_ONE_ATTEMPT} ? {_LAST_CPU} : undefined)"
_LAST_WALL = f"""LastRemoteWallClockTime ?: (({_ONE_ATTEMPT}) =?= true ? RemoteWallClockTime
    : CompletionDate > 0 ? CompletionDate - JobCurrentStartDate : undefined)"""
# The schedd keeps no committed time for the jobs that it runs itself, in the scheduler and local universes.
_COMMITTED = """JobUniverse =?= 7 || JobUniverse =?= 12 ? undefined
    : (CommittedTime > RemoteWallClockTime) =?= true ? RemoteWallClockTime : CommittedTime"""
# By default RequestMemory follows MemoryUsage, and so would always look just right.
_MEMORY = "RequestMemory =?= MemoryUsage ? MemoryProvisioned ?: RequestMemory : RequestMemory"

# Each may use those before it.
DERIVED = {
    "status": _name_of("JobStatus", _STATUSES, 1),
    "hold_reason": _name_of(
        "(HoldReasonCode ?: (JobStatus == 3 || JobStatus == 4 ? LastHoldReasonCode : undefined))", _HOLD_REASONS, 0
    ),
    "group": "AcctGroup ?: AccountingGroup",
    "site": "JobSite",
    "cores": "(CpusProvisioned > 0) =?= true ? CpusProvisioned : RequestCpus",
    "core_hours": "derived.cores * RemoteWallClockTime / 3600.0",
    "committed_core_hours": f"derived.cores * ({_COMMITTED}) / 3600.0",
    "evicted_core_hours": f"derived.cores * (RemoteWallClockTime - ({_COMMITTED})) / 3600.0",
    "gpu_hours": "(GPUsProvisioned ?: RequestGPUs) * RemoteWallClockTime / 3600.0",
    "cpu_efficiency": _ratio(_LAST_CPU, f"derived.cores * ({_LAST_WALL})"),
    "cpu_efficiency_all_attempts": _ratio(_ALL_CPU, "derived.cores * RemoteWallClockTime"),
    "memory_efficiency": _ratio("MemoryUsage", _MEMORY),
    "queue_seconds": "JobStartDate >= QDate ? JobStartDate - QDate : undefined",
}
# The others need the job to be over.
WHILE_QUEUED = ("status", "hold_reason", "group", "site", "queue_seconds")
FOR_AUTOCLUSTERS = ("status", "group", "site")

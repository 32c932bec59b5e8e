"""What is worked out for an attempt and for a transfer. In these expressions, `derived.NAME` is a job's."""

from poolstream.metric_defs.derived.codes import hold_reason_name, vacate_reason_name
from poolstream.metric_defs.derived.ranges import MEBIBYTES, SECONDS, Range

_HOST = r'isString(RemoteHost) ? regexps("([^@]*)$", RemoteHost, "\\1") : undefined'

_WALL = SECONDS.first_of("EpochWriteDate - JobCurrentStartDate")
# A checkpoint of an earlier attempt lingers in the ad.
_UNSAVED = f"""((JobLastCheckpointTime > JobCurrentStartDate) =?= true
    ? (JobLastCheckpointTime < EpochWriteDate ? EpochWriteDate - JobLastCheckpointTime : 0)
    : {_WALL})"""

_CAUSE = f"""AttemptOutcome == "completed" ? undefined
    : AttemptRebuilt =?= true ? "NoRecord"
    : AttemptOutcome == "removed" ? "Removed"
    : AttemptOutcome == "stopped" ? "HeldOrRemoved"
    : isInteger(HoldReasonCode) ? ({hold_reason_name("HoldReasonCode")})
    : !isInteger(VacateReasonCode) ? "Unknown"
    : AttemptOutcome == "held" ? ({hold_reason_name("VacateReasonCode")})
    : ({vacate_reason_name("VacateReasonCode")})"""
_REASON = """AttemptOutcome == "completed" ? undefined
    : isString(RemoveReason) ? RemoveReason
    : HoldReasonCode =!= undefined ? HoldReason
    : VacateReason =!= "" ? VacateReason
    : undefined"""

# ResidentSetSize_RAW is the peak of the earlier attempts. Unless this one set a new peak, ResidentSetSize is that
# again, which the schedd has rounded up to a quarter of a power of ten.
_IS_NEW_PEAK = (
    "((ResidentSetSize_RAW ?: 0) == 0 || ResidentSetSize > ResidentSetSize_RAW && ResidentSetSize % 250 != 0)"
)
_MEMORY_USED = Range(MEBIBYTES.limit, has_zero=False).first_of("ResidentSetSize / 1024.0")
_CPU = "(RemoteUserCpu + (RemoteSysCpu ?: 0))"
# The times are whole seconds, so a short attempt may have lasted one more.
_IS_POSSIBLE_CPU_TIME = f"{_CPU} >= 0 && {_CPU} <= MaxCpuEfficiency * derived.cores * ({_WALL} + 1)"

OF_AN_ATTEMPT = {
    "start": "JobCurrentStartDate",
    "end": "EpochWriteDate",
    "outcome": "AttemptOutcome",
    "cause": _CAUSE,
    "reason": _REASON,
    "rebuilt": "AttemptRebuilt =?= true",
    "host": _HOST,
    "site": "derived.site",
    "group": "derived.group",
    "cores": "derived.cores",
    "gpus": "derived.gpus",
    "core_hours": f"derived.cores * {_WALL} / 3600.0",
    "lost_core_hours": f'AttemptOutcome == "completed" ? 0.0 : derived.cores * {_UNSAVED} / 3600.0',
    "cpu_seconds": f"({_IS_POSSIBLE_CPU_TIME}) =?= true ? {_CPU} : undefined",
    "memory_used_mib": f"{_IS_NEW_PEAK} =?= true ? {_MEMORY_USED} : undefined",
}

_TIMES = Range(10**10, has_zero=False)
_BYTES = Range(10**15)
_START = _TIMES.first_of("TransferStartTime")
_END = _TIMES.first_of("TransferEndTime")

OF_A_TRANSFER = {
    "start": _START,
    "end": _END,
    "seconds": SECONDS.first_of(f"{_END} - {_START}"),
    "direction": "TransferClass",
    "protocol": "isString(TransferProtocol) ? toLower(TransferProtocol) : undefined",
    "endpoint": "TransferEndpoint",
    "bytes": _BYTES.first_of("TransferFileBytes", "TransferTotalBytes"),
    "failed": "isBoolean(TransferSuccess) ? !TransferSuccess : undefined",
    "error": "TransferError",
    "host": _HOST,
    "site": "derived.site",
    "group": "derived.group",
}

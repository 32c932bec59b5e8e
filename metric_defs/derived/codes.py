"""The names of a job's numeric codes."""

_STATUSES = "idle running removed completed held transferring_output suspended"
STATUS_NAMES = dict(enumerate(_STATUSES.split(), 1))
# By HoldReasonCode, from 0. A dash is a code that is not in use.
_HOLD_REASONS = """Unspecified UserRequest - JobPolicy CorruptedCredential JobPolicyUndefined FailedToCreateProcess
    UnableToOpenOutput UnableToOpenInput UnableToOpenOutputStream UnableToOpenInputStream InvalidTransferAck
    TransferOutputError TransferInputError IwdError SubmittedOnHold SpoolingInput JobShadowMismatch
    InvalidTransferGoAhead HookPrepareJobFailure MissedDeferredExecutionTime StartdHeldJob UnableToInitUserLog
    FailedToAccessUserAccount NoCompatibleShadow InvalidCronSettings SystemPolicy SystemPolicyUndefined - - - -
    MaxTransferInputSizeExceeded MaxTransferOutputSizeExceeded JobOutOfResources InvalidDockerImage FailedToCheckpoint
    EC2UserError EC2InternalError EC2AdminError EC2ConnectionProblem EC2ServerError EC2InstancePotentiallyLostError
    PreScriptFailed PostScriptFailed SingularityTestFailed JobDurationExceeded JobExecuteExceeded
    HookShadowPrepareJobFailure CannotSwitchPrimaryGroup"""

# By VacateReasonCode, from 1000. The lower ones are hold codes.
_VACATE_REASONS = """JobPolicyVacate SystemPolicyVacate ShadowException JobNotStarted UserVacateJob JobShouldRequeue
    FailedToActivateClaim StarterError ReconnectFailed ClaimDeactivated StartdVacateCommand StartdPreemptExpression
    StartdException StartdShutdown StartdDraining StartdCoalesce StartdHibernate StartdReleaseCommand
    StartdPreemptingClaimRank StartdPreemptingClaimUserPrio VMError ContainerError ScheddVacate JobRemoved
    ScratchDirError SuccessfulCheckpoint"""


def _name_of(code: str, names: str, first: int) -> str:
    """Return an expression for the name of a numeric code. `names` begins with that of the code `first`."""
    listed = [f"code_{number}" if name == "-" else name for number, name in enumerate(names.split(), first)]
    lookup = "{" + ", ".join(f'"{name}"' for name in listed) + f"}}[{code} - {first}]"
    return f'{code} >= {first} && {code} < {first + len(listed)} ? {lookup} : strcat("code_", {code})'


def status_name(code: str) -> str:
    return _name_of(code, _STATUSES, 1)


def hold_reason_name(code: str) -> str:
    return _name_of(code, _HOLD_REASONS, 0)


def vacate_reason_name(code: str) -> str:
    return _name_of(code, _VACATE_REASONS, 1000)

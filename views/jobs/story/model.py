"""A job's story. As JSON it is what `job --format json` prints. Times are epoch seconds, and None is unknown."""

from msgspec import Struct

Number = int | float


class Attempt(Struct):
    start: int | None
    end: int | None
    cores: Number | None
    outcome: str
    host: str | None = None
    site: str | None = None
    cause: str | None = None
    reason: str | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    cpu_seconds: Number | None = None
    memory_used_mib: Number | None = None
    is_recorded: bool = True  # else it is told from a later record, or from the job's own ad


class Wait(Struct):
    start: int
    end: int | None  # None while it lasts
    seconds: int
    state: str  # idle, held, or "held, then idle"


class Hold(Struct):
    time: int | None
    code: int | None
    reason: str | None


class Transfer(Struct):
    time: int
    direction: str | None
    url: str | None
    endpoint: str | None
    bytes: Number | None
    seconds: Number | None
    failed: bool | None
    error: str | None


class Resource(Struct):
    name: str
    unit: str
    requested: Number | None
    allocated: Number | None
    used: Number | None


class WorkflowNode(Struct):
    node: str
    dagman_job: int | None
    # These are known if the run's folder is followed.
    root: str | None
    label: str | None
    try_number: int | None


class Story(Struct):
    verdict: str
    global_id: str
    id: str
    pool: str
    schedd: str
    owner: str | None
    group: str | None
    batch: str | None
    command: str | None
    status: str  # as of `as_of`; "gone" if it has left its queue, and no history has told how
    outcome: str | None
    as_of: int | None
    submitted: int | None
    finished: int | None
    attempts: list[Attempt]  # those that have ended, oldest first
    running: Attempt | None
    waits: list[Wait]
    hold_count: int
    holds: list[Hold]
    transfers: list[Transfer]
    resources: list[Resource]
    core_hours: Number | None
    lost_core_hours: Number | None
    workflow: WorkflowNode | None
    cluster: dict[str, int]  # if a whole cluster was named: its jobs by status
    unknowns: list[str]

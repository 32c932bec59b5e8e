"""A site at one moment, as `top` and `report` show it. As JSON it is what `top --format json` prints, version 1."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

VERSION = 1
STATUSES = ("running", "idle", "held")
Number = int | float
WorkflowState = Literal["running", "done", "failed", "not running"]


class Figure(Struct, frozen=True):
    """A value of None is unknown. A partial one leaves something out, and a stale one is the last that was known."""

    value: Number | None = None
    partial: bool = False
    stale: bool = False


UNKNOWN = Figure()
Figures = dict[str, Figure]


def total(figures: Sequence[Figure]) -> Figure:
    """Add up the current figures. Stale ones count only if there are no others, so a sum is never of both."""
    known = [figure for figure in figures if figure.value is not None]
    current = [figure for figure in known if not figure.stale]
    used = current or known
    if not used:
        return UNKNOWN if figures else Figure(0)
    partial = len(used) < len(figures) or any(figure.partial for figure in used)
    return Figure(sum(figure.value or 0 for figure in used), partial, used[0].stale)


class Coverage(Struct, frozen=True):
    answered: int
    asked: int


class SourceStatus(Struct):
    pool: str
    source: str
    state: Literal["current", "partial", "stale", "failed", "unknown"]
    time: int | None = None  # of its last complete snapshot
    coverage: Coverage | None = None
    problem: str | None = None


class PoolTotals(Struct):
    """Of a pool, whose coverage counts its schedds, or of the site, whose coverage counts its pools."""

    name: str
    time: int | None
    coverage: Coverage | None
    cores: Figure
    cores_by_state: Figures
    gpus: Figure
    gpus_claimed: Figure
    jobs: Figures


class GroupJobs(Struct):
    name: str
    jobs: Figures


class Share(Struct):
    """A group's fair share at one negotiator, in slot weight."""

    group: str
    pool: str
    negotiator: str
    usage: Figure
    quota: Figure
    demand: Figure


class Daemon(Struct):
    name: str
    kind: str
    pools: list[str]
    stale: bool
    troubles: list[str]
    duty_cycle: Figure = UNKNOWN
    silence: Figure = UNKNOWN
    cycle: Figure | None = None  # a negotiator's last, in seconds
    jobs: Figures | None = None  # a schedd's

    @property
    def is_lost(self) -> bool:
        """Whether it has stopped reporting to its collector."""
        return "silent" in self.troubles or "gone" in self.troubles


class Manager(Struct):
    project: str
    owner: str
    endpoint: str
    pool: str
    stale: bool
    troubles: list[str]
    tasks: Figures
    workers: Figure
    cores: Figure
    cores_in_use: Figure
    system: str | None = None  # Work Queue or TaskVine
    misfits: list[str] = []  # what each category that fits no worker asks for


class WorkflowStatus(Struct):
    label: str
    user: str
    id: str
    pool: str
    stale: bool
    state: WorkflowState
    progress: Figure
    jobs: Figures
    retries: Figure


class HoldReason(Struct):
    reason: str
    jobs: Figure


class HostRecord(Struct):
    """How a host's runs of jobs ended. A bad one failed, or was evicted, held or lost."""

    host: str
    pool: str
    runs: int
    bad: int
    compared: int  # the runs whose users also ran elsewhere
    compared_bad: int
    expected_bad: float  # of the compared ones, had they gone as they did elsewhere
    users_affected: int
    is_black_hole: bool = False


class Note(Struct, frozen=True):
    level: Literal["warning", "info"]
    text: str


class Overview(Struct):
    """Each list has first what most needs a look. A count is None where nothing of its kind is watched."""

    time: int
    site: PoolTotals | None
    pools: list[PoolTotals]
    group_count: Figure | None
    groups: list[GroupJobs]
    shares: list[Share]
    daemons: list[Daemon]
    manager_count: Figure | None
    managers: list[Manager]
    workflow_count: Figure | None
    workflows: list[WorkflowStatus]
    sources: list[SourceStatus]
    notes: list[Note]
    version: int = VERSION
    holds: list[HoldReason] = []  # of the queues that are polled
    black_holes: list[HostRecord] | None = None  # in the day before; None without an archive


class ChartSeries(Struct):
    kind: str
    subject: str
    name: str
    values: list[Number | None]  # None where it was unknown or stale
    partial: list[int]  # the indices of the partial values


class Outage(Struct):
    """A time in which a source gave no snapshot. It begins with the last one before, and ends with the next."""

    pool: str
    source: str
    start: int
    end: int | None


class SiteHistory(Struct):
    times: list[int]
    step: int
    series: list[ChartSeries]
    has_means: bool = False  # each value is the mean of the step that ends at its time
    outages: list[Outage] = []

"""What `usage` asks of a store of finished jobs, and what the store answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, Protocol

from poolstream.core.raw import Gap

# The derived values that are summed. Each is a field of UsageSums.
SUMMED = ("core_hours", "committed_core_hours", "evicted_core_hours", "gpu_hours")
# A job's CPU time over its core time. It is the one that covers all attempts, as `core_hours` does.
EFFICIENCY = "cpu_efficiency_all_attempts"


class Period(NamedTuple):
    """A stretch of time in epoch seconds. It includes its start and not its end."""

    start: int
    end: int


class Grouping(NamedTuple):
    """Where a job's document has a value that rows are grouped by."""

    part: Literal["attrs", "derived", "document"]  # the last is for the document's own fields, such as its pool
    name: str


NAMED_GROUPINGS = {
    "group": Grouping("derived", "group"),
    "site": Grouping("derived", "site"),
    "status": Grouping("derived", "status"),
    "user": Grouping("attrs", "Owner"),
    "schedd": Grouping("attrs", "ScheddName"),
    "pool": Grouping("document", "pool"),
}


@dataclass(frozen=True)
class UsageRequest:
    """A job counts in the period in which it finished. The calendar is settled, so a store needs no time zone."""

    boundaries: tuple[int, ...]  # at least two, rising; a period lies between each one and the next
    groupings: tuple[Grouping, ...]
    pools: tuple[str, ...] = ()  # empty for all

    @property
    def periods(self) -> list[Period]:
        return [Period(start, end) for start, end in pairwise(self.boundaries)]

    @property
    def whole(self) -> Period:
        return Period(self.boundaries[0], self.boundaries[-1])


@dataclass(frozen=True, kw_only=True)
class UsageSums:
    """Sums over some jobs. One is None if none of the jobs has the figure. All add up over rows; no ratio would."""

    jobs: int
    jobs_without_hours: int = 0  # those of them whose core hours are unknown
    core_hours: float | None = None
    committed_core_hours: float | None = None
    evicted_core_hours: float | None = None
    gpu_hours: float | None = None
    # These two cover only the jobs that have both EFFICIENCY and core hours.
    cpu_hours: float | None = None  # the sum of the one times the other
    measured_core_hours: float | None = None
    # Only where hours are booked to the periods in which they were used.
    running_core_hours: float | None = None  # of attempts that have not ended. They are among `core_hours`
    unplaced_core_hours: float | None = None  # which may belong to earlier periods. They are not among `core_hours`

    @property
    def cpu_efficiency(self) -> float | None:
        if self.cpu_hours is None or not self.measured_core_hours:
            return None
        return self.cpu_hours / self.measured_core_hours


@dataclass(frozen=True)
class UsageRow:
    period: Period
    key: tuple[str | float | bool | None, ...]  # a value for each grouping; None where the jobs have none
    sums: UsageSums


class UsageReader(Protocol):
    """A store of finished jobs. Its calls block, and raise Failure rather than answer in part."""

    def rows(self, request: UsageRequest) -> Iterator[UsageRow]:
        """Yield a row for each period and key that has jobs, in any order.

        A job whose `is_mirror` is true counts nowhere, since its routed copy does. One that lacks the value counts.
        """

    def gaps(self, request: UsageRequest) -> list[Gap]:
        """Return the gaps in the pools' histories that reach into the request's periods, oldest first."""

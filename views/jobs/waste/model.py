"""The answer of `poolstream waste`. As JSON it is what `--format json` prints. None is unknown."""

from msgspec import Struct

FEWEST_JOBS = 10  # for advice
QUANTILE = 0.95  # of the jobs, which a suggested request fits


class Advice(Struct):
    """A request, and what it would have done as a ceiling on the past jobs."""

    request: int  # cores, or MiB
    jobs: int  # that it was worked out from
    largest_given: float
    freed_hours: float  # core-hours, or GB-hours
    too_small_for: int
    is_lower_bound: bool = False  # many jobs were stopped for memory, and what they needed is unknown


class Lost(Struct):
    """Core-hours whose work was not kept."""

    evictions: float
    holds: float
    failures: float
    removals: float
    unsettled: float  # to evictions or to holds; an epoch history would tell

    @property
    def total(self) -> float:
        return self.evictions + self.holds + self.failures + self.removals + self.unsettled


class WasteRow(Struct):
    key: dict[str, str | None]
    jobs: int
    core_hours: float
    # These are of the hours that were not lost, and of the jobs that measured the resource.
    unused_core_hours: float | None
    unused_gb_hours: float | None
    unused_gpu_hours: float | None
    lost_core_hours: Lost
    lost_gb_hours: float | None
    lost_gpu_hours: float | None
    stopped_for_memory: int
    request_cpus: Advice | None = None
    request_memory: Advice | None = None

    @property
    def wasted_core_hours(self) -> float:
        return (self.unused_core_hours or 0) + self.lost_core_hours.total

    @property
    def name(self) -> str:
        return " / ".join(value or "unknown" for value in self.key.values())


class Waste(Struct):
    verdict: str
    start: int
    end: int  # which is left out
    by: list[str]
    total: WasteRow | None
    rows: list[WasteRow]  # the largest first
    unknowns: list[str]

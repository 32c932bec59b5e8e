"""An attempt's holds, which Pegasus's own times count as running."""

import re
from typing import NamedTuple

from poolstream.core.workflows.model import Attempt, Bar

_ENDS_A_HOLD = ("JOB_RELEASED", "JOB_ABORTED", "JOB_TERMINATED", "EXECUTE", "JOB_FAILURE")
_SLOT = re.compile(r"slot\w*@(?:\S+@)?([\w.-]*\w)")


class Hold(NamedTuple):
    start: float
    end: float | None  # None while it lasts
    reason: str | None


def holds_of(attempt: Attempt) -> list[Hold]:
    ends = attempt.changes_to(_ENDS_A_HOLD)
    holds: list[Hold] = []
    for event in sorted(attempt.states.get("JOB_HELD", ()), key=lambda event: (event.time, event.sequence)):
        later = [end.time for end in ends if (end.time, end.sequence) > (event.time, event.sequence)]
        end = min(later, default=None)
        if not holds or holds[-1].end != end:  # each proc of a job reports its hold
            holds.append(Hold(event.time, end, event.reason))
    return holds


def host_named_in(holds: list[Hold]) -> str | None:
    """A job that was held has no kickstart record to name its host, but the reason often names its slot."""
    for hold in reversed(holds):
        if slot := _SLOT.search(hold.reason or ""):
            return slot[1]
    return None


def true_bars(attempt: Attempt, is_measured: bool) -> dict[str, Bar]:
    """Return its bars, also where it was removed. A run ends where its job was held or evicted."""
    bars = attempt.bars(is_measured)
    submitted = attempt.first("SUBMIT")
    removed = attempt.first("JOB_ABORTED")
    if submitted is not None and removed is not None and bars["condor_job"].length is None:
        bars["condor_job"] = Bar(submitted, removed - submitted)
    started = max(attempt.changes_to(["EXECUTE"]), default=None)
    stops = attempt.changes_to(["JOB_HELD", "JOB_EVICTED", "JOB_ABORTED"])
    stopped = min((stop for stop in stops if started and stop > started), default=None)
    if started and stopped and (stopped.state == "JOB_HELD" or bars["runtime"].length is None):
        bars["runtime"] = Bar(started.time, stopped.time - started.time)
        del bars["kickstart"]  # monitord makes one up, which lasts until the removal
    return bars

"""How an attempt ended, once what became of its job is known."""

from collections.abc import Mapping, Sequence
from typing import Any

from poolstream.core import ads

COMPLETED = "completed"
EVICTED = "evicted"
HELD = "held"
REMOVED = "removed"
LOST = "lost"
STOPPED = "stopped"  # by condor_hold or by condor_rm, which leave the same record

_REMOVED_STATUS = 3

Values = Mapping[str, Any]


def _holds(values: Values) -> float:
    count = ads.lookup(dict(values), "NumHolds")
    return count if type(count) in (int, float) else 0


def _settled(stopped: Values, later: Sequence[Values], job: Values | None) -> str:
    # An attempt that was rebuilt has no record, and so does not say how often its job had been held.
    recorded = next((attempt for attempt in later if not attempt.get("rebuilt")), None)
    if recorded is not None:
        # A job that ran again was not removed. If it was not held either, it went back to the queue.
        return HELD if _holds(recorded) > _holds(stopped) else EVICTED
    if job is None:
        return STOPPED
    if _holds(job) > _holds(stopped):
        return HELD
    if later:
        return STOPPED
    return REMOVED if ads.lookup(dict(job), "JobStatus") == _REMOVED_STATUS else STOPPED


def settle_outcomes(attempts: Sequence[Values], job: Values | None = None) -> list[str]:
    """Return the outcome of each of one job's attempts, with `stopped` replaced wherever the evidence allows.

    `attempts` are oldest first. Each is a document's `attrs` and `derived` in one mapping, of which `outcome`,
    `NumHolds` and `rebuilt` are read. `job` has the `NumHolds` and `JobStatus` of the job's history or queue ad.
    """
    outcomes = []
    for index, attempt in enumerate(attempts):
        outcome = attempt["outcome"]
        if outcome == STOPPED:
            outcome = _settled(attempt, attempts[index + 1 :], job)
        outcomes.append(outcome)
    return outcomes

"""The chain of jobs that set a workflow's end, and where its time went. docs/workflow-report.md gives the rules."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from poolstream.core.workflows.model import Attempt, Workflow

CAUSES = ("run", "queue", "held", "scripts", "retries", "dagman", "stopped")
# What an attempt spends its time on after each state. The other states change nothing.
_CAUSE_AFTER = {
    **dict.fromkeys(("PRE_SCRIPT_STARTED", "POST_SCRIPT_STARTED"), "scripts"),
    **dict.fromkeys(("SUBMIT", "GRID_SUBMIT", "GLOBUS_SUBMIT", "JOB_EVICTED", "JOB_RELEASED"), "queue"),
    "EXECUTE": "run",
    "JOB_HELD": "held",
    **dict.fromkeys(("JOB_TERMINATED", "JOB_ABORTED", "JOB_SUCCESS", "JOB_FAILURE", "SUBMIT_FAILED"), "dagman"),
    **{f"{s}_SCRIPT_{end}": "dagman" for s in ("PRE", "POST") for end in ("TERMINATED", "SUCCESS", "FAILED")},
}


class Span(NamedTuple):
    start: float
    end: float
    cause: str
    workflow: str
    job: str | None  # None after the workflow's last job


class _Try(NamedTuple):
    start: float
    number: int
    job: str
    end: float
    attempt: Attempt


def latest_time(workflows: Sequence[Workflow]) -> float:
    """The time of the newest event, which stands for the present in a run that is not over."""
    times = [event.time for workflow in workflows for events in (workflow.starts, workflow.ends) for event in events]
    times += [end for workflow in workflows for attempt in workflow.attempts() if (end := attempt.end) is not None]
    return max(times, default=workflows[0].plan.time)


def is_under_way(workflow: Workflow, attempt: Attempt) -> bool:
    return attempt.outcome is None and not workflow.ending and workflow.jobs[attempt.job].latest is attempt


def _tries(workflow: Workflow, now: float) -> dict[str, list[_Try]]:
    found = defaultdict(list)
    for attempt in workflow.attempts():
        if (start := attempt.start) is not None:
            end = now if is_under_way(workflow, attempt) else attempt.end or start
            found[attempt.job].append(_Try(start, attempt.number, attempt.job, end, attempt))
    return found


def _chain(workflow: Workflow, tries: dict[str, list[_Try]]) -> list[_Try]:
    """From the attempt that ended last, step back each time to the last to end of those that it waited for."""
    parents = defaultdict(list)
    for parent, child in workflow.job_edges:
        parents[child].append(parent)
    # DAGMan waits for no SERVICE node, and starts the FINAL one after all others.
    awaited = [name for name in tries if workflow.jobs[name].type != "service"]
    parents.update({name: awaited for name in awaited if workflow.jobs[name].type == "final"})

    def before(later: _Try) -> Iterator[_Try]:
        names, seen = [later.job], {later.job}
        for name in names:
            earlier = [one for one in tries.get(name, ()) if one[:2] < later[:2]]  # so a cycle can't be gone round
            yield from earlier
            if name == later.job or not earlier:  # a node that never ran stands for its parents
                fresh = [parent for parent in parents[name] if parent not in seen]
                seen.update(fresh)
                names += fresh

    chain: list[_Try] = []
    candidates = [one for name in awaited for one in tries[name]]
    while candidates:
        chain.append(max(candidates, key=lambda one: (one.end, one[:3])))
        candidates = list(before(chain[-1]))
    return chain[::-1]


def _phases(one: _Try) -> Iterator[tuple[float, str]]:
    """Yield the end and the cause of each."""
    states = one.attempt.states
    moves = sorted((e.time, e.sequence, name) for name in states.keys() & _CAUSE_AFTER for e in states[name])
    last_run = max((move for move in moves if move[2] == "EXECUTE"), default=None)
    for move, following in pairwise([*moves, (one.end, 0, "")]):
        if move[2] == "EXECUTE" and (move != last_run or following[2] == "JOB_EVICTED"):
            yield following[0], "retries"
        elif move[2] == "SUBMIT" and last_run is None and following[2] == "JOB_TERMINATED":
            yield following[0], "run"
        else:
            yield following[0], _CAUSE_AFTER[move[2]]


def _stops(workflow: Workflow) -> list[tuple[float, float]]:
    """The gaps between DAGMan's runs."""
    marks = sorted(
        [(e.time, e.restarts, False) for e in workflow.starts] + [(e.time, e.restarts, True) for e in workflow.ends]
    )
    return [(one[0], following[0]) for one, following in pairwise(marks) if one[2] and not following[2]]


class _Path:
    """Spans with no gap and no overlap, whatever the clocks said."""

    def __init__(self, start: float, end: float, stops: list[tuple[float, float]]) -> None:
        self.spans: list[Span] = []
        self._reached, self._end, self._stops = start, end, stops

    def extend(self, until: float, cause: str, workflow: str, job: str | None) -> None:
        until = min(until, self._end)
        for stopped, resumed in self._stops:
            self._add(min(until, stopped), cause, workflow, job)
            self._add(min(until, resumed), "stopped", workflow, job)
        self._add(until, cause, workflow, job)

    def _add(self, until: float, cause: str, workflow: str, job: str | None) -> None:
        if until > self._reached:
            continued = self.spans and self.spans[-1][2:] == (cause, workflow, job)
            self.spans.append(Span(self.spans.pop().start if continued else self._reached, until, cause, workflow, job))
            self._reached = until


def _path(workflow: Workflow, now: float, below: dict[str, list[Span]]) -> list[Span]:
    tries = _tries(workflow, now)
    starts = [event.time for event in workflow.starts] or [one.start for some in tries.values() for one in some]
    if not starts:
        return []
    end = workflow.ending.time if workflow.ending else now
    path, chain = _Path(min(starts), end, _stops(workflow)), _chain(workflow, tries)
    for index, one in enumerate(chain):
        place = workflow.id, one.job
        path.extend(one.start, "retries" if index and chain[index - 1].job == one.job else "dagman", *place)
        if index + 1 < len(chain) and chain[index + 1].job == one.job:
            path.extend(one.end, "retries", *place)
            continue
        for until, cause in _phases(one):
            if cause == "run" and (inner := below.get(one.attempt.child or "")):
                path.extend(min(until, inner[0].start), "dagman", *place)
                for span in inner:
                    path.extend(min(until, span.end), span.cause, span.workflow, span.job)
                cause = "dagman"
            path.extend(until, cause, *place)
    path.extend(end, "dagman", workflow.id, None)
    return path.spans


def critical_paths(workflows: Sequence[Workflow]) -> dict[str, list[Span]]:
    """Each workflow's, from its start to its end, by way of its sub-workflows' own. The first is the top one."""
    unseen, downwards = {workflow.id: workflow for workflow in workflows[1:]}, [workflows[0]]
    for workflow in downwards:
        downwards += [unseen.pop(attempt.child) for attempt in workflow.attempts() if attempt.child in unseen]
        if workflow is downwards[-1] and unseen:  # no known job ran it
            downwards.append(unseen.pop(next(iter(unseen))))
    now, paths = latest_time(workflows), dict[str, list[Span]]()
    for workflow in reversed(downwards):
        paths[workflow.id] = _path(workflow, now, paths)
    return paths


def seconds_by_cause(spans: Sequence[Span]) -> dict[str, float]:
    return {cause: math.fsum(span.end - span.start for span in spans if span.cause == cause) for cause in CAUSES}

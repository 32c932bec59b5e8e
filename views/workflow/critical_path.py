"""The chain of jobs that set a workflow's end, and where its time went. docs/workflow-report.md gives the rules."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from poolstream.core.workflows.model import Attempt, StateChange, Workflow

CAUSES = ("run", "queue", "held", "scripts", "retries", "dagman", "stopped")
# What an attempt spends its time on after each state. The other states change nothing.
_CAUSE_AFTER = {
    **dict.fromkeys(("PRE_SCRIPT_STARTED", "POST_SCRIPT_STARTED"), "scripts"),
    **dict.fromkeys(("SUBMIT", "GRID_SUBMIT", "GLOBUS_SUBMIT", "JOB_EVICTED", "JOB_RELEASED"), "queue"),
    "EXECUTE": "run",
    "JOB_HELD": "held",
    **dict.fromkeys(("JOB_TERMINATED", "JOB_ABORTED", "JOB_SUCCESS", "JOB_FAILURE", "SUBMIT_FAILED"), "dagman"),
    **dict.fromkeys(("PRE_SCRIPT_TERMINATED", "PRE_SCRIPT_SUCCESS", "PRE_SCRIPT_FAILED"), "dagman"),
    **dict.fromkeys(("POST_SCRIPT_TERMINATED", "POST_SCRIPT_SUCCESS", "POST_SCRIPT_FAILED"), "dagman"),
}


class Span(NamedTuple):
    """A stretch of the critical path that has one cause and one job."""

    start: float
    end: float
    cause: str
    workflow: str
    job: str | None  # None after the workflow's last job


class _Try(NamedTuple):
    """An attempt that has started. If it is under way, its end is the present."""

    start: float
    number: int
    job: str
    end: float
    attempt: Attempt

    @property
    def start_order(self) -> tuple[float, int]:
        return self.start, self.number


def latest_time(workflows: Sequence[Workflow]) -> float:
    """Return the time of the newest event, which stands for the present in a run that is not over."""
    times: list[float] = []
    for workflow in workflows:
        times.extend(event.time for event in workflow.starts)
        times.extend(event.time for event in workflow.ends)
        for attempt in workflow.attempts():
            end = attempt.end
            if end is not None:
                times.append(end)
    return max(times, default=workflows[0].plan.time)


def is_under_way(workflow: Workflow, attempt: Attempt) -> bool:
    return attempt.outcome is None and not workflow.ending and workflow.jobs[attempt.job].latest is attempt


def _tries_by_job(workflow: Workflow, now: float) -> dict[str, list[_Try]]:
    tries = defaultdict(list)
    for attempt in workflow.attempts():
        start = attempt.start
        if start is None:
            continue
        end = attempt.end or start
        if is_under_way(workflow, attempt):
            end = now
        tries[attempt.job].append(_Try(start, attempt.number, attempt.job, end, attempt))
    return tries


def _awaited_by(later: _Try, tries: dict[str, list[_Try]], parents: dict[str, list[str]]) -> list[_Try]:
    """Return the earlier tries of a job and of its parents. A parent that had not run stands for its own parents."""
    awaited = []
    later_order = later.start_order
    pending = deque([later.job])
    seen = {later.job}
    while pending:
        job = pending.popleft()
        # Only tries that started earlier count, so that a cycle in the graph can't make the chain endless.
        earlier = [one for one in tries.get(job, ()) if one.start_order < later_order]
        awaited.extend(earlier)
        if job == later.job or not earlier:
            unseen = [parent for parent in parents[job] if parent not in seen]
            seen.update(unseen)
            pending.extend(unseen)
    return awaited


def _chain(workflow: Workflow, tries: dict[str, list[_Try]]) -> list[_Try]:
    """From the try that ended last, step back each time to the last to end of those that it waited for."""
    parents = defaultdict(list)
    for parent, child in workflow.job_edges:
        parents[child].append(parent)
    # No job waits for the end of a SERVICE or PROVISIONER node. DAGMan starts the FINAL one after all others.
    awaited_jobs = [name for name in tries if workflow.jobs[name].type not in ("service", "provisioner")]
    candidates = []
    for name in awaited_jobs:
        candidates.extend(tries[name])
        if workflow.jobs[name].type == "final":
            parents[name] = awaited_jobs

    chain = []
    while candidates:
        last_to_end = max(candidates, key=lambda one: (one.end, one.start, one.number, one.job))
        chain.append(last_to_end)
        candidates = _awaited_by(last_to_end, tries, parents)
    return chain[::-1]


def _with_provisioner(workflow: Workflow, tries: dict[str, list[_Try]], chain: list[_Try]) -> list[_Try]:
    """DAGMan waits for a PROVISIONER node that outlasts the others, before it starts the FINAL one or ends."""
    position = len(chain)
    while position > 0 and workflow.jobs[chain[position - 1].job].type == "final":
        position -= 1
    others_end = chain[position - 1].end if position > 0 else 0
    for name, job_tries in tries.items():
        if workflow.jobs[name].type != "provisioner":
            continue
        last = max(job_tries, key=lambda one: one.start_order)
        if last.end > others_end and "JOB_ABORTED" not in last.attempt.states:
            return [*chain[:position], last, *chain[position:]]
    return chain


def _phases(job_try: _Try) -> Iterator[tuple[float, str]]:
    """Yield the end and the cause of each phase of a try."""
    changes = sorted(job_try.attempt.changes_to(_CAUSE_AFTER))
    last_run = max((change for change in changes if change.state == "EXECUTE"), default=None)
    changes.append(StateChange(job_try.end, sequence=0, state=""))
    for change, following in pairwise(changes):
        if change.state == "EXECUTE" and (change != last_run or following.state == "JOB_EVICTED"):
            cause = "retries"  # this run was lost
        elif change.state == "SUBMIT" and last_run is None and following.state == "JOB_TERMINATED":
            cause = "run"  # it ran, though no EXECUTE was logged
        else:
            cause = _CAUSE_AFTER[change.state]
        yield following.time, cause


class _RunBoundary(NamedTuple):
    time: float
    restarts: int
    is_end: bool


def _stops(workflow: Workflow) -> list[tuple[float, float]]:
    """Return the start and the end of each gap between DAGMan's runs."""
    boundaries = [_RunBoundary(event.time, event.restarts, is_end=False) for event in workflow.starts]
    boundaries += [_RunBoundary(event.time, event.restarts, is_end=True) for event in workflow.ends]
    stops = []
    for boundary, following in pairwise(sorted(boundaries)):
        if boundary.is_end and not following.is_end:
            stops.append((boundary.time, following.time))
    return stops


class _Path:
    """Spans with no gap and no overlap, whatever the clocks said."""

    def __init__(self, start: float, end: float, stops: list[tuple[float, float]]) -> None:
        self.spans: list[Span] = []
        self._reached = start
        self._end = end
        self._stops = stops

    def extend(self, until: float, cause: str, workflow: str, job: str | None) -> None:
        """Give the time up to `until` to a cause, except for the time in which DAGMan was stopped."""
        until = min(until, self._end)
        for stopped, resumed in self._stops:
            self._add(min(until, stopped), cause, workflow, job)
            self._add(min(until, resumed), "stopped", workflow, job)
        self._add(until, cause, workflow, job)

    def _add(self, until: float, cause: str, workflow: str, job: str | None) -> None:
        if until <= self._reached:
            return
        start = self._reached
        if self.spans:
            last = self.spans[-1]
            if (last.cause, last.workflow, last.job) == (cause, workflow, job):
                start = self.spans.pop().start
        self.spans.append(Span(start, until, cause, workflow, job))
        self._reached = until


def _add_phases(path: _Path, workflow: Workflow, job_try: _Try, sub_workflow_path: list[Span]) -> None:
    """Extend the path by a try. If that ran a sub-workflow, the sub-workflow's path takes the place of its run."""
    for until, cause in _phases(job_try):
        if cause == "run" and sub_workflow_path:
            path.extend(min(until, sub_workflow_path[0].start), "dagman", workflow.id, job_try.job)
            for span in sub_workflow_path:
                path.extend(min(until, span.end), span.cause, span.workflow, span.job)
            path.extend(until, "dagman", workflow.id, job_try.job)
        else:
            path.extend(until, cause, workflow.id, job_try.job)


def _critical_path(workflow: Workflow, now: float, paths_below: dict[str, list[Span]]) -> list[Span]:
    tries = _tries_by_job(workflow, now)
    starts = [event.time for event in workflow.starts]
    if not starts:
        for job_tries in tries.values():
            starts.extend(job_try.start for job_try in job_tries)
    if not starts:
        return []
    end = workflow.ending.time if workflow.ending else now
    path = _Path(min(starts), end, _stops(workflow))
    chain = _with_provisioner(workflow, tries, _chain(workflow, tries))
    for index, job_try in enumerate(chain):
        is_retry = index > 0 and chain[index - 1].job == job_try.job
        was_retried = index + 1 < len(chain) and chain[index + 1].job == job_try.job
        path.extend(job_try.start, "retries" if is_retry else "dagman", workflow.id, job_try.job)
        if was_retried:
            path.extend(job_try.end, "retries", workflow.id, job_try.job)
        else:
            _add_phases(path, workflow, job_try, paths_below.get(job_try.attempt.child or "", []))
    path.extend(end, "dagman", workflow.id, None)
    return path.spans


def _top_down(workflows: Sequence[Workflow]) -> list[Workflow]:
    """Order the workflows so that each comes after the one that ran it."""
    unplaced = {workflow.id: workflow for workflow in workflows[1:]}
    ordered = [workflows[0]]
    for workflow in ordered:  # the list grows as the loop goes
        for attempt in workflow.attempts():
            if attempt.child in unplaced:
                ordered.append(unplaced.pop(attempt.child))
        if workflow is ordered[-1] and unplaced:  # no known job ran any of the rest
            orphan = next(iter(unplaced))
            ordered.append(unplaced.pop(orphan))
    return ordered


def critical_paths(workflows: Sequence[Workflow]) -> dict[str, list[Span]]:
    """Return each workflow's critical path, by its id. The first workflow is the top one."""
    now = latest_time(workflows)
    paths: dict[str, list[Span]] = {}
    for workflow in reversed(_top_down(workflows)):
        paths[workflow.id] = _critical_path(workflow, now, paths)
    return paths


def seconds_by_cause(spans: Sequence[Span]) -> dict[str, float]:
    seconds = {}
    for cause in CAUSES:
        seconds[cause] = math.fsum(span.end - span.start for span in spans if span.cause == cause)
    return seconds

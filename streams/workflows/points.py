"""A root workflow's points, with its sub-workflows rolled up."""

from collections.abc import Iterator

from poolstream.core.points import Family, Kind, Metric
from poolstream.core.workflows.model import JOB_STATES
from poolstream.streams.workflows.totals import WorkflowTotals

RATE_WINDOW = 600
_MAX_LABEL = 200
# name: (kind, unit, description)
METRICS: dict[str, tuple[Kind, str, str]] = {
    "workflow.running": ("gauge", "", "1 while the workflow runs, and else 0"),
    "workflow.progress": ("gauge", "ratio", "The share of its jobs and sub-workflows that have succeeded"),
    "workflow.jobs": ("gauge", "jobs", "Jobs, by the state of their latest attempt"),
    "workflow.tasks": ("gauge", "tasks", "Tasks, by state"),
    "workflow.sub_workflows": ("gauge", "workflows", "Sub-workflows, by state"),
    "workflow.retries": ("gauge", "retries", "Retries so far, by what was retried"),
    "workflow.job_time": ("gauge", "seconds", "Run time of all attempts so far, times their cores, as DAGMan saw it"),
    "workflow.badput": ("gauge", "seconds", "The part of workflow.job_time that failed attempts took"),
    "workflow.queue_time": ("gauge", "seconds", "The mean wait in HTCondor's queue, of all attempts so far"),
    "workflow.completions": ("rate", "jobs", "The completion rate over the last ten minutes"),
}


def _readings(totals: WorkflowTotals, now: int) -> Iterator[tuple[str, dict[str, str], float | None]]:
    """Yield each point's metric, labels and value, which is None if it is unknown."""
    top = totals.top
    summary = totals.summary
    yield "workflow.running", {}, int(top.state == "running")
    yield "workflow.progress", {}, totals.progress
    for state in JOB_STATES:
        yield "workflow.jobs", {"state": state}, totals.job_states[state]
    for state in ("succeeded", "failed", "incomplete"):
        yield "workflow.tasks", {"state": state}, getattr(summary.tasks, state) if top.has_kickstart else None
        yield "workflow.sub_workflows", {"state": state}, getattr(summary.sub_workflows, state)
    yield "workflow.retries", {"what": "tasks"}, summary.tasks.retries if top.has_kickstart else None
    yield "workflow.retries", {"what": "jobs"}, summary.jobs.retries
    yield "workflow.retries", {"what": "sub_workflows"}, summary.sub_workflows.retries
    yield "workflow.retries", {"what": "workflows"}, totals.restarts
    yield "workflow.job_time", {}, totals.times.submit_side_job_time
    yield "workflow.badput", {}, totals.times.submit_side_badput
    yield "workflow.queue_time", {}, totals.mean_queue_time
    recent = [end for end in totals.successes if now - RATE_WINDOW < end <= now]
    yield "workflow.completions", {}, len(recent) / RATE_WINDOW


def families(totals: WorkflowTotals, pool: str, now: int, ended: bool) -> list[Family]:
    """Return the workflow's points at `now`. With `ended`, they are stale markers."""
    plan = totals.top.plan
    machine = plan.submit_hostname[:_MAX_LABEL] or pool
    named = {"workflow": plan.workflow, "label": plan.label, "user": plan.user}
    owner = {name: text[:_MAX_LABEL] or "unknown" for name, text in named.items()}
    found = []
    for name, labels, value in _readings(totals, now):
        kind, unit, description = METRICS[name]
        metric = Metric(name, kind, tuple(sorted((owner | labels).items())), unit, "Workflows", "", description)
        if value is not None:
            found.append(Family(metric, [machine], [value], ended=ended))
    return found

"""A root workflow's points, with its sub-workflows rolled up."""

from collections.abc import Iterator

from poolstream.core.points import Family, Kind, Metric
from poolstream.core.workflows.model import JOB_STATES
from poolstream.streams.workflows.totals import Totals

RATE_WINDOW = 600
_MAX_LABEL = 200
# name: (kind, unit, description)
METRICS: dict[str, tuple[Kind, str, str]] = {
    "WorkflowRunning": ("gauge", "", "1 while the workflow runs, and else 0"),
    "WorkflowProgress": ("gauge", "ratio", "The share of its jobs and sub-workflows that have succeeded"),
    "WorkflowJobs": ("gauge", "jobs", "Jobs, by the state of their latest attempt"),
    "WorkflowTasks": ("gauge", "tasks", "Tasks, by state"),
    "WorkflowSubWorkflows": ("gauge", "workflows", "Sub-workflows, by state"),
    "WorkflowRetries": ("gauge", "retries", "Retries so far, by what was retried"),
    "WorkflowJobTime": ("gauge", "seconds", "Run time of all attempts so far, times their cores, as DAGMan saw it"),
    "WorkflowBadput": ("gauge", "seconds", "The part of WorkflowJobTime that failed attempts took"),
    "WorkflowQueueTime": ("gauge", "seconds", "The mean wait in HTCondor's queue, of all attempts so far"),
    "WorkflowJobsSucceeded": ("rate", "jobs", "The completion rate over the last ten minutes"),
}


def _readings(totals: Totals, now: int) -> Iterator[tuple[str, dict[str, str], float | None]]:
    top, summary = totals.top, totals.summary
    yield "WorkflowRunning", {}, int(top.state == "running")
    yield "WorkflowProgress", {}, totals.progress
    yield from (("WorkflowJobs", {"state": state}, totals.job_states[state]) for state in JOB_STATES)
    for state in ("succeeded", "failed", "incomplete"):
        yield "WorkflowTasks", {"state": state}, getattr(summary.tasks, state) if top.measured else None
        yield "WorkflowSubWorkflows", {"state": state}, getattr(summary.sub_workflows, state)
    yield "WorkflowRetries", {"what": "tasks"}, summary.tasks.retries if top.measured else None
    yield "WorkflowRetries", {"what": "jobs"}, summary.jobs.retries
    yield "WorkflowRetries", {"what": "sub_workflows"}, summary.sub_workflows.retries
    yield "WorkflowRetries", {"what": "workflows"}, totals.restarts
    yield "WorkflowJobTime", {}, totals.times.submit_side_job_time
    yield "WorkflowBadput", {}, totals.times.submit_side_badput
    yield "WorkflowQueueTime", {}, totals.mean_queue_time
    yield "WorkflowJobsSucceeded", {}, sum(now - RATE_WINDOW < end <= now for end in totals.successes) / RATE_WINDOW


def families(totals: Totals, pool: str, now: int, ended: bool) -> list[Family]:
    """With `ended`, these are stale markers."""
    plan, found = totals.top.plan, []
    named = {"workflow": plan.workflow, "label": plan.label, "user": plan.user}
    owner = {name: text[:_MAX_LABEL] or "unknown" for name, text in named.items()}
    for name, labels, value in _readings(totals, now):
        kind, unit, description = METRICS[name]
        metric = Metric(name, kind, tuple(sorted((owner | labels).items())), unit, "Workflows", "", description)
        if value is not None:
            found.append(Family(metric, [plan.submit_hostname[:_MAX_LABEL] or pool], [value], ended=ended))
    return found

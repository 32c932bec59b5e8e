"""A workflow's tables, by the formulas of pegasus-statistics. docs/workflows.md gives them in words."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from poolstream.core.workflows.events import DAGMAN_TRANSFORMATION, SUB_WORKFLOW_TYPES
from poolstream.core.workflows.model import Attempt, Job, Workflow, seconds_between, sum_of_known


class Counts(NamedTuple):
    succeeded: int
    failed: int
    incomplete: int
    total: int
    retries: int
    total_run: int


class WorkflowSummary(NamedTuple):
    tasks: Counts
    jobs: Counts
    sub_workflows: Counts


class Times(NamedTuple):
    """Seconds. The job's own times are kickstart's, and the submit side's are DAGMan's."""

    wall_time: float | None
    job_time: float | None
    submit_side_job_time: float | None
    badput: float | None
    submit_side_badput: float | None


class JobRow(NamedTuple):
    job: str
    try_number: int
    site: str | None
    kickstart: float | None
    multiplier: int
    kickstart_multiplied: float | None
    cpu_time: float | None
    post_time: float | None
    queue_time: float | None
    resource_time: float | None
    runtime: float | None
    seqexec: float | None
    seqexec_delay: float | None
    exit_code: int | None
    host: str | None


class Spread(NamedTuple):
    min: float
    max: float
    mean: float
    total: float


class TransformationRow(NamedTuple):
    transformation: str
    succeeded: bool
    invocations: int
    seconds: Spread
    memory_mb: Spread | None
    cpu_percent: Spread | None


def _counts(succeeded: int, failed: int, declared: int, retries: int) -> Counts:
    incomplete = declared - succeeded - failed
    total_run = succeeded + failed + retries
    return Counts(succeeded, failed, incomplete, declared, retries, total_run)


def _job_counts(jobs: list[Job]) -> Counts:
    succeeded = failed = retries = 0
    for job in jobs:
        latest = job.latest
        if latest is None:
            continue
        retries += len(job.attempts) - 1
        if latest.outcome == 0:
            succeeded += 1
        elif latest.outcome is not None:
            failed += 1
    return _counts(succeeded, failed, len(jobs), retries)


def _task_counts(workflow: Workflow) -> Counts:
    """A task goes by its own exit code, so it can succeed in a job that the POST script fails."""
    succeeded: set[str] = set()
    failed: set[str] = set()
    runs = []
    for job in workflow.jobs.values():
        if job.is_sub_workflow:
            continue
        latest = job.latest
        for attempt in job.attempts.values():
            for invocation in attempt.invocations.values():
                if invocation.task is None:
                    continue
                runs.append(invocation.task)
                if attempt is not latest:
                    continue
                if invocation.exit_code:
                    failed.add(invocation.task)
                else:
                    succeeded.add(invocation.task)
    declared = 0
    for name, task in workflow.tasks.items():
        if task.type not in SUB_WORKFLOW_TYPES and workflow.job_of_task.get(name) in workflow.jobs:
            declared += 1
    retries = len(runs) - len(set(runs))
    return _counts(len(succeeded), len(failed), declared, retries)


def summary(workflows: Sequence[Workflow]) -> WorkflowSummary:
    """Count the tasks, jobs and sub-workflows of all these workflows, by outcome."""
    jobs: list[Job] = []
    for workflow in workflows:
        jobs.extend(workflow.jobs.values())
    task_counts = [_task_counts(workflow) for workflow in workflows]
    task_sums = [sum(column) for column in zip(*task_counts)]
    return WorkflowSummary(
        tasks=Counts(*task_sums),
        jobs=_job_counts([job for job in jobs if not job.is_sub_workflow]),
        sub_workflows=_job_counts([job for job in jobs if job.is_sub_workflow]),
    )


class _TimeSpent:
    """Adds up run times, and the part of them that failed. Both are unknown until a run has been added."""

    def __init__(self) -> None:
        self._all: list[float] = []
        self._failed: list[float] = []

    def add(self, seconds: float, status: int) -> None:
        self._all.append(seconds)
        if status > 0:
            self._failed.append(seconds)

    @property
    def seconds(self) -> float | None:
        return sum_of_known(self._all)

    @property
    def badput(self) -> float | None:
        return math.fsum(self._failed) if self._all else None


def times(workflows: Sequence[Workflow]) -> Times:
    """The first workflow is the top one. A sub-workflow's job counts only while its own jobs are unknown."""
    known = {workflow.id for workflow in workflows}
    kickstart = _TimeSpent()
    submit_side = _TimeSpent()
    for workflow in workflows:
        for attempt in workflow.attempts():
            multiplier = attempt.multiplier
            for invocation in attempt.main_invocations:
                if workflow.has_kickstart and invocation.transformation != DAGMAN_TRANSFORMATION:
                    kickstart.add(invocation.duration * multiplier, invocation.exit_code)
            if attempt.runtime is not None and attempt.child not in known:
                submit_side.add(attempt.runtime * multiplier, attempt.outcome or 0)
    return Times(workflows[0].wall_time, kickstart.seconds, submit_side.seconds, kickstart.badput, submit_side.badput)


def job_row(workflow: Workflow, attempt: Attempt, try_number: int) -> JobRow:
    main = attempt.main_invocations
    finished = attempt.finished
    kickstart = sum_of_known(invocation.duration for invocation in main) if workflow.has_kickstart else None
    seqexec = finished.cluster_duration if finished else None
    return JobRow(
        job=attempt.job,
        try_number=try_number,
        # Pegasus learns the site of a job with a PRE script only at its end.
        site=None if "PRE_SCRIPT_STARTED" in attempt.states and not finished else attempt.site,
        kickstart=kickstart,
        multiplier=attempt.multiplier,
        kickstart_multiplied=None if kickstart is None else kickstart * attempt.multiplier,
        cpu_time=sum_of_known(invocation.cpu_time for invocation in main),
        post_time=attempt.post_time,
        queue_time=attempt.queue_time,
        resource_time=attempt.resource_time,
        runtime=attempt.runtime,
        seqexec=seqexec,
        seqexec_delay=seconds_between(kickstart, seqexec),
        exit_code=attempt.exit_code,
        host=attempt.host,
    )


def job_rows(workflow: Workflow) -> list[tuple[Attempt, JobRow]]:
    """Return a row for each attempt, in the order of their submission."""
    rows = []
    for job in workflow.jobs.values():
        for try_number, attempt in enumerate(job.tries, 1):
            rows.append((attempt, job_row(workflow, attempt, try_number)))
    return sorted(rows, key=lambda pair: (pair[0].number, pair[0].job))


def _spread(values: list[float]) -> Spread:
    return Spread(min(values), max(values), math.fsum(values) / len(values), math.fsum(values))


def transformation_rows(workflows: Sequence[Workflow]) -> list[TransformationRow]:
    """Every invocation, scripts too, by transformation and by success."""
    groups = defaultdict(list)
    for workflow in workflows:
        for attempt in workflow.attempts():
            multiplier = attempt.multiplier
            for invocation in attempt.invocations.values():
                succeeded = not invocation.exit_code
                groups[invocation.transformation, succeeded].append((invocation, multiplier))
    rows = []
    for (transformation, succeeded), members in sorted(groups.items()):
        memory = [one.max_rss_kb / 1024 for one, _ in members if one.max_rss_kb is not None]
        cpu = [one.cpu_share * 100 for one, _ in members if one.cpu_share is not None]
        seconds = _spread([one.duration * multiplier for one, multiplier in members])
        memory_mb = _spread(memory) if memory else None
        cpu_percent = _spread(cpu) if cpu else None
        rows.append(TransformationRow(transformation, succeeded, len(members), seconds, memory_mb, cpu_percent))
    return rows

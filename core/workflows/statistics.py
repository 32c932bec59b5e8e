"""A workflow's tables, by the formulas of pegasus-statistics. docs/workflows.md gives them in words."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from poolstream.core.workflows.events import DAGMAN_TRANSFORMATION, SUB_WORKFLOW_TYPES
from poolstream.core.workflows.model import Attempt, Job, Workflow, between, total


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
    return Counts(succeeded, failed, declared - succeeded - failed, declared, retries, succeeded + failed + retries)


def _job_counts(jobs: list[Job]) -> Counts:
    outcomes = Counter(attempt.outcome == 0 for job in jobs if (attempt := job.latest) and attempt.outcome is not None)
    return _counts(outcomes[True], outcomes[False], len(jobs), sum(max(0, len(job.attempts) - 1) for job in jobs))


def _task_counts(workflow: Workflow) -> Counts:
    """A task goes by its own exit code, so it can succeed in a job that the POST script fails."""
    succeeded, failed, runs = set[str](), set[str](), list[str]()
    for job in workflow.jobs.values():
        latest = job.latest
        for attempt in () if job.is_sub_workflow else job.attempts.values():
            for invocation in attempt.invocations.values():
                if invocation.task is not None:
                    runs.append(invocation.task)
                    if attempt is latest:
                        (failed if invocation.exit_code else succeeded).add(invocation.task)
    declared = sum(
        task.type not in SUB_WORKFLOW_TYPES and workflow.job_of_task.get(name) in workflow.jobs
        for name, task in workflow.tasks.items()
    )
    return _counts(len(succeeded), len(failed), declared, len(runs) - len(set(runs)))


def summary(workflows: Sequence[Workflow]) -> WorkflowSummary:
    jobs = [job for workflow in workflows for job in workflow.jobs.values()]
    return WorkflowSummary(
        Counts(*map(sum, zip(*map(_task_counts, workflows)))),
        _job_counts([job for job in jobs if not job.is_sub_workflow]),
        _job_counts([job for job in jobs if job.is_sub_workflow]),
    )


def _all_and_bad(spent: list[tuple[float, int]]) -> tuple[float | None, float | None]:
    return total(seconds for seconds, _ in spent), total(seconds * (status > 0) for seconds, status in spent)


def times(workflows: Sequence[Workflow]) -> Times:
    """The first workflow is the top one. A sub-workflow's job counts only while its own jobs are unknown."""
    known = {workflow.id for workflow in workflows}
    measured, seen = list[tuple[float, int]](), list[tuple[float, int]]()
    for workflow in workflows:
        for attempt in workflow.attempts():
            multiplier = attempt.multiplier
            measured += [
                (invocation.duration * multiplier, invocation.exit_code)
                for invocation in attempt.main_invocations
                if workflow.measured and invocation.transformation != DAGMAN_TRANSFORMATION
            ]
            if attempt.runtime is not None and attempt.child not in known:
                seen.append((attempt.runtime * multiplier, attempt.outcome or 0))
    (job_time, badput), (seen_time, seen_badput) = _all_and_bad(measured), _all_and_bad(seen)
    return Times(workflows[0].wall_time, job_time, seen_time, badput, seen_badput)


def job_row(workflow: Workflow, attempt: Attempt, try_number: int) -> JobRow:
    main, finished = attempt.main_invocations, attempt.finished
    kickstart = total(invocation.duration for invocation in main) if workflow.measured else None
    seqexec = finished.cluster_duration if finished else None
    return JobRow(
        job=attempt.job,
        try_number=try_number,
        # Pegasus learns the site of a job with a PRE script only at its end.
        site=None if "PRE_SCRIPT_STARTED" in attempt.states and not finished else attempt.site,
        kickstart=kickstart,
        multiplier=attempt.multiplier,
        kickstart_multiplied=None if kickstart is None else kickstart * attempt.multiplier,
        cpu_time=total(invocation.cpu_time for invocation in main),
        post_time=attempt.post_time,
        queue_time=attempt.queue_time,
        resource_time=attempt.resource_time,
        runtime=attempt.runtime,
        seqexec=seqexec,
        seqexec_delay=between(kickstart, seqexec),
        exit_code=attempt.exit_code,
        host=attempt.host,
    )


def job_rows(workflow: Workflow) -> list[tuple[Attempt, JobRow]]:
    """One for each attempt, in the order of their submission."""
    rows = [(a, job_row(workflow, a, n)) for job in workflow.jobs.values() for n, a in enumerate(job.tries, 1)]
    return sorted(rows, key=lambda pair: (pair[0].number, pair[0].job))


def _spread(values: list[float]) -> Spread:
    return Spread(min(values), max(values), math.fsum(values) / len(values), math.fsum(values))


def transformation_rows(workflows: Sequence[Workflow]) -> list[TransformationRow]:
    """Every invocation, scripts too, by transformation and by success."""
    groups = defaultdict(list)
    for attempt in (attempt for workflow in workflows for attempt in workflow.attempts()):
        multiplier = attempt.multiplier
        for invocation in attempt.invocations.values():
            groups[invocation.transformation, not invocation.exit_code].append((invocation, multiplier))
    rows = []
    for (transformation, succeeded), members in sorted(groups.items()):
        memory = [one.max_rss_kb / 1024 for one, _ in members if one.max_rss_kb is not None]
        cpu = [one.cpu_share * 100 for one, _ in members if one.cpu_share is not None]
        seconds = _spread([one.duration * multiplier for one, multiplier in members])
        spreads = _spread(memory) if memory else None, _spread(cpu) if cpu else None
        rows.append(TransformationRow(transformation, succeeded, len(members), seconds, *spreads))
    return rows

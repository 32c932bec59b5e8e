"""What a workflow's document and its points both say, over it and the workflows below it."""

import math
from collections import Counter

from poolstream.core.workflows import statistics
from poolstream.core.workflows.model import Job, Workflow


def _last_event(workflows: list[Workflow]) -> float:
    times = []
    for workflow in workflows:
        times.append(workflow.plan.time)
        times.extend(start.time for start in workflow.starts)
        times.extend(end.time for end in workflow.ends)
        times.extend(attempt.end or 0 for attempt in workflow.attempts())
    return max(times)


class WorkflowTotals:
    """Figures over a family of workflows, whose first is the top one."""

    def __init__(self, workflows: list[Workflow]) -> None:
        self.top = workflows[0]
        self.summary = statistics.summary(workflows)
        self.times = statistics.times(workflows)
        self.restarts = sum(workflow.restarts for workflow in workflows)
        self.last_event = _last_event(workflows)
        jobs: list[Job] = []
        for workflow in workflows:
            jobs.extend(job for job in workflow.jobs.values() if not job.is_sub_workflow)
        self.job_states = Counter(job.state for job in jobs)
        self.successes: list[float] = []  # when each successful attempt ended
        waits = []
        for job in jobs:
            for attempt in job.attempts.values():
                wait = attempt.queue_time
                if wait is not None:
                    waits.append(wait)
                end = attempt.end
                if attempt.outcome == 0 and end is not None:
                    self.successes.append(end)
        self.mean_queue_time = math.fsum(waits) / len(waits) if waits else None

    @property
    def progress(self) -> float | None:
        """A sub-workflow counts as a job, so that one which is not planned yet keeps this below 1."""
        succeeded = self.summary.jobs.succeeded + self.summary.sub_workflows.succeeded
        declared = self.summary.jobs.total + self.summary.sub_workflows.total
        return succeeded / declared if declared else None

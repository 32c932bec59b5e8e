"""What a workflow's document and its points both say, over it and the workflows below it."""

import math
from collections import Counter

from poolstream.core.workflows import statistics
from poolstream.core.workflows.model import Workflow


class WorkflowTotals:
    def __init__(self, workflows: list[Workflow]) -> None:
        self.top = workflows[0]
        self.summary, self.times = statistics.summary(workflows), statistics.times(workflows)
        self.restarts = sum(workflow.restarts for workflow in workflows)
        jobs = [job for workflow in workflows for job in workflow.jobs.values() if not job.is_sub_workflow]
        self.job_states = Counter(job.state for job in jobs)
        attempts = [attempt for job in jobs for attempt in job.attempts.values()]
        waits = [wait for attempt in attempts if (wait := attempt.queue_time) is not None]
        self.mean_queue_time = math.fsum(waits) / len(waits) if waits else None
        self.successes = [end for attempt in attempts if attempt.outcome == 0 and (end := attempt.end) is not None]
        times = [attempt.end or 0 for workflow in workflows for attempt in workflow.attempts()]
        for workflow in workflows:
            times += [workflow.plan.time, *(run.time for run in workflow.starts), *(run.time for run in workflow.ends)]
        self.last_event = max(times)

    @property
    def progress(self) -> float | None:
        """A sub-workflow counts as a job, so that one which is not planned yet keeps this below 1."""
        jobs, below = self.summary.jobs, self.summary.sub_workflows
        return (jobs.succeeded + below.succeeded) / (jobs.total + below.total) if jobs.total + below.total else None

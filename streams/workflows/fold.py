"""Fold events into workflows. An event that comes again, or late, leaves the same result."""

from collections.abc import Iterable

import msgspec

from poolstream.core.workflows import events
from poolstream.core.workflows.events import Event
from poolstream.core.workflows.model import Attempt, Job, Workflow, family


def _job(workflow: Workflow, name: str) -> Job:
    """Return a job, which is made if this is the first event to name it."""
    job = workflow.jobs.get(name)
    if job is None:
        job = Job(name)
        workflow.jobs[name] = job
    return job


def _apply_to_attempt(attempt: Attempt, event: events.OfAttempt) -> None:
    match event:
        case events.State():
            alike = attempt.states.setdefault(event.state, set())
            if event.reason:  # an earlier release's producer may have published it without one
                alike.discard(msgspec.structs.replace(event, reason=None))
            alike.add(event)
        case events.Invocation():
            attempt.invocations[event.number] = event
        case events.Submitting():
            attempt.submitting = event
        case events.Placed():
            if attempt.placed is None or event.time > attempt.placed.time:
                attempt.placed = event
        case events.Finished():
            attempt.finished = event
        case events.Judged():
            attempt.verdict = event.exit_code
        case events.Spawned():
            attempt.child = event.child


def _apply_to_workflow(workflow: Workflow, event: Event) -> None:
    match event:
        case events.TaskDeclared():
            workflow.tasks[event.task] = event
        case events.TaskMapped():
            workflow.job_of_task[event.task] = event.job
        case events.JobDeclared():
            _job(workflow, event.job).type = event.type
        case events.JobEdge():
            workflow.job_edges.add((event.parent, event.child))
        case events.TaskEdge():
            workflow.task_edges.add((event.parent, event.child))
        case events.Started():
            workflow.starts.add(event)
        case events.Ended():
            workflow.add_end(event)
        case events.Planned():
            workflow.plan = event


class Fold:
    """The workflows that the events so far describe, by id."""

    def __init__(self) -> None:
        self.workflows: dict[str, Workflow] = {}
        self.unplanned: dict[str, list[Event]] = {}  # these wait for their workflow's first event
        self.touched: set[tuple[str, str]] = set()  # workflow and job, for each attempt that had an event

    def add(self, new_events: Iterable[Event]) -> None:
        for event in new_events:
            workflow = self.workflows.get(event.workflow)
            if workflow is None:
                if isinstance(event, events.Planned):
                    self.workflows[event.workflow] = Workflow(event)
                    self.add(self.unplanned.pop(event.workflow, ()))
                else:
                    self.unplanned.setdefault(event.workflow, []).append(event)
            elif isinstance(event, events.OfAttempt):
                attempts = _job(workflow, event.job).attempts
                if event.attempt not in attempts:
                    attempts[event.attempt] = Attempt(event.job, event.attempt)
                _apply_to_attempt(attempts[event.attempt], event)
                self.touched.add((event.workflow, event.job))
            else:
                _apply_to_workflow(workflow, event)

    def tops(self) -> list[Workflow]:
        """Return the workflows that are below no other known one."""
        tops = []
        for workflow in self.workflows.values():
            above = {workflow.plan.parent, workflow.plan.root} - {workflow.id}
            if not any(name in self.workflows for name in above):
                tops.append(workflow)
        return tops

    def family(self, top: Workflow) -> list[Workflow]:
        return family(self.workflows, top)

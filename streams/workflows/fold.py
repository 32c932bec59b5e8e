"""Fold events into workflows. An event that comes again, or late, leaves the same result."""

from collections.abc import Iterable

from poolstream.core.workflows import events
from poolstream.core.workflows.events import Event
from poolstream.core.workflows.model import Attempt, Job, Workflow, family


def _job(workflow: Workflow, name: str) -> Job:
    return workflow.jobs.get(name) or workflow.jobs.setdefault(name, Job(name))


def _to_attempt(attempt: Attempt, event: events.OfAttempt) -> None:
    match event:
        case events.State():
            attempt.states.setdefault(event.state, set()).add(event)
        case events.Invocation():
            attempt.invocations[event.number] = event
        case events.Submitting():
            attempt.submitting = event
        case events.Placed():
            attempt.placed = event if attempt.placed is None or event.time > attempt.placed.time else attempt.placed
        case events.Finished():
            attempt.finished = event
        case events.Judged():
            attempt.verdict = event.exit_code
        case events.Spawned():
            attempt.child = event.child


def _to_workflow(workflow: Workflow, event: Event) -> None:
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
            workflow.ends.add(event)
        case events.Planned():
            workflow.plan = event


class Fold:
    def __init__(self) -> None:
        self.workflows: dict[str, Workflow] = {}
        self.unplanned: dict[str, list[Event]] = {}  # these wait for their workflow's first event
        self.touched: set[tuple[str, str]] = set()  # workflow and job, for each attempt that had an event

    def add(self, some: Iterable[Event]) -> None:
        for event in some:
            if (workflow := self.workflows.get(event.workflow)) is None:
                if isinstance(event, events.Planned):
                    self.workflows[event.workflow] = Workflow(event)
                    self.add(self.unplanned.pop(event.workflow, ()))
                else:
                    self.unplanned.setdefault(event.workflow, []).append(event)
            elif isinstance(event, events.OfAttempt):
                attempts = _job(workflow, event.job).attempts
                if event.attempt not in attempts:
                    attempts[event.attempt] = Attempt(event.job, event.attempt)
                _to_attempt(attempts[event.attempt], event)
                self.touched.add((event.workflow, event.job))
            else:
                _to_workflow(workflow, event)

    def tops(self) -> list[Workflow]:
        """The workflows that are below no other known one."""
        return [
            workflow
            for workflow in self.workflows.values()
            if not ({workflow.plan.parent, workflow.plan.root} - {workflow.id}) & self.workflows.keys()
        ]

    def family(self, top: Workflow) -> list[Workflow]:
        return family(self.workflows, top)

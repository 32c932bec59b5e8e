"""What is known of a workflow, and of its jobs' attempts."""

import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from poolstream.core.workflows.events import (
    PRE_SCRIPT,
    SUB_WORKFLOW_TYPES,
    Ended,
    Finished,
    Invocation,
    Placed,
    Planned,
    Started,
    State,
    Submitting,
    TaskDeclared,
)

_GRID = ("GRID_SUBMIT", "GLOBUS_SUBMIT")
# Where an attempt with no exit code is, after each state. The other states don't move it.
_PHASES = {
    **dict.fromkeys(("PRE_SCRIPT_STARTED", "PRE_SCRIPT_TERMINATED", "PRE_SCRIPT_SUCCESS"), "pre_script"),
    **dict.fromkeys(("SUBMIT", *_GRID, "JOB_EVICTED", "JOB_RELEASED"), "idle"),
    "EXECUTE": "running",
    "JOB_HELD": "held",
    **dict.fromkeys(("JOB_TERMINATED", "JOB_ABORTED", "POST_SCRIPT_STARTED", "POST_SCRIPT_TERMINATED"), "post_script"),
}
SAME_END_SECONDS = 60  # by which two files may differ over the time of a run's end
JOB_STATES = ("waiting", "pre_script", "idle", "running", "held", "post_script", "succeeded", "failed")


def sum_of_known(values: Iterable[float | None]) -> float | None:
    """The sum of the known values, whatever their order, or None if there are none."""
    known = [value for value in values if value is not None]
    return math.fsum(known) if known else None


def seconds_between(start: float | None, end: float | None) -> float | None:
    return None if start is None or end is None else end - start


def exit_code_of(status: int) -> int:
    """From a wait status to an exit code; a signal is negative, and -128 is a failure to run."""
    if status < 0:
        return -128
    signal = status & 127
    if signal:
        return -signal
    return status >> 8


class StateChange(NamedTuple):
    """An attempt's entry into a state. Changes sort in the order in which they happened."""

    time: float
    sequence: int
    state: str


class Bar(NamedTuple):
    """A bar of a Gantt chart, in seconds."""

    start: float | None
    length: float | None


@dataclass(slots=True, eq=False)
class Attempt:
    """One try of a job, from its PRE script to its POST script."""

    job: str
    number: int  # counts over the whole workflow
    states: dict[str, set[State]] = field(default_factory=dict)
    invocations: dict[int, Invocation] = field(default_factory=dict)
    submitting: Submitting | None = None
    placed: Placed | None = None
    finished: Finished | None = None
    verdict: int | None = None  # the wait status of its POST script
    child: str | None = None  # the sub-workflow that it ran

    def times(self, *states: str) -> list[float]:
        """Return every time at which it entered one of these states."""
        times = []
        for state in states:
            for event in self.states.get(state, ()):
                times.append(event.time)
        return times

    def changes_to(self, states: Container[str]) -> list[StateChange]:
        """Return its entries into any of these states, in no particular order."""
        changes = []
        for state, events in self.states.items():
            if state in states:
                for event in events:
                    changes.append(StateChange(event.time, event.sequence, state))
        return changes

    def first(self, *states: str) -> float | None:
        return min(self.times(*states), default=None)

    def last(self, *states: str) -> float | None:
        return max(self.times(*states), default=None)

    @property
    def start(self) -> float | None:
        return self.first(*self.states)

    @property
    def end(self) -> float | None:
        """The time of its latest state, so far."""
        return self.last(*self.states)

    @property
    def outcome(self) -> int | None:
        """Its wait status, where the POST script has the last word; None while it is under way."""
        if self.verdict is not None:
            return self.verdict
        return self.finished.exit_code if self.finished else None

    @property
    def state(self) -> str:
        if self.outcome is not None:
            return "failed" if self.outcome else "succeeded"
        changes = self.changes_to(_PHASES)
        if not changes:
            return "idle"
        return _PHASES[max(changes).state]

    @property
    def main_invocations(self) -> list[Invocation]:
        """The job's own invocations. Those of its scripts have negative numbers."""
        return [invocation for number, invocation in self.invocations.items() if number >= 0]

    @property
    def exit_code(self) -> int | None:
        """The worst of the job's own and its PRE script's."""
        statuses = [invocation.exit_code for number, invocation in self.invocations.items() if number >= PRE_SCRIPT]
        return exit_code_of(max(statuses)) if statuses else None

    @property
    def site(self) -> str | None:
        if self.finished and self.finished.site:
            return self.finished.site
        if self.submitting and self.submitting.site:
            return self.submitting.site
        return None

    @property
    def host(self) -> str | None:
        return self.placed.host if self.placed else None

    @property
    def multiplier(self) -> int:
        return 1 if self.finished is None or self.finished.multiplier is None else self.finished.multiplier

    @property
    def runtime(self) -> float | None:
        return self.finished.runtime if self.finished else None

    @property
    def queue_time(self) -> float | None:
        return seconds_between(self.first("SUBMIT"), self.first("EXECUTE", *_GRID))

    @property
    def resource_time(self) -> float | None:
        return seconds_between(self.first(*_GRID), self.first("EXECUTE"))

    @property
    def post_time(self) -> float | None:
        return seconds_between(self.last("POST_SCRIPT_STARTED", "JOB_TERMINATED"), self.first("POST_SCRIPT_TERMINATED"))

    def bars(self, measured: bool = True) -> dict[str, Bar]:
        """The bars of a Gantt chart. `measured` is the workflow's."""

        def bar(start: float | None, end: float | None) -> Bar:
            return Bar(start, seconds_between(start, end))

        invocations = self.main_invocations if measured else []
        kickstart_start = min((invocation.start for invocation in invocations), default=None)
        kickstart_length = sum_of_known(invocation.duration for invocation in invocations)
        terminated = self.first("JOB_TERMINATED")
        return {
            "attempt": bar(self.start, self.end),
            "pre_script": bar(self.first("PRE_SCRIPT_STARTED"), self.first("PRE_SCRIPT_TERMINATED")),
            "condor_job": bar(self.first("SUBMIT"), terminated),
            "resource_delay": bar(self.last(*_GRID), self.first("EXECUTE")),
            "runtime": bar(self.last("EXECUTE", "SUBMIT"), terminated),
            "kickstart": Bar(kickstart_start, kickstart_length),
            "post_script": Bar(self.last("POST_SCRIPT_STARTED", "JOB_TERMINATED"), self.post_time),
        }


@dataclass(slots=True, eq=False)
class Job:
    name: str
    type: str = "compute"
    attempts: dict[int, Attempt] = field(default_factory=dict)

    @property
    def is_sub_workflow(self) -> bool:
        return self.type in SUB_WORKFLOW_TYPES

    @property
    def tries(self) -> list[Attempt]:
        return [self.attempts[number] for number in sorted(self.attempts)]

    @property
    def latest(self) -> Attempt | None:
        return self.attempts[max(self.attempts)] if self.attempts else None

    @property
    def state(self) -> str:
        return self.latest.state if self.latest else "waiting"


@dataclass(slots=True, eq=False)
class Workflow:
    plan: Planned
    starts: set[Started] = field(default_factory=set)
    ends: set[Ended] = field(default_factory=set)
    jobs: dict[str, Job] = field(default_factory=dict)
    tasks: dict[str, TaskDeclared] = field(default_factory=dict)
    job_of_task: dict[str, str] = field(default_factory=dict)
    job_edges: set[tuple[str, str]] = field(default_factory=set)  # parent, child
    task_edges: set[tuple[str, str]] = field(default_factory=set)

    @property
    def id(self) -> str:
        return self.plan.workflow

    @property
    def has_kickstart(self) -> bool:
        """Whether kickstart has timed its invocations on the execute hosts."""
        return self.plan.system == "pegasus"

    def add_end(self, end: Ended) -> None:
        """An end that stood in for missing events gives way to the run's own, if they come after all."""
        ends = self.ends | {end}
        last_own = max((one.time for one in ends if not one.events_missing), default=0)
        self.ends = {one for one in ends if not one.events_missing or one.time > last_own + SAME_END_SECONDS}

    @property
    def events_missing(self) -> bool:
        """Whether it is over, and its events stop before that, so that its figures are low."""
        return self.ending is not None and self.ending.events_missing

    @property
    def ending(self) -> Ended | None:
        """How its latest run ended, if it has."""
        last = max(self.ends, key=lambda end: (end.restarts, end.time, end.status or 0), default=None)
        if last is None:
            return None
        for start in self.starts:
            if (start.restarts, start.time) > (last.restarts, last.time):
                return None
        return last

    @property
    def state(self) -> str:
        if ending := self.ending:
            return "failed" if ending.status else "succeeded"
        return "running" if self.starts else "planned"

    @property
    def restarts(self) -> int:
        return max([0, *(start.restarts for start in self.starts), *(end.restarts for end in self.ends)])

    @property
    def wall_time(self) -> float | None:
        """Without the gaps between its runs. Unknown while a run has no end."""
        if not self.starts or len(self.starts) != len(self.ends):
            return None
        return math.fsum([*(end.time for end in self.ends), *(-start.time for start in self.starts)])

    def attempts(self) -> Iterator[Attempt]:
        for job in self.jobs.values():
            yield from job.attempts.values()


def family(workflows: dict[str, Workflow], top: Workflow) -> list[Workflow]:
    """Return a workflow, and then all those below it, in the order in which they were planned."""
    children: dict[str, list[Workflow]] = {}
    for workflow in workflows.values():
        plan = workflow.plan
        parent_id = plan.parent if plan.parent in workflows else plan.root
        children.setdefault(parent_id, []).append(workflow)
    found = [top]
    for parent in found:  # the list grows as the loop goes
        found += [child for child in children.pop(parent.id, ()) if child is not top]
    return [top, *sorted(found[1:], key=lambda workflow: (workflow.plan.time, workflow.id))]

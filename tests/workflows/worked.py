"""Small workflows, written out state by state."""

from poolstream.core.workflows import events
from poolstream.streams.workflows.fold import Fold

START = 1_780_000_000
_STATES = {
    "pre": "PRE_SCRIPT_STARTED", "pre_end": "PRE_SCRIPT_TERMINATED", "submit": "SUBMIT", "grid": "GRID_SUBMIT",
    "run": "EXECUTE", "evicted": "JOB_EVICTED", "held": "JOB_HELD", "released": "JOB_RELEASED", "end": "JOB_TERMINATED",
    "post": "POST_SCRIPT_STARTED", "post_end": "POST_SCRIPT_TERMINATED",
}  # fmt: skip


class Worked:
    """`edges` is like "a>b b>c". `runs` holds each run's start and, if it has one, its end."""

    def __init__(self, name="top", edges="", runs=((0, 100),), types=None, **plan):
        self.name, self.attempts = name, 0
        self.events = [events.Planned(name, START, **{"root": "top", "label": name} | plan)]
        self.events += [events.JobDeclared(name, job, kind) for job, kind in (types or {}).items()]
        self.events += [events.JobEdge(name, *edge.split(">")) for edge in edges.split()]
        for restarts, (start, *end) in enumerate(runs):
            self.events.append(events.Started(name, START + start, restarts))
            self.events += [events.Ended(name, START + time, restarts, 0) for time in end]

    def ran(self, job, states, status=0, child=None, host=None, task=None):
        """`states` is like "submit=1 run=5 end=9". With None as its status, the attempt has no result."""
        self.attempts += 1
        ids, times = (self.name, job, self.attempts), {}
        for sequence, word in enumerate(states.split()):
            state, _, time = word.partition("=")
            times[state] = START + float(time)
            self.events.append(events.State(*ids, _STATES[state], times[state], sequence))
        if status is not None:
            self.events.append(events.Finished(*ids, status, site=host))
        if child:
            self.events.append(events.Spawned(*ids, child))
        if host:
            self.events.append(events.Placed(*ids, host))
        if task:
            self.events += [events.TaskDeclared(self.name, task, task), events.TaskMapped(self.name, task, job)]
            self.events.append(events.Invocation(*ids, 1, task, times["run"] + 1, 3, status, task))
        return self


def folded(*worked):
    fold = Fold()
    fold.add(event for one in worked for event in one.events)
    return fold.family(fold.workflows[worked[0].name])

"""A DAGMan run, with its sub-DAGs, as events."""

import hashlib
import os
import uuid
from dataclasses import dataclass
from pathlib import Path

import msgspec

from poolstream.core.errors import Failure
from poolstream.core.workflows import events
from poolstream.core.workflows.events import Event
from poolstream.producers.workflows.dagman.access import log_tail, open_regular, owner_of
from poolstream.producers.workflows.dagman.attempts import Attempts
from poolstream.producers.workflows.dagman.clock import Anchor, Clock, anchor
from poolstream.producers.workflows.dagman.dag_file import Tolerance
from poolstream.producers.workflows.dagman.folder import Folder
from poolstream.producers.workflows.dagman.graph import DagGraph
from poolstream.producers.workflows.dagman.job_log import JobLog
from poolstream.producers.workflows.dagman.log import DagmanLog, Launch
from poolstream.producers.workflows.dagman.own_job import unlogged_ends
from poolstream.producers.workflows.dagman.submit import Descriptions
from poolstream.producers.workflows.dagman.survey import logs_from
from poolstream.producers.workflows.dagman.zone import anchor_of
from poolstream.producers.workflows.reader import Warn, signature_of

_IDS = uuid.UUID("6f1d3c52-8a47-4b0e-9d35-c2e7a90b14f8")
_DEEPEST = 40


@dataclass(eq=False)
class _Submission:
    """One workflow: a launch, and the rescue runs and recoveries that follow it."""

    plan: events.Planned
    attempts: Attempts
    launch: Launch  # the latest
    graph: DagGraph
    clock: Clock
    restarts: int = 0
    ended: bool = False


Callers = dict[int, _Submission]  # for the cluster of a sub-DAG's DAGMan, the workflow that submitted it


def _text(name: str) -> str:
    """A file's name need not be UTF-8, and an event must be."""
    return name.encode(errors="replace").decode()


def _continues(launch: Launch, former: Launch) -> bool:
    if launch.rescued_from or launch.recovers or (launch.cluster == former.cluster and not former.is_over):
        return True
    # One that fails before it looks for a rescue file must not come between a run and its next rescue.
    return launch.total_nodes is None and bool(launch.exit_code) and former.exit_code != 0


def _start_of_last_submission(launches: list[Launch]) -> int:
    """Return the index of the last launch that is neither a rescue run nor a recovery."""
    for index in reversed(range(1, len(launches))):
        if not _continues(launches[index], launches[index - 1]):
            return index
    return 0


def _nearest_anchor(anchors: list[Anchor | None], index: int) -> Anchor | None:
    """Return a launch's own anchor, else that of the next launch that has one, else that of the last before it."""
    for candidate in [*anchors[index:], *reversed(anchors[:index])]:
        if candidate:
            return candidate
    return None


class DagRun:
    """`path` is DAGMan's log. Of a DAG that a user has `named`, the latest submission is read, even a sub-DAG's."""

    def __init__(self, path: Path, named: bool = False, above: tuple[str, ...] = ()) -> None:
        self.path = path
        self._named = named
        self._lineage = (*above, os.path.realpath(path))
        self._graph: DagGraph | None = None
        self._children: dict[Path, DagRun] = {}
        self._forget()

    def _forget(self) -> None:
        """Start again from the first line of the log."""
        self._tail = log_tail()
        self._log = DagmanLog()
        self._jobs = JobLog()
        self._submissions: list[_Submission] = []
        self._taken = 0  # launches
        self._written: Anchor | None = None
        self._sub_dags: dict[Path, Callers] = {}
        self._warned: set[str] = set()
        self._children.clear()

    def _child(self, path: Path) -> "DagRun | None":
        if path not in self._children:
            if len(self._lineage) > _DEEPEST or "\0" in str(path) or os.path.realpath(path) in self._lineage:
                return None
            self._children[path] = DagRun(path, above=self._lineage)
        return self._children[path]

    def _graph_of(self, launch: Launch) -> DagGraph:
        folder = Folder(self.path, launch)
        if self._graph is None or not self._graph.is_of(folder):
            self._graph = DagGraph(folder)
        return self._graph

    def signature(self) -> str:
        return hashlib.sha256(signature_of(logs_from(self.path)).encode()).hexdigest()[:32]

    def read(self, warn: Warn) -> list[Event]:
        try:
            self._follow()
        except OSError as error:
            raise Failure(f"can't read {self.path}: {error.strerror}") from None
        launches = self._log.launches
        if self._named and not self._taken:
            self._taken = _start_of_last_submission(launches)
        if self._named and not launches:
            raise Failure(f"{self.path} shows no DAGMan that has started, in lines that begin with a date and a time")
        faults = list[str]()
        found = self._events(None, faults.append)
        for fault in dict.fromkeys(fault for fault in faults if fault not in self._warned):
            warn(fault)
        self._warned.update(faults)
        return found

    def _follow(self) -> None:
        with open_regular(self.path, owner_of(self.path)) as file:
            if self._tail.was_replaced(file):
                self._forget()
            status = os.fstat(file.fileno())
            self._log.add(self._tail.lines(file, status.st_size))
        self._written = anchor(self._log.stamps.now, status.st_mtime, 3)

    def _events(self, callers: Callers | None, warn: Warn) -> list[Event]:
        if self._log.has_undated_launch:
            warn(f"{self.path}: a run is left out, as its lines don't begin with a date; see LOGS_USE_TIMESTAMP")
        if not self._log.launches:
            return []
        # It is read second, so it has every event that DAGMan's log reports.
        changed = self._read_jobs(Folder(self.path, self._log.launches[-1]), warn)
        found = self._progress()
        for launch, known in self._new_launches(callers):
            found += self._begin(launch, known, callers[launch.cluster or 0] if callers else None, warn)
            found += self._progress()
        for submission in self._submissions:
            found += submission.attempts.take(self._jobs.usage, changed)
            if submission.attempts.lacks_events:
                warn(f"{self.path}: jobs are left out, as their events are missing; DAGMAN_VERBOSITY must be 3")
        # Ends come last, so that whoever sees one has all that went before.
        ends = [event for event in found if isinstance(event, events.Ended)]
        return [event for event in found if not isinstance(event, events.Ended)] + self._events_of_sub_dags(warn) + ends

    def _read_jobs(self, folder: Folder, warn: Warn) -> set[int]:
        try:
            return self._jobs.read(folder.node_log, folder.owner)
        except FileNotFoundError:
            return set()
        except OSError as error:
            warn(f"{self.path}: hosts and usage are left out, as its node log can't be read: {error.strerror}")
            return set()

    def _is_ours(self, launch: Launch, callers: Callers | None) -> bool:
        """One DAG may have run both on its own and below another."""
        if callers is not None:
            return launch.cluster in callers
        return self._named or not launch.is_sub_dag

    def _new_launches(self, callers: Callers | None) -> list[tuple[Launch, Anchor | None]]:
        """A sub-DAG's launch waits until the log above shows it, and is passed over once a later one is shown."""
        launches = self._log.launches
        new = []
        for index in range(self._taken, len(launches)):
            if self._is_ours(launches[index], callers):
                new.append(launches[index])
                self._taken = index + 1
        anchors = []
        for launch in new:
            written = self._written if launch is launches[-1] else None
            anchors.append(anchor_of(launch, Folder(self.path, launch), self._jobs, written))
        return [(launch, _nearest_anchor(anchors, index)) for index, launch in enumerate(new)]

    def _plan(self, launch: Launch, graph: DagGraph, time: int, caller: _Submission | None) -> events.Planned:
        folder = graph.folder
        own = str(uuid.uuid5(_IDS, ascii((folder.dag_name, launch.start.local, launch.cluster, launch.pid))))
        plan = events.Planned(
            own,
            time,
            own,
            system="dagman",
            label=_text(Path(folder.dag_name).stem),
            user=_text(folder.user()),
            submit_hostname=folder.submit_host(),
            submit_dir=_text(folder.original),
            dag_file_name=_text(folder.dag_name),
        )
        plan = graph.planning.applied_to(plan)
        if caller:
            return msgspec.structs.replace(plan, root=caller.plan.root, parent=caller.plan.workflow)
        return msgspec.structs.replace(plan, root=plan.workflow, parent=None)

    def _begin(self, launch: Launch, known: Anchor | None, caller: _Submission | None, warn: Warn) -> list[Event]:
        graph = self._graph_of(launch)
        found: list[Event] = []
        offset = graph.planning.utc_offset
        if known is None and offset is not None:
            known = Anchor(launch.start, offset)
        clock = Clock(launch.start, known)
        time = clock.epoch(launch.start)
        current = self._submissions[-1] if self._submissions else None
        parent = caller.plan.workflow if caller else None
        goes_on = False
        if current and current.plan.parent == parent:
            # In a Pegasus folder, every launch belongs to the one workflow that was planned there.
            goes_on = _continues(launch, current.launch) or bool(graph.planning)
        if current:
            stopped = current.clock.epoch(current.launch.last)
            current.attempts.resume(goes_on and launch.recovers, stopped)
            if not current.ended:  # it crashed, or was held
                found.append(events.Ended(current.plan.workflow, stopped, current.restarts, None if goes_on else 1))
        if current and goes_on:
            current.launch = launch
            current.graph = graph
            current.clock = clock
            current.ended = False
            current.restarts += 1
        else:
            plan = self._plan(launch, graph, time, caller)
            current = _Submission(plan, Attempts(plan.workflow), launch, graph, clock)
            self._submissions.append(current)
            found.append(plan)
        workflow = current.plan.workflow
        attempts = current.attempts
        found.append(events.Started(workflow, time, current.restarts))
        if caller:
            found.append(caller.attempts.spawned(launch.cluster or 0, workflow))
        # The files may have been edited since an earlier launch read them.
        if launch is self._log.launches[-1]:
            found += graph.declarations(workflow, launch, warn)
        elif graph.matches(launch):
            found += graph.declarations(workflow, launch, lambda _: None)
        attempts.nodes = graph.dag.nodes
        attempts.tolerance = Tolerance(launch.failure_tolerance)
        attempts.describe = Descriptions(graph.folder).of
        attempts.mark_done(graph.done_nodes(launch), launch.done_nodes, time)
        return found

    def _progress(self) -> list[Event]:
        """Take the new entries of the latest launch, and return its end if it has come."""
        if not self._submissions or self._submissions[-1].ended:
            return []
        current = self._submissions[-1]
        launch = current.launch
        for entry in launch.entries:
            current.attempts.add(entry, current.clock.epoch(entry.stamp))
            if entry.what == "SUBMIT" and entry.job[0] in current.attempts.by_cluster:
                for path in current.graph.logs_of(entry.node):
                    self._sub_dags.setdefault(path, {})[entry.job[0]] = current
        launch.entries.clear()
        status = self._final_status(current)
        if status is None:
            return []
        current.ended = True
        time = current.clock.epoch(launch.last)
        current.attempts.abandon(time)
        return [events.Ended(current.plan.workflow, time, current.restarts, status)]

    def _final_status(self, submission: _Submission) -> int | None:
        """Return the wait status of a submission's latest launch, if the schedd won't start that DAGMan again."""
        launch = submission.launch
        if launch.is_over:
            return (launch.exit_code or 0) << 8
        folder = submission.graph.folder
        return unlogged_ends(folder.beside(".dagman.log"), folder.owner).get(launch.cluster or 0)

    def _events_of_sub_dags(self, warn: Warn) -> list[Event]:
        found = list[Event]()
        for path, callers in self._sub_dags.items():
            child = self._child(path)
            if child is None:
                continue
            try:
                child._follow()
            except OSError as error:
                has_run = any(caller.attempts.has_run(cluster) for cluster, caller in callers.items())
                if has_run or not isinstance(error, FileNotFoundError):
                    name = f"the sub-DAG that ran as job {min(callers)}"
                    warn(f"{self.path}: {name} is left out, as its log can't be read: {error.strerror}")
                continue
            found += child._events(callers, warn)
        return found

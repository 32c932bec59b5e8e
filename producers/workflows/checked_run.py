"""A Pegasus run, checked against DAGMan's log. monitord may die while DAGMan goes on, and its events just stop."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from poolstream.core.workflows import events
from poolstream.core.workflows.events import Event
from poolstream.core.workflows.model import SAME_END_SECONDS, Workflow
from poolstream.producers.workflows.dagman import LOG_SUFFIX
from poolstream.producers.workflows.dagman.access import log_tail, open_regular, owner_of
from poolstream.producers.workflows.dagman.clock import Anchor, Clock, LogTime, anchor
from poolstream.producers.workflows.dagman.log import DagmanLog, Launch, LogEntry
from poolstream.producers.workflows.dagman.pegasus import read_braindump
from poolstream.producers.workflows.reader import RunReader, Warn, signature_of

# How far a healthy monitord may be behind DAGMan. It sleeps between its looks at the log.
_PATIENCE_SECONDS = 300
_REMEDY = "`pegasus-monitord --replay` on that log writes them again"


class _Submit(NamedTuple):
    cluster: int
    stamp: LogTime


class _LogReader:
    """Follows one DAGMan log, and keeps the jobs that were submitted after the last one that monitord told of."""

    def __init__(self, path: Path, owner: int) -> None:
        self.path = path
        self._owner = owner
        self._start_over()

    def _start_over(self) -> None:
        self._tail = log_tail()
        self._log = DagmanLog()
        self.untold: list[_Submit] = []
        self._anchor: Anchor | None = None

    @property
    def launch(self) -> Launch | None:
        """The latest DAGMan, unless another is just starting."""
        if self._log.starting or not self._log.launches:
            return None
        return self._log.launches[-1]

    @property
    def restarts(self) -> int:
        return len(self._log.launches) - 1

    def has_ended_as(self, told: events.Ended | None) -> bool:
        """Say whether the end that monitord told of is that of the latest DAGMan."""
        launch = self._log.launches[-1]
        if told is None or self.untold or bool(told.status) != bool(launch.exit_code):
            return False
        # With no time zone for the log, the times can't be compared.
        return self._anchor is None or self.epoch(launch.last) <= told.time + SAME_END_SECONDS

    def follow(self, told: dict[int, float | None]) -> None:
        """`told` has the clusters that monitord's events name, with the times of their submission. Raise OSError."""
        with open_regular(self.path, self._owner) as file:
            if self._tail.was_replaced(file):
                self._start_over()
            self._log.add(self._tail.lines(file))
        submits = self.untold
        for launch in self._log.launches:
            submits += [_Submit(entry.job[0], entry.stamp) for entry in launch.entries if _is_a_submit(entry)]
            launch.entries.clear()
        self.untold = []
        for submit in submits:
            if submit.cluster in told:
                self.untold.clear()
                self._anchor = anchor(submit.stamp, told[submit.cluster], 60) or self._anchor
            else:
                self.untold.append(submit)

    def epoch(self, stamp: LogTime) -> int:
        """A submission that both files have gives the log's time zone."""
        return Clock(stamp, self._anchor).epoch(stamp)


def _is_a_submit(entry: LogEntry) -> bool:
    return entry.what == "SUBMIT" and entry.job[0] > 0 and not entry.replayed  # a NOOP node's cluster is 0


def _has_been_quiet(log: Path) -> bool:
    try:
        return time.time() - os.stat(log).st_mtime > _PATIENCE_SECONDS
    except OSError:
        return False


class CheckedRun:
    """The RunReader for monitord's events, with a warning if they stop early, and the run's end if they lack it.

    `folder` is the submit folder, and `logs` are the DAGMan logs in it. A `patient` reader gives monitord time to catch
    up with a DAGMan that has just ended.
    """

    def __init__(self, measured: RunReader, folder: Path, logs: list[Path], patient: bool) -> None:
        self.path = measured.path
        self._measured = measured
        self._folder = folder
        self._logs = logs
        self._patient = patient
        self._workflows: dict[str, Workflow] = {}  # with just their starts and ends
        self._submitted: dict[tuple[str, int], float] = {}  # by workflow and attempt
        self._clusters: dict[tuple[str, int], int] = {}  # the same
        self._declared: set[tuple[str, str]] = set()  # workflow and job
        self._finished: set[tuple[str, str]] = set()
        self._readers: dict[str, _LogReader | None] = {}  # by root workflow

    def signature(self) -> str:
        # Patience runs out with no change to any file.
        quiet = [str(_has_been_quiet(log)) for log in self._logs]
        return " ".join([self._measured.signature(), signature_of(self._logs), *quiet]).strip()

    def read(self, warn: Warn) -> list[Event]:
        found = self._measured.read(warn)
        self._note(found)
        for workflow in self._workflows.values():
            if workflow.plan.root == workflow.id:
                found += self._check_root(workflow, warn)
            else:
                self._check_sub_workflow(workflow, warn)
        return found

    def _note(self, found: list[Event]) -> None:
        for event in found:
            if isinstance(event, events.Planned):
                self._workflows.setdefault(event.workflow, Workflow(event))
        for event in found:
            if isinstance(event, events.State) and event.state == "SUBMIT":
                self._submitted[event.workflow, event.attempt] = event.time
            elif isinstance(event, events.JobDeclared):
                self._declared.add((event.workflow, event.job))
            elif isinstance(event, events.Finished):
                self._finished.add((event.workflow, event.job))
            elif isinstance(event, events.Submitting):
                cluster = (event.condor_id or "").partition(".")[0]
                if cluster.isdecimal() and len(cluster) <= 10:
                    self._clusters[event.workflow, event.attempt] = int(cluster)
            elif isinstance(event, events.Started) and event.workflow in self._workflows:
                self._workflows[event.workflow].starts.add(event)
            elif isinstance(event, events.Ended) and event.workflow in self._workflows:
                self._workflows[event.workflow].add_end(event)

    def _check_sub_workflow(self, workflow: Workflow, warn: Warn) -> None:
        root = self._workflows.get(workflow.plan.root)
        if root and root.state == "succeeded" and workflow.state == "running":
            warn(f"{self.path}: the events of the sub-workflow {workflow.id} end before its run did")

    def _reader_for(self, plan: events.Planned) -> _LogReader | None:
        """Many runs have DAGs of one name, so a log counts only where no braindump gives it to another run."""
        owner = owner_of(self.path)
        name = os.path.basename(plan.dag_file_name) + LOG_SUFFIX
        for folder in (self._folder, Path(plan.submit_dir)):
            log = folder / name
            if not os.path.isfile(log):
                continue
            planned_here = read_braindump(log, owner).get("wf_uuid")
            if planned_here == plan.workflow or (planned_here is None and folder is self._folder):
                return _LogReader(log, owner)
        return None

    def _follow_log(self, root: Workflow) -> _LogReader | None:
        reader = self._readers.get(root.id) or self._reader_for(root.plan)
        self._readers[root.id] = reader
        if reader is None:
            return None
        told = {cluster: self._submitted.get(key) for key, cluster in self._clusters.items() if key[0] == root.id}
        try:
            reader.follow(told)
        except OSError:
            return None  # the events stand without the log, which only serves to check them
        if not told and any(workflow == root.id for workflow, _ in self._submitted):
            reader.untold.clear()  # these events name no clusters, so nothing can be compared
        return reader

    def _check_root(self, root: Workflow, warn: Warn) -> list[Event]:
        """Warn if DAGMan has got further than the events. Return the run's end, if that is among what they lack."""
        if root.state == "succeeded" and self._declared <= self._finished:  # there is nothing more to tell
            return []
        reader = self._follow_log(root)
        launch = reader.launch if reader else None
        if reader is None or launch is None:
            return []
        overdue = time.time() - _PATIENCE_SECONDS
        if not launch.is_over:
            if reader.untold and reader.epoch(reader.untold[0].stamp) < overdue:
                warn(f"{self.path}: the events have stopped, while {reader.path.name} goes on; {_REMEDY}")
            return []

        if reader.has_ended_as(root.ending):
            return []
        ended = reader.epoch(launch.last)
        if self._patient and ended > overdue and not _has_been_quiet(reader.path):
            return []
        outcome = "failed" if launch.exit_code else "succeeded"
        warn(f"{self.path}: the events end before the run did, which {outcome} by {reader.path.name}; {_REMEDY}")
        restarts = max(root.restarts, reader.restarts)
        newest = max([ended, *(start.time for start in root.starts)])
        return [events.Ended(root.id, newest, restarts, (launch.exit_code or 0) << 8, events_missing=True)]

"""From the entries of DAGMan's log to one workflow's attempts. Their numbers depend on that log alone."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from poolstream.core.workflows import events
from poolstream.core.workflows.events import Event
from poolstream.producers.workflows.dagman.dag_file import Node, Tolerance
from poolstream.producers.workflows.dagman.job_log import ProcUsage
from poolstream.producers.workflows.dagman.log import LogEntry
from poolstream.producers.workflows.dagman.submit import NOOP_TRANSFORMATION, Description

_ABORTED = 1  # Pegasus's status for a job that was removed, or could not be submitted
_EVICTIONS = ("JOB_EVICTED", "SHADOW_EXCEPTION", "JOB_RECONNECT_FAILED")
_PLAIN_STATES = ("GRID_SUBMIT", "GLOBUS_SUBMIT", "GLOBUS_SUBMIT_FAILED", "JOB_HELD", "JOB_RELEASED")


@dataclass(slots=True, eq=False)
class _Proc:
    start: int | None = None  # the latest
    end: int | None = None
    status: int | None = None


@dataclass(slots=True, eq=False)
class _NodeAttempt:
    """One try of a node: its PRE script, its job and its POST script. `status` is the job's, `verdict` the POST's."""

    job: str
    number: int
    node: Node | None
    states: int = 0
    cluster: int | None = None
    description: Description | None = None  # known once it is submitted
    procs: dict[int, _Proc] = field(default_factory=dict)
    starts: list[tuple[int, int]] = field(default_factory=list)  # proc and time
    queued: int = 0  # procs that have no result
    running: set[int] | None = None
    more_procs: bool = False  # late materialization may add some
    heard: int = 0  # HTCondor's events
    to_replay: int = 0  # those of them that a recovering DAGMan has yet to report again
    script_start: int | None = None
    post_end: int | None = None
    awaits_post: bool = False
    failure: int = 0  # that of the first proc to fail
    end: int | None = None
    status: int | None = None
    verdict: int | None = None
    dismissed: bool = False  # it served the other nodes, and DAGMan removed it once they were over

    @property
    def serves_others(self) -> bool:
        return self.node is not None and self.node.command in ("SERVICE", "PROVISIONER")

    @property
    def is_over(self) -> bool:
        return self.verdict is not None or (self.status is not None and not self.awaits_post)


class Attempts:
    """Is given the log's entries with `add`, and hands out the events that follow from them with `take`."""

    def __init__(self, workflow: str) -> None:
        self.workflow = workflow
        self.nodes: dict[str, Node] = {}
        self.describe: Callable[[Node], Description] = lambda _: Description()
        self.by_cluster: dict[int, _NodeAttempt] = {}
        self.lacks_events = False
        self.tolerance = Tolerance(0)  # of the nodes that have none of their own
        self._is_stopping = False  # from then on, DAGMan may remove its jobs
        self._count = 0
        self._latest: dict[str, _NodeAttempt] = {}
        self._by_job: dict[tuple[str, int, int], _NodeAttempt] = {}
        self._submitting: _NodeAttempt | None = None
        self._subject: dict[str, _NodeAttempt | None] = {}  # of each node's latest event, which may be a replay
        self._changed: dict[_NodeAttempt, None] = {}
        self._events: list[Event] = []

    def resume(self, recovers: bool, stopped: int) -> None:
        """A new DAGMan takes over from one that was last heard of at `stopped`."""
        self._is_stopping = False
        if not recovers:
            self.abandon(stopped)
            self._by_job.clear()
        for attempt in self._latest.values():
            attempt.to_replay = attempt.heard

    def _has_succeeded(self, name: str) -> bool:
        last = self._latest.get(name)
        if not last:
            return False
        outcome = last.status if last.verdict is None else last.verdict
        return outcome == 0

    def mark_done(self, names: list[str], count: int, time: int) -> None:
        """The files name the nodes that DAGMan takes as done. The log gives their count, and so the numbers to use."""
        following = self._count + count
        if len(names) == count:
            for name in names:
                if not self._has_succeeded(name):
                    self._set_job_status(self._new_attempt(name), time, 0)
        self._count = following

    def abandon(self, time: int) -> None:
        """DAGMan removes its jobs and kills its scripts as it exits, and logs no end for them."""
        for attempt in [attempt for attempt in self._latest.values() if not attempt.is_over]:
            status = 0 if attempt.serves_others else _ABORTED
            if attempt.status is None:
                for proc in attempt.procs.values():
                    proc.end = proc.end or time
                self._add_state(attempt, "JOB_ABORTED", time)
                self._set_job_status(attempt, time, attempt.failure or status)
            elif attempt.script_start is not None:
                self._set_verdict(attempt, time, status)
            attempt.awaits_post = False
            self._changed[attempt] = None

    def add(self, entry: LogEntry, time: int) -> None:
        match entry.kind:
            case "stopping":
                self._is_stopping = True
            case "event":
                self._event(entry, time)
            case "proc_result":
                self._proc_result(entry, time)
            case "submitting":
                self._submitting = self._unsubmitted(entry.node)
            case "assigned" if self._submitting:
                self._assign(self._submitting, entry)
            case "submit_failed" if self._submitting:
                self._submit_failed(self._submitting, time, for_good=bool(entry.what))
            case "script":
                self._script(entry, time)
            case "pre_result" if attempt := self._latest.get(entry.node):
                self._pre_result(attempt, time, entry.status)
            case "skip" if attempt := self._latest.get(entry.node):
                self._set_job_status(attempt, time, 0)
            case "post_result" if attempt := self._subject.get(entry.node):
                self._post_result(attempt, time, entry.status)

    def take(self, usage: dict[tuple[int, int], ProcUsage], clusters: Iterable[int]) -> list[Event]:
        """Return the new events. `clusters` are those whose usage has changed."""
        self._changed |= {self.by_cluster[cluster]: None for cluster in clusters if cluster in self.by_cluster}
        for attempt in self._changed:
            used = [usage.get((attempt.cluster or 0, number)) or ProcUsage() for number in attempt.procs]
            self._events += self._placed(attempt, used) + self._ending(attempt, used)
        taken = self._events
        self._events = []
        self._changed = {}
        return taken

    def spawned(self, cluster: int, child: str) -> Event:
        return events.Spawned(*self._ids(self.by_cluster[cluster]), child)

    def has_run(self, cluster: int) -> bool:
        return any(
            proc.start and proc.status not in (None, _ABORTED) for proc in self.by_cluster[cluster].procs.values()
        )

    def _ids(self, attempt: _NodeAttempt) -> tuple[str, str, int]:
        return self.workflow, attempt.job, attempt.number

    def _add_state(self, attempt: _NodeAttempt, state: str, time: int) -> None:
        attempt.states += 1
        self._events.append(events.State(*self._ids(attempt), state, time, attempt.states))

    def _new_attempt(self, name: str) -> _NodeAttempt:
        last = self._latest.get(name)
        if last and not last.is_over:  # its POST script came with a later edit
            last.awaits_post = False
            self._changed[last] = None
        self._count += 1
        self._latest[name] = _NodeAttempt(name, self._count, self.nodes.get(name))
        return self._latest[name]

    def _unsubmitted(self, name: str) -> _NodeAttempt:
        """A deferred script, a repeated submit and a PRE script that recovery runs again make no new attempt."""
        last = self._latest.get(name)
        if last and last.status is None and last.cluster is None:
            return last
        return self._new_attempt(name)

    def _described(self, attempt: _NodeAttempt) -> Description:
        if attempt.description is None:
            guess = Description(NOOP_TRANSFORMATION if attempt.cluster == 0 else "unknown")
            attempt.description = self.describe(attempt.node) if attempt.node else guess
        return attempt.description

    def _assign(self, attempt: _NodeAttempt, entry: LogEntry) -> None:
        if attempt.node and attempt.node.command == "FINAL":
            self._is_stopping = True
        cluster = entry.job[0]
        attempt.cluster = cluster
        self._by_job[_job_key(entry._replace(node=attempt.job))] = attempt
        site = self._described(attempt).site
        if cluster > 0:  # a NOOP node's is 0
            self.by_cluster[cluster] = attempt
            self._events.append(events.Submitting(*self._ids(attempt), site, f"{cluster}.0"))

    def _set_job_status(self, attempt: _NodeAttempt, time: int, status: int) -> None:
        attempt.end = time
        attempt.status = status
        self._changed[attempt] = None
        self._add_state(attempt, "JOB_FAILURE" if status else "JOB_SUCCESS", time)

    def _set_verdict(self, attempt: _NodeAttempt, time: int, status: int) -> None:
        # A script may well object to its job's removal, but that was DAGMan's doing.
        attempt.verdict = 0 if attempt.dismissed and not attempt.failure else status
        self._changed[attempt] = None
        self._add_state(attempt, "POST_SCRIPT_FAILED" if status else "POST_SCRIPT_SUCCESS", time)
        self._events.append(events.Judged(*self._ids(attempt), attempt.verdict))

    def _submit_failed(self, attempt: _NodeAttempt, time: int, for_good: bool) -> None:
        self._add_state(attempt, "SUBMIT_FAILED", time)
        if for_good:
            self._described(attempt)
            self._set_job_status(attempt, time, _ABORTED)

    def _script(self, entry: LogEntry, time: int) -> None:
        attempt = self._unsubmitted(entry.node) if entry.what == "PRE" else self._latest.get(entry.node)
        if attempt and attempt.verdict is None:
            attempt.script_start = time
            self._add_state(attempt, f"{entry.what}_SCRIPT_STARTED", time)
            if entry.what == "POST":
                attempt.awaits_post = True
                self._changed[attempt] = None

    def _script_ran(self, attempt: _NodeAttempt, number: int, name: str, end: int, status: int) -> None:
        start = min(attempt.script_start or end, end)
        self._events.append(events.Invocation(*self._ids(attempt), number, name, start, end - start, status))
        attempt.script_start = None

    def _pre_result(self, attempt: _NodeAttempt, time: int, status: int) -> None:
        self._add_state(attempt, "PRE_SCRIPT_TERMINATED", time)
        self._add_state(attempt, "PRE_SCRIPT_FAILED" if status else "PRE_SCRIPT_SUCCESS", time)
        self._script_ran(attempt, events.PRE_SCRIPT, events.PRE_TRANSFORMATION, time, status)
        if status:
            attempt.end = time
            attempt.status = status
            self._changed[attempt] = None

    def _post_result(self, attempt: _NodeAttempt, time: int, status: int) -> None:
        if attempt.verdict is None and attempt.post_end is not None:
            self._script_ran(attempt, events.POST_SCRIPT, events.POST_TRANSFORMATION, attempt.post_end, status)
            self._set_verdict(attempt, time, status)

    def _attempt_of(self, entry: LogEntry) -> _NodeAttempt | None:
        attempt = self._by_job.get(_job_key(entry))
        if entry.what == "POST_SCRIPT_TERMINATED" and not (attempt and entry.replayed):
            last = self._latest.get(entry.node)  # it may never have had a job
            if last is None or not last.awaits_post:
                return None
            if entry.replayed and last.cluster is not None:
                return None
            return last
        if attempt is None and entry.what in ("SUBMIT", "CLUSTER_SUBMIT"):
            attempt = self._unsubmitted(entry.node)
            self._assign(attempt, entry)
        return attempt

    def _event(self, entry: LogEntry, time: int) -> None:
        attempt = self._attempt_of(entry)
        self._subject[entry.node] = attempt
        if attempt is None or attempt.verdict is not None:
            return
        if entry.what == "POST_SCRIPT_TERMINATED":
            if attempt.post_end is None:
                attempt.post_end = time
                self._add_state(attempt, entry.what, time)
        elif entry.replayed and attempt.to_replay:
            attempt.to_replay -= 1
        elif attempt.status is None:
            attempt.heard += 1
            self._job_event(attempt, entry.what, entry.job[1], time)

    def _job_event(self, attempt: _NodeAttempt, what: str, number: int, time: int) -> None:
        """A node of several procs is submitted with the first, runs while any does, and ends with the last."""
        if attempt.running is None:
            attempt.running = set()
        running = attempt.running
        proc = attempt.procs.get(number)
        if what in ("CLUSTER_SUBMIT", "CLUSTER_REMOVE"):
            attempt.more_procs = what == "CLUSTER_SUBMIT"
            self._end_if_last(attempt, time)
        elif what == "SUBMIT" and proc is None:
            if not attempt.procs:
                self._add_state(attempt, what, time)
            attempt.procs[number] = _Proc()
            attempt.queued += 1
        elif proc is None or proc.end is not None:
            return
        elif what == "EXECUTE":
            if not running or running == {number}:
                self._add_state(attempt, what, time)
            running.add(number)
            proc.start = time
            attempt.starts.append((number, time))
            self._changed[attempt] = None
        elif what in _EVICTIONS:
            if running == {number}:
                self._add_state(attempt, "JOB_EVICTED", time)
            running.discard(number)
        elif what in ("JOB_TERMINATED", "JOB_ABORTED"):
            running.discard(number)
            proc.end = time
            if what == "JOB_ABORTED":
                attempt.dismissed = attempt.serves_others and self._is_stopping
                self._proc_ended(attempt, proc, time, 0 if attempt.dismissed else _ABORTED)
        elif what in _PLAIN_STATES:
            if what == "JOB_HELD":
                running.discard(number)
            self._add_state(attempt, what, time)

    def _proc_result(self, entry: LogEntry, time: int) -> None:
        attempt = self._by_job.get(_job_key(entry))
        proc = attempt.procs.get(entry.job[1]) if attempt else None
        if attempt is None or proc is None or proc.end is None:
            self.lacks_events = True
        elif proc.status is None and attempt.status is None:
            self._proc_ended(attempt, proc, time, entry.status)

    def _proc_ended(self, attempt: _NodeAttempt, proc: _Proc, time: int, status: int) -> None:
        proc.status = status
        attempt.failure = attempt.failure or status
        attempt.queued -= 1
        self._end_if_last(attempt, time)

    def _end_if_last(self, attempt: _NodeAttempt, time: int) -> None:
        if attempt.queued or attempt.more_procs:
            return
        end = max((proc.end or time for proc in attempt.procs.values()), default=time)
        status = attempt.failure if attempt.procs else _ABORTED
        was_removed = status == _ABORTED or attempt.dismissed
        self._add_state(attempt, "JOB_ABORTED" if was_removed else "JOB_TERMINATED", end)
        self._set_job_status(attempt, time, 0 if self._tolerates(attempt) else status)
        attempt.awaits_post = bool(attempt.node and attempt.node.has_post)
        attempt.running = None

    def _tolerates(self, attempt: _NodeAttempt) -> bool:
        """Say whether some of a job's procs have failed, and few enough for DAGMan to take it as a success."""
        failed = sum(1 for proc in attempt.procs.values() if proc.status)
        own = attempt.node.tolerance if attempt.node else None
        return failed > 0 and (own or self.tolerance).allows(failed, len(attempt.procs))

    def _placed(self, attempt: _NodeAttempt, used: list[ProcUsage]) -> list[Event]:
        """Return the host of the latest start. Of procs that start in one second, the first in the log counts."""
        hosts_of_proc = {number: iter(usage.hosts) for number, usage in zip(attempt.procs, used)}
        latest = None
        latest_time = -1
        for number, time in attempt.starts:
            host = next(hosts_of_proc[number], "")
            if host and time > latest_time:
                latest_time = time
                latest = events.Placed(*self._ids(attempt), host, time)
        return [latest] if latest else []

    def _ending(self, attempt: _NodeAttempt, used: list[ProcUsage]) -> list[Event]:
        """Return the result and the usage of an attempt whose job has ended, summed over its procs."""
        if attempt.status is None or attempt.end is None:
            return []
        ids = self._ids(attempt)
        description = attempt.description
        spans = [(proc.start, proc.end) for proc in attempt.procs.values() if proc.start and proc.end]
        runtime = sum(max(0, end - start) for start, end in spans) if spans else None
        cores = next((usage.cores for usage in used if usage.cores), None)
        # Until the POST script has spoken, the job's own exit code must not pass for the outcome.
        code = attempt.status if attempt.is_over else None
        if description is None:  # it was never submitted
            return [events.Finished(*ids, code, None, runtime, cores)]
        finished = events.Finished(*ids, code, description.site, runtime, cores or description.cores)

        cpu_times = [usage.cpu_time for usage in used if usage.cpu_time is not None]
        cpu_time = None
        average_cpu = None
        if spans and len(cpu_times) == len(spans):  # a sum over only some of the procs would mislead
            cpu_time = sum(cpu_times)
            if runtime:
                average_cpu = cpu_time / runtime
        memory_kb = max((usage.memory_mb * 1024 for usage in used if usage.memory_mb), default=None)
        first_start = min((start for start, _ in spans), default=attempt.end)
        name = description.transformation
        invocation = events.Invocation(
            *ids, 1, name, first_start, runtime or 0, attempt.status, None, cpu_time, average_cpu, memory_kb
        )
        return [finished, invocation]


def _job_key(entry: LogEntry) -> tuple[str, int, int]:
    """NOOP nodes share a cluster, and differ by subproc."""
    cluster, _, subproc = entry.job
    return entry.node, cluster, 0 if cluster else subproc

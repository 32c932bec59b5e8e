"""DAGMan's .dagman.out, as launches and their entries. Every DAGMan of a DAG appends to it, so it has all history."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from poolstream.producers.workflows.dagman.clock import LogTime, Stamps, anchor, seconds_of

_LONGEST_LINE = 8000
_SUBMIT_SECONDS = 60  # between a submit event and DAGMan's line about it, at most
_TIME = r"(?:\d\d/\d\d/\d\d(?:\d\d)?|\d{4}-\d\d-\d\d)[ T]\d\d:\d\d:\d\d"
_LINE = re.compile(rf"({_TIME})\S*+\s++(?:\([\w:|]++\) )*+")  # D_PID and the like add words in brackets
_NODE = r"(?P<node>\S{1,2000})"
_ID = r"\((?P<cluster>-?\d{1,10})\.(?P<proc>-?\d{1,10})(?:\.(?P<subproc>-?\d{1,10}))?\)"
_RESULT = r"(?:completed successfully|failed with status (?P<code>-?\d{1,10})|\w+ \w+ signal (?P<signal>\d{1,3}))"
_SUBMIT_FAILED = r"submit (?:try \S+ failed|(?P<what>failed after))"
# For a line's first word, the kinds of entry that it may be.
_ENTRIES = {
    "Event:": {"event": rf"ULOG_(?P<what>\w{{1,50}}) for \w*Condor Node {_NODE} {_ID}(?: \{{(?P<at>{_TIME})\}})?"},
    "Node": {"proc_result": rf"{_NODE} job proc {_ID} {_RESULT}", "submit_failed": _SUBMIT_FAILED},
    "Running": {"script": rf"(?P<what>PRE|POST) script of Node {_NODE}\.\.\."},
    "PRE": {"pre_result": rf"Script of (?:[Nn]ode|Job) {_NODE} {_RESULT}"},
    "POST": {"post_result": rf"Script of (?:[Nn]ode|Job) {_NODE} {_RESULT}"},
    "PRE_SKIP": {"skip": rf"return value .* with node {_NODE}"},
    "Submitting": {"submitting": rf"\w*Condor Node {_NODE} job"},
    "assigned": {"assigned": rf"\w*Condor ID {_ID}"},
    "Aborting": {"stopping": r"DAG"},
    "Received": {"stopping": r"SIGUSR1"},  # DAGMan's own job has been removed
    "Running:": {"stopping": r"\S*condor_rm .{0,200} -reason Removed' 'by' 'DAGMan"},
    "ERROR:": {"submitting": rf"condor_submit_dag -no_submit failed for node {_NODE}\."},
    "Job": {"submit_failed": _SUBMIT_FAILED},
}
_PATTERNS = {word: [(kind, re.compile(text)) for kind, text in kinds.items()] for word, kinds in _ENTRIES.items()}
_START = re.compile(r"\*\* (?:\S*?\.(\d{1,10})\.\d+|\S+) \(CONDOR_DAGMAN\) STARTING UP")
_EXIT = re.compile(r"\*\*\*\* \S+ \(condor_DAGMAN\) (?:pid (\d{1,10}) )?EXITING WITH STATUS (\d{1,3})")
_HEADING = re.compile(
    r"\*\* PID = (?P<pid>\d{1,10})(?: RealUID = (?P<uid>\d{1,9}))?"
    r"|Default node log file is: <(?P<node_log>/[^\0]{1,4000})>"
    r"|Parsing (?!Splice )(?P<dag>[^\0]{1,4000}) \.\.\.$"
    r"|(?:USING RESCUE DAG|Loading saved progress from) (?P<rescue>[^\0]{1,4000}?)(?: for DAG\.?)?$"
    r"|(?P<recovery>Lock file .* detected|Running in recovery mode because)"
    r'|(?P<dag_dirs>(?i:argv\[\d+\] == "-UseDagDir"))'
    r"|(?P<own_names>DAGMAN_MUNGE_NODE_NAMES setting: False)"
    r"|\*\* \$CondorVersion: (?P<major>\d{1,3})\.(?P<minor>\d{1,3})"
    r"|DAGMAN_USE_OLD_FILE_PARSER setting: (?P<old_parser>True|False)"
    r"|DAGMAN_DEFAULT_APPEND_VARS setting: (?P<appends>True|False)"
    r"|DAGMAN_NODE_JOB_FAILURE_TOLERANCE setting: (?P<tolerance>\d{1,10})"
    r"|Workflow batch-id: <(?P<batch>\d{1,10})\.\d+>"
    r"|(?P<no_node>Warning: failed to get attribute DAGNodeName)"
    r"|D(?:ag|AG) contains (?P<total>\d{1,9}) total"
    r"|Number of pre-completed nodes: (?P<done>\d{1,7})"
)
_RESCUE = re.compile(r"Writing Rescue DAG to ([^\0]{1,4000})\.\.\.")


class LogEntry(NamedTuple):
    kind: str
    stamp: LogTime  # of an event, its own time and not the line's
    node: str = ""
    what: str = ""
    job: tuple[int, int, int] = (-1, 0, 0)  # cluster, proc and subproc
    status: int = 0  # a wait status
    replayed: bool = False


@dataclass(eq=False)
class Launch:
    """One DAGMan process."""

    start: LogTime
    last: LogTime
    cluster: int | None
    pid: int | None = None
    uid: int | None = None
    dag_files: list[str] = field(default_factory=list)
    node_log: str = ""
    uses_dag_dirs: bool = False
    renames_nodes: bool = True
    new_parser: bool = False
    appends_variables: bool = False  # whether VARS override a submit description, unless they say PREPEND
    failure_tolerance: int = 0  # how many of a node's procs may fail
    rescued_from: str | None = None
    recovers: bool = False
    is_sub_dag: bool = False
    total_nodes: int | None = None
    done_nodes: int = 0
    entries: list[LogEntry] = field(default_factory=list)  # whoever takes them empties it
    rescue_written: tuple[LogTime, str] | None = None
    exit_code: int | None = None

    @property
    def is_over(self) -> bool:
        """After any other exit the schedd starts it again, as when it has been held."""
        return self.exit_code is not None and (self.exit_code <= 2 or self.rescue_written is not None)


def _wait_status(code: int, signal: int) -> int:
    """Return an exit code or a signal as wait() would. A code that is a multiple of 256 still means failure."""
    if signal:
        return signal
    if code == 0:
        return 0
    low_byte = code & 255
    return (low_byte or 255) << 8


def _note_setting(launch: Launch, found: re.Match[str]) -> None:
    """The version comes first, and stands for the settings that a DAGMan does not have, or does not log."""
    if found["major"]:
        version = int(found["major"]), int(found["minor"])
        launch.new_parser = version >= (25, 7)
        launch.appends_variables = version < (10, 0)
    if found["old_parser"]:
        launch.new_parser = found["old_parser"] == "False"
    if found["appends"]:
        launch.appends_variables = found["appends"] == "True"
    if found["tolerance"]:
        launch.failure_tolerance = int(found["tolerance"])


class DagmanLog:
    """Is given the log's lines in order, and sorts what they say into launches."""

    def __init__(self) -> None:
        self.launches: list[Launch] = []  # those that have said what they run
        self.starting: Launch | None = None
        self.stamps = Stamps()
        self.has_undated_launch = False
        self._running: Launch | None = None
        self._time = ""
        self._assigned: dict[int, LogTime] = {}  # for the clusters whose submit event is yet to come
        self._schedd_lead = 0

    def add(self, lines: Iterable[str]) -> None:
        for line in lines:
            head = _LINE.match(line)
            if head is None:
                if "(CONDOR_DAGMAN) STARTING UP" in line:
                    self.has_undated_launch = True
                continue
            if head[1] != self._time:
                local = seconds_of(head[1])
                if local is None:
                    continue
                self._time = head[1]
                self.stamps.line(local, self._running is not None)
            self._message(line[head.end() : _LONGEST_LINE].rstrip())

    def _message(self, text: str) -> None:
        word, _, rest = text.partition(" ")
        if word == "**" and (start := _START.match(text)):
            self.starting = Launch(self.stamps.now, self.stamps.now, int(start[1]) if start[1] else None)
        elif word == "****" and (end := _EXIT.match(text)):
            self._exit(int(end[1]) if end[1] else None, int(end[2]))
        elif word in _PATTERNS and (entry := self._entry(word, rest)):
            if self.starting and not self._running and entry.kind != "stopping":
                self._begin(self.starting)
            if self._running:
                self._running.entries.append(entry)
        elif self.starting:
            self._heading(self.starting, text)
        elif self._running and word == "Writing" and (rescue := _RESCUE.match(text)):
            self._running.rescue_written = self.stamps.now, rescue[1]
        # Lines between a crash and the next start's first are the new process's.
        if self._running and not self.starting and not word.startswith("*****"):
            self._running.last = self.stamps.now

    def _entry(self, word: str, rest: str) -> LogEntry | None:
        for kind, pattern in _PATTERNS[word]:
            if match := pattern.match(rest):
                found = match.groupdict("")
                what = found.get("what", "")
                code = int(found.get("code") or 0)
                signal = int(found.get("signal") or 0)
                job = int(found.get("cluster") or -1), int(found.get("proc") or 0), int(found.get("subproc") or 0)
                if kind == "assigned":
                    self._assigned[job[0]] = self.stamps.now
                at = seconds_of(found["at"]) if found.get("at") else None
                stamp = self.stamps.now if at is None else self._event_stamp(what, job[0], at)
                status = _wait_status(code, signal)
                return LogEntry(kind, stamp, found.get("node", ""), what, job, status, rest.endswith("[recovery mode]"))
        return None

    def _event_stamp(self, what: str, cluster: int, local: int) -> LogTime:
        """An event's time is in its writer's zone. DAGMan has its user's TZ, which need not be the schedd's."""
        if cluster <= 0 or what == "POST_SCRIPT_TERMINATED":
            return self.stamps.earlier(local)
        if what == "SUBMIT" and (assigned := self._assigned.pop(cluster, None)):
            if abs(self.stamps.earlier(local).steady - assigned.steady) <= _SUBMIT_SECONDS:
                self._schedd_lead = 0
            elif found := anchor(LogTime(local, local), assigned.local, _SUBMIT_SECONDS):
                self._schedd_lead = found.offset
        return self.stamps.earlier(local - self._schedd_lead)

    def _heading(self, launch: Launch, text: str) -> None:
        """Note what one of a launch's first lines says about it."""
        found = _HEADING.match(text)
        if found is None:
            return
        if found["pid"]:
            launch.pid = int(found["pid"])
            launch.uid = int(found["uid"]) if found["uid"] else None
        if found["dag"]:
            launch.dag_files.append(found["dag"])
        if found["node_log"]:
            launch.node_log = found["node_log"]
        if found["rescue"]:
            launch.rescued_from = found["rescue"]
        if found["recovery"]:
            launch.recovers = True
        if found["dag_dirs"]:
            launch.uses_dag_dirs = True
        if found["own_names"]:
            launch.renames_nodes = False
        if found["batch"] or found["no_node"]:  # a sub-DAG is a node, and has the batch of the DAG above it
            launch.is_sub_dag = not found["no_node"] and launch.cluster not in (None, int(found["batch"]))
        _note_setting(launch, found)
        if found["total"]:
            launch.total_nodes = int(found["total"])
        if found["done"]:
            launch.done_nodes = int(found["done"])
            self._begin(launch)

    def _begin(self, launch: Launch) -> None:
        self.launches.append(launch)
        self._running = launch
        self.starting = None

    def _exit(self, pid: int | None, code: int) -> None:
        new = self.starting
        if new and (new.pid in (pid, None) or not self._running):
            if self._running and new.recovers and new.cluster != self._running.cluster:
                self.starting = None  # it found the DAG running already
                return
            self._begin(new)
        if self._running:
            self._running.last = self.stamps.now
            self._running.exit_code = code
            self._running = None

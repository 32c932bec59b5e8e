"""DAGMan's .nodes.log, for what its own log lacks: hosts and usage. DAGMan empties it when a rescue run starts."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from poolstream.producers.workflows.dagman.access import log_tail, open_regular
from poolstream.producers.workflows.dagman.clock import seconds_of

_HEADING = re.compile(r"(00[15]) \((\d{1,10})\.(\d{1,10})\.\d+\) ")
_ADDRESS = re.compile(r"host: <\[?([\w.:-]{1,255}?)\]?:\d+[?>]")
_ALIAS = re.compile(r"[?&]alias=([\w.-]{1,255})")
_SLOT = re.compile(r"SlotName: \S{0,500}@([\w.-]{1,255})")
_CPU = re.compile(r"Usr (\d{1,6}) (\d\d):(\d\d):(\d\d), Sys (\d{1,6}) (\d\d):(\d\d):(\d\d) +- +Run Remote")
_CORES = re.compile(r"\sCpus +: +(?:[\d.]+ +)?(\d{1,6}) +\d+ *$", re.MULTILINE)
_MEMORY = re.compile(r"\sMemory \(MB\) +: +(\d{1,9}) +\d+ +\d+ *$", re.MULTILINE)
_ENDED = re.compile(r"of its own accord at ([\d-]{10}T[\d:]{8})Z")
_EXECUTE_EVENT = "001"
_MOST_LINES = 200  # of one entry
_LONGEST_LINE = 2000


@dataclass(slots=True)
class ProcUsage:
    """Where one proc of a job ran, and what it used."""

    hosts: list[str] = field(default_factory=list)  # one for each start
    cores: int | None = None
    cpu_time: int | None = None
    memory_mb: int | None = None
    ended: int | None = None  # in UTC, by the execute host's clock


def host_in(text: str) -> str:
    """Return the best name that an entry of the log gives for a host, or ""."""
    found = _SLOT.search(text) or _ALIAS.search(text) or _ADDRESS.search(text)
    return found[1] if found else ""


def _seconds(days: str, hours: str, minutes: str, seconds: str) -> int:
    return int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + int(seconds)


def _note_termination(usage: ProcUsage, text: str) -> None:
    if cpu := _CPU.search(text):
        user_time = _seconds(*cpu.groups()[:4])
        system_time = _seconds(*cpu.groups()[4:])
        usage.cpu_time = user_time + system_time
    if cores := _CORES.search(text):
        usage.cores = int(cores[1]) or None
    if memory := _MEMORY.search(text):
        usage.memory_mb = int(memory[1])
    if ended := _ENDED.search(text):
        usage.ended = seconds_of(ended[1])


class JobLog:
    """Follows a node log, and keeps what its execute and terminate events say."""

    def __init__(self) -> None:
        self.usage: dict[tuple[int, int], ProcUsage] = {}  # by cluster and proc
        self._tail = log_tail()
        self._entry: list[str] = []  # the lines of an entry whose end has not been read yet

    def _take_entry(self, lines: list[str]) -> int | None:
        """Note what an entry says, and return its cluster. Return None for any other kind of event."""
        heading = _HEADING.match(lines[0]) if lines else None
        if heading is None:
            return None
        event_code, cluster, proc = heading.groups()
        usage = self.usage.setdefault((int(cluster), int(proc)), ProcUsage())
        text = "\n".join(lines)
        if event_code == _EXECUTE_EVENT:
            usage.hosts.append(host_in(text))
        else:
            _note_termination(usage, text)
        return int(cluster)

    def read(self, path: Path, owner: int) -> set[int]:
        """Read the new entries, and return the clusters that they are about."""
        changed = set()
        with open_regular(path, owner) as file:
            if self._tail.was_replaced(file):
                self._tail = log_tail()
                self._entry = []
            for line in self._tail.lines(file, os.fstat(file.fileno()).st_size):
                if line.startswith("..."):
                    if cluster := self._take_entry(self._entry):
                        changed.add(cluster)
                    self._entry = []
                elif line and len(self._entry) < _MOST_LINES:
                    self._entry.append(line[:_LONGEST_LINE])
        return changed

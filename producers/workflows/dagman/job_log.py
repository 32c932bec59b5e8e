"""DAGMan's .nodes.log, for what its own log lacks: hosts and usage. DAGMan empties it when a rescue run starts."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from poolstream.producers.workflows.dagman.access import Tail, open_regular
from poolstream.producers.workflows.dagman.clock import seconds_of

_HEADING = re.compile(r"(00[15]) \((\d{1,10})\.(\d{1,10})\.\d+\) ")
_ADDRESS = re.compile(r"host: <\[?([\w.:-]{1,255}?)\]?:\d+[?>]")
_ALIAS = re.compile(r"[?&]alias=([\w.-]{1,255})")
_SLOT = re.compile(r"SlotName: \S{0,500}@([\w.-]{1,255})")
_CPU = re.compile(r"Usr (\d{1,6}) (\d\d):(\d\d):(\d\d), Sys (\d{1,6}) (\d\d):(\d\d):(\d\d) +- +Run Remote")
_CORES = re.compile(r"\sCpus +: +(?:[\d.]+ +)?(\d{1,6}) +\d+ *$", re.MULTILINE)
_MEMORY = re.compile(r"\sMemory \(MB\) +: +(\d{1,9}) +\d+ +\d+ *$", re.MULTILINE)
_ENDED = re.compile(r"of its own accord at ([\d-]{10}T[\d:]{8})Z")
_MOST_LINES = 200


@dataclass(slots=True)
class ProcUsage:
    """Of one proc."""

    hosts: list[str] = field(default_factory=list)  # one for each start
    cores: int | None = None
    cpu_time: int | None = None
    memory_mb: int | None = None
    ended: int | None = None  # in UTC, by the execute host's clock


def host_in(text: str) -> str:
    found = _SLOT.search(text) or _ALIAS.search(text) or _ADDRESS.search(text)
    return found[1] if found else ""


def _terminated(usage: ProcUsage, text: str) -> None:
    if cpu := _CPU.search(text):
        usage.cpu_time = sum(int(count) * unit for count, unit in zip(cpu.groups(), (86400, 3600, 60, 1) * 2))
    if cores := _CORES.search(text):
        usage.cores = int(cores[1]) or None
    if memory := _MEMORY.search(text):
        usage.memory_mb = int(memory[1])
    if ended := _ENDED.search(text):
        usage.ended = seconds_of(ended[1])


class JobLog:
    def __init__(self) -> None:
        self.usage: dict[tuple[int, int], ProcUsage] = {}  # by cluster and proc
        self._tail, self._entry = Tail(), list[str]()

    def _take(self, lines: list[str]) -> int | None:
        if not lines or not (heading := _HEADING.match(lines[0])):
            return None
        cluster, text = int(heading[2]), "\n".join(lines)
        usage = self.usage.setdefault((cluster, int(heading[3])), ProcUsage())
        if heading[1] == "001":
            usage.hosts.append(host_in(text))
        else:
            _terminated(usage, text)
        return cluster

    def read(self, path: Path, owner: int) -> set[int]:
        """Return the clusters of which more is known now."""
        changed = set()
        with open_regular(path, owner) as file:
            if self._tail.was_replaced(file):
                self._tail, self._entry = Tail(), []
            for line in self._tail.lines(file, os.fstat(file.fileno()).st_size):
                if line.startswith("..."):
                    if cluster := self._take(self._entry):
                        changed.add(cluster)
                    self._entry = []
                elif line and len(self._entry) < _MOST_LINES:
                    self._entry.append(line[:2000])
        return changed

"""What a search of many folders asks of each DAGMan log, again and again, without reading it through."""

import os
import re
from functools import lru_cache
from pathlib import Path

from poolstream.producers.workflows.dagman import LOG_SUFFIX
from poolstream.producers.workflows.dagman.access import opening, owner_of
from poolstream.producers.workflows.dagman.folder import Folder
from poolstream.producers.workflows.dagman.graph import DagGraph
from poolstream.producers.workflows.dagman.log import DagmanLog, Launch
from poolstream.producers.workflows.reader import signature_of

_HEAD_BYTES = 2**16
_SUBMITTED = re.compile(r"^000 \(.*\n(.*)\n", re.MULTILINE)


def _first_launches(log: Path) -> list[Launch]:
    head = DagmanLog()
    head.add(opening(log, owner_of(log), _HEAD_BYTES).split("\n")[:-1])
    return head.launches


def is_sub_dag(log: Path) -> bool:
    """Whether only other DAGMans have submitted this log's."""
    submitted = opening(log.with_suffix(".log"), owner_of(log))
    if notes := _SUBMITTED.findall(submitted):
        return all("DAG Node: " in note for note in notes)
    return any(launch.is_sub_dag for launch in _first_launches(log)[:1])


@lru_cache(maxsize=2**16)
def _named_by(log: Path, _version: tuple[int, int, str]) -> tuple[list[Path], list[Path]]:
    """Return the job logs that go with a log, once they are known, and the logs of its sub-DAGs."""
    launches = _first_launches(log)
    if not launches:
        return [], []
    graph = DagGraph(Folder(log, launches[0]))
    return [graph.folder.node_log, graph.folder.beside(".dagman.log")], list(graph.sub_dag_logs())


def logs_from(top: Path) -> list[Path]:
    """Return all of a run's logs. While a sub-DAG runs, the log above it stands still."""
    found = []
    pending = [top]
    seen = set()
    for log in pending:  # the list grows as sub-DAGs are found
        try:
            status = os.stat(log)
        except (OSError, ValueError):
            continue
        identity = (status.st_dev, status.st_ino)
        if identity not in seen:
            seen.add(identity)
            dag = signature_of([Path(str(log).removesuffix(LOG_SUFFIX))])
            own, below = _named_by(log, (status.st_ino, min(status.st_size, _HEAD_BYTES), dag))
            found += [log, *own]
            pending += below
    return found

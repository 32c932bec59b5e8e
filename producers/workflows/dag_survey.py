"""What a search of many folders asks of each DAGMan log, again and again, without reading it through."""

import os
import re
from functools import lru_cache
from pathlib import Path

from poolstream.producers.workflows.dag_access import opening, owner_of
from poolstream.producers.workflows.dag_folder import Folder
from poolstream.producers.workflows.dag_graph import Graph
from poolstream.producers.workflows.dag_log import LOG_SUFFIX, DagmanLog
from poolstream.producers.workflows.reader import signature_of

_HEAD_BYTES = 2**16


def is_sub_dag(log: Path) -> bool:
    """Whether another DAGMan submitted this log's."""
    owner = owner_of(log)
    if submitted := opening(log.with_suffix(".log"), owner, 2000):
        return "DAG Node: " in submitted.partition("\n...")[0]
    text = opening(log, owner)
    own, batch = re.search(r"_exec\.(\S+) \(", text), re.search(r"Workflow batch-id: <(\d+\.\d+)>", text)
    return bool(own and batch and own[1] != batch[1])


@lru_cache(maxsize=2**16)
def _named_by(log: Path, _version: tuple[int, int, str]) -> tuple[list[Path], list[Path]]:
    """Return a log's node log, once it is known, and the logs of its sub-DAGs."""
    head = DagmanLog()
    head.add(opening(log, owner_of(log), _HEAD_BYTES).split("\n")[:-1])
    if not head.launches:
        return [], []
    graph = Graph(Folder(log, head.launches[0]))
    return [graph.folder.node_log], list(graph.sub_dag_logs())


def logs_from(top: Path) -> list[Path]:
    """Return all of a run's logs. While a sub-DAG runs, the log above it stands still."""
    found, pending, seen = [], [top], set()
    for log in pending:
        try:
            status = os.stat(log)
        except (OSError, ValueError):
            continue
        if (identity := (status.st_dev, status.st_ino)) not in seen:
            seen.add(identity)
            dag = signature_of([Path(str(log).removesuffix(LOG_SUFFIX))])
            own, below = _named_by(log, (status.st_ino, min(status.st_size, _HEAD_BYTES), dag))
            found += [log, *own]
            pending += below
    return found

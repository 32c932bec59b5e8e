"""A DAG as its files have it now: the jobs and edges to declare, and where its sub-DAGs log."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from poolstream.core.workflows.events import JOIN_PREFIX, Event, JobDeclared, JobEdge
from poolstream.producers.workflows.dagman import LOG_SUFFIX
from poolstream.producers.workflows.dagman.dag_file import Node, read_dag
from poolstream.producers.workflows.dagman.dag_text import logical_lines
from poolstream.producers.workflows.dagman.folder import Folder
from poolstream.producers.workflows.dagman.log import Launch
from poolstream.producers.workflows.dagman.pegasus import Planning, tries_of
from poolstream.producers.workflows.dagman.submit import Descriptions
from poolstream.producers.workflows.reader import Warn, signature_of

_MOST_EDGES = 2_000_000
_MOST_PAIRS = 100  # of one line's parents and children, beyond which they are linked through a join
_SUBMIT_SUFFIX = ".condor.sub"


class DagGraph:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.dag = read_dag(folder.layout, folder.owner, folder.locate)
        self.planning = Planning(folder.beside(""), folder.owner)
        self._signature = signature_of(self.dag.files)
        self._joins = [dependency.join for dependency in self.dag.dependencies if dependency.join]
        self._counted = sum(node.command != "SERVICE" for node in self.dag.nodes.values())
        self._sub_dags = {name: node for name, node in self.dag.nodes.items() if self._type(node) in ("dag", "dax")}

    def is_of(self, folder: Folder) -> bool:
        same_reading = (folder.layout, folder.appends_variables) == (self.folder.layout, self.folder.appends_variables)
        return same_reading and signature_of(self.dag.files) == self._signature

    def matches(self, launch: Launch) -> bool:
        return launch.total_nodes in (None, self._counted, self._counted + len(self._joins))

    def _type(self, node: Node) -> str:
        if node.name in self.planning.job_types:
            return self.planning.job_types[node.name]
        if node.command == "SUBDAG" or node.file.endswith(_SUBMIT_SUFFIX):
            return "dag"
        return "compute" if node.command in ("JOB", "NODE") else node.command.lower()

    def declarations(self, workflow: str, launch: Launch, warn: Warn) -> list[Event]:
        for fault in self.dag.faults:
            warn(fault)
        if not self.dag.faults and not self.matches(launch):
            warn(f"{self.folder.beside('')} has {self._counted} nodes now, but DAGMan ran {launch.total_nodes}")
        has_join_nodes = launch.total_nodes == self._counted + len(self._joins)
        found: list[Event] = [JobDeclared(workflow, name, self._type(node)) for name, node in self.dag.nodes.items()]
        if has_join_nodes:
            found += [JobDeclared(workflow, name, "join") for name in self._joins]
        edge_count = 0
        for parents, children in self._edge_groups(has_join_nodes):
            edge_count += len(parents) * len(children)
            if edge_count > _MOST_EDGES:
                warn(f"{self.folder.beside('')}: edges are left out, as it has over {_MOST_EDGES}")
                break
            found += [JobEdge(workflow, parent, child) for parent, child in product(parents, children)]
        return found

    def _edge_groups(self, has_join_nodes: bool) -> Iterator[tuple[list[str], list[str]]]:
        """Yield parents and children, of which each pair is an edge. A join may stand between two such groups."""
        for number, (parents, children, join) in enumerate(self.dag.dependencies):
            if not has_join_nodes:
                join = None
            is_dense = min(len(parents), len(children)) > 1 and len(parents) * len(children) > _MOST_PAIRS
            if join is None and is_dense:
                join = f"{JOIN_PREFIX}{number}"
            if join is None:
                yield parents, children
            else:
                yield parents, [join]
                yield [join], children
        yield from self._edges_to_final_sub_dag()

    def _edges_to_final_sub_dag(self) -> Iterator[tuple[list[str], list[str]]]:
        """A FINAL node that runs a DAG has the type of a sub-DAG, so only edges can show that it comes last."""
        for name, node in self._sub_dags.items():
            if node.command == "FINAL":
                others = [other.name for other in self.dag.nodes.values() if other.command in ("JOB", "NODE", "SUBDAG")]
                yield others, [name]

    def done_nodes(self, launch: Launch) -> list[str]:
        rescue = self.folder.rescue_file(launch.rescued_from) if launch.rescued_from else ""
        lines = (line.split() for _, line in logical_lines(rescue))
        listed = {words[1] for words in lines if len(words) == 2 and words[0].upper() == "DONE"}
        own = [name for name, node in self.dag.nodes.items() if node.done or name in listed]
        return own + [name for name in self._joins if name in listed]

    def logs_of(self, name: str) -> list[Path]:
        """Return the logs of the DAGMans that a node runs, if it is a sub-DAG."""
        node = self._sub_dags.get(name)
        if node is None or node.noop:
            return []
        if self.planning and (log := Descriptions(self.folder).dagman_log(node)):
            return tries_of(log)
        return [self.folder.locate(node.folder, node.file.removesuffix(_SUBMIT_SUFFIX) + LOG_SUFFIX)]

    def sub_dag_logs(self) -> Iterator[Path]:
        for name in self._sub_dags:
            yield from self.logs_of(name)

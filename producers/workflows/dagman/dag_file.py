"""A DAG's nodes and edges, from its .dag files and those that they include or splice."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from poolstream.producers.workflows.dagman.access import open_regular, read_text

LONGEST_NAME = 2000
_NODE_COMMANDS = ("JOB", "NODE", "FINAL", "SERVICE", "PROVISIONER", "SUBDAG")
# A few small files that each splice the next one twice would never end.
_MOST_BYTES = 2**29
_MOST_FILES = 100_000
_DEEPEST = 40

Lines = Iterator[tuple[int, str]]


@dataclass(slots=True, eq=False)
class Node:
    name: str
    command: str  # one of _NODE_COMMANDS
    folder: Path
    file: str  # its submit file, or the DAG file of a SUBDAG
    description: str | None = None  # a submit description that stands in the DAG file
    noop: bool = False
    done: bool = False
    has_post: bool = False
    category: str = ""
    variables: tuple[str, ...] = ()  # its VARS lines, after its name


class Dependency(NamedTuple):
    parents: list[str]
    children: list[str]
    join: str | None  # the node that DAGMan puts between several parents and several children


class SubmissionLayout(NamedTuple):
    """How a submission was read."""

    files: list[tuple[Path, Path]]  # each with the folder that the names in it are relative to
    numbered: bool  # whether the nodes of the first file have "0." before their names, and so on
    first_join: int


@dataclass
class Dag:
    nodes: dict[str, Node] = field(default_factory=dict)
    dependencies: list[Dependency] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


class _Splice(NamedTuple):
    first_nodes: list[str]  # those with no parent inside it, which stand for it as a CHILD
    last_nodes: list[str]  # those with no child inside it, which stand for it as a PARENT


@dataclass
class _DagScope:
    """One DAG file of a submission, or one splice."""

    prefix: str
    folder: Path
    nodes: dict[str, Node] = field(default_factory=dict)
    splices: dict[str, _Splice] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    later: list[tuple[str, str]] = field(default_factory=list)  # place and line: these may precede their nodes


def logical_lines(text: str) -> Lines:
    """Yield lines, with their numbers, as HTCondor reads them: continued after a backslash, and without comments."""
    held: list[str] = []
    first = 0
    for number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if line.startswith("#"):
            continue
        if not held:
            first = number
        held.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(held).strip():
                yield first, whole
            held.clear()
    if whole := "".join(held).strip():
        yield first, whole


def _block(opener: str, lines: Lines) -> str | None:
    """Take the lines of a description that `{` or `@=TAG` opens. What follows its end is its last line."""
    if opener != "{" and not opener.startswith("@="):
        return None
    closer = "}" if opener == "{" else f"@{opener[2:]}"
    taken: list[str] = []
    for _, line in lines:
        if line.split(None, 1)[0] == closer:
            return "\n".join([*taken, line.removeprefix(closer)])
        taken.append(line)
    return "\n".join([*taken, ""])


def _options(words: list[str]) -> tuple[str, set[str]]:
    """Return the folder after DIR, and the other options."""
    upper = [word.upper() for word in words]
    if "DIR" not in upper[:-1]:
        return "", set(upper)
    at = upper.index("DIR")
    return words[at + 1], {*upper[:at], *upper[at + 2 :]}


def _script(words: list[str]) -> list[str]:
    """Return a SCRIPT line's words from PRE, POST or HOLD on."""
    words = words[1:]
    while words and words[0].upper() in ("DEFER", "DEBUG"):
        words = words[3:]
    return words


def _full_names(names: list[str], scope: _DagScope, are_parents: bool) -> list[str]:
    """Return the nodes that one side of a PARENT ... CHILD line stands for. Raise KeyError for an unknown name."""
    found = []
    for name in dict.fromkeys(names):
        splice = scope.splices.get(name)
        if splice is None:
            found.append(scope.nodes[name].name)
        elif are_parents:
            found += splice.last_nodes
        else:
            found += splice.first_nodes
    return found


class _DagParser:
    def __init__(self, owner: int, locate: Callable[[Path, str], Path], first_join: int) -> None:
        self.dag = Dag()
        self._owner = owner
        self._locate = locate
        self._open: list[tuple[int, int]] = []
        self._bytes_left = _MOST_BYTES
        self._joins = first_join
        self.tag = ""  # comes before each name of a node or a splice

    def scope(self, path: Path, place: str, prefix: str, folder: Path) -> None:
        scope = _DagScope(prefix, folder)
        self._file(path, place, scope)
        for where, line in scope.later:
            try:
                self._about_nodes(line, scope)
            except (IndexError, ValueError):
                self.dag.faults.append(f"{where}: a line is left out: it is incomplete")
            except KeyError:
                self.dag.faults.append(f"{where}: a line is left out: it names an unknown node")
        for node in scope.nodes.values():
            node.description = node.description or scope.descriptions.get(node.file)

    def _file(self, path: Path, place: str, scope: _DagScope) -> None:
        """`place` stands for the file in a warning, since its name may be the content of another."""
        try:
            if len(self.dag.files) >= _MOST_FILES or len(self._open) >= _DEEPEST:
                raise OSError(0, "the DAG has too many files")
            if "\0" in str(path):
                raise OSError(0, "its name is not valid")
            self.dag.files.append(path)
            with open_regular(path, self._owner) as file:
                status = os.fstat(file.fileno())
                identity = (status.st_dev, status.st_ino)
                if identity in self._open:
                    raise OSError(0, "it includes itself")
                if status.st_size > self._bytes_left:
                    raise OSError(0, "the DAG is too large")
                self._bytes_left -= status.st_size
                lines = logical_lines(read_text(file, status.st_size))
        except OSError as error:
            self.dag.faults.append(f"{place} is left out: {error.strerror}")
            return
        self._open.append(identity)
        for number, line in lines:
            try:
                self._command(f"{path}:{number}", line, lines, scope)
            except (IndexError, ValueError):
                self.dag.faults.append(f"{path}:{number}: a line is left out: it is incomplete, or a name is too long")
        self._open.pop()

    def _command(self, place: str, line: str, lines: Lines, scope: _DagScope) -> None:
        words = line.split()
        command = words[0].upper().replace("_", "-")
        if command in _NODE_COMMANDS:
            self._node(command, words[2:] if command == "SUBDAG" else words[1:], lines, scope)
        elif command in ("PARENT", "VARS", "CATEGORY", "SCRIPT", "DONE"):
            scope.later.append((place, line))
        elif command == "SUBMIT-DESCRIPTION":
            scope.descriptions.setdefault(words[1], _block(words[2], lines) or "")
        elif command == "INCLUDE":
            self._file(self._locate(scope.folder, words[1]), f"{place}: the included file", scope)
        elif command == "SPLICE":
            self._splice(place, words, scope)

    def _node(self, command: str, words: list[str], lines: Lines, scope: _DagScope) -> None:
        name, file, *rest = words
        description = _block(file, lines)
        if description is not None:
            description, _, after = description.rpartition("\n")
            rest += after.split()
        full_name = scope.prefix + self.tag + name
        if len(full_name) > LONGEST_NAME:
            raise ValueError
        inner, options = _options(rest)
        folder = self._locate(scope.folder, inner) if inner else scope.folder
        node = Node(full_name, command, folder, file, description, "NOOP" in options, "DONE" in options)
        scope.nodes[name] = node
        self.dag.nodes[full_name] = node

    def _splice(self, place: str, words: list[str], scope: _DagScope) -> None:
        folder = self._locate(scope.folder, _options(words[3:])[0])
        outer = self.dag.nodes
        self.dag.nodes = {}
        known = len(self.dag.dependencies)
        try:
            path = self._locate(folder, words[2])
            self.scope(path, f"{place}: the spliced file", f"{scope.prefix}{self.tag}{words[1]}+", folder)
        finally:
            inner = self.dag.nodes
            self.dag.nodes = outer
        outer |= inner
        parents: set[str] = set()
        children: set[str] = set()
        for dependency in self.dag.dependencies[known:]:
            parents.update(dependency.parents)
            children.update(dependency.children)
        scope.splices[words[1]] = _Splice(
            first_nodes=[name for name in inner if name not in children],
            last_nodes=[name for name in inner if name not in parents],
        )

    def _dependency(self, words: list[str], scope: _DagScope) -> None:
        keyword_at = [word.upper() for word in words].index("CHILD")
        parents = _full_names(words[1:keyword_at], scope, are_parents=True)
        children = _full_names(words[keyword_at + 1 :], scope, are_parents=False)
        join = None
        if len(parents) > 1 and len(children) > 1:
            join = f"{scope.prefix}_condor_join_node{self._joins}"[-LONGEST_NAME:]
            self._joins += 1
        self.dag.dependencies.append(Dependency(parents, children, join))

    def _about_nodes(self, line: str, scope: _DagScope) -> None:
        words = line.split()
        command = words[0].upper()
        if command == "PARENT":
            self._dependency(words, scope)
            return
        if command == "SCRIPT":
            words = _script(words)
        if words[1].upper() == "ALL_NODES":
            nodes = [node for node in scope.nodes.values() if node.command not in ("FINAL", "SERVICE")]
        else:
            nodes = [scope.nodes[words[1]]]
        for node in nodes:
            if command == "VARS":
                node.variables += (line.split(None, 2)[2],)
            elif command == "CATEGORY":
                node.category = words[2].removeprefix("+")
            elif command == "DONE":
                node.done = True
            elif words[0].upper() == "POST":
                node.has_post = True


def read_dag(layout: SubmissionLayout, owner: int, locate: Callable[[Path, str], Path]) -> Dag:
    """Read a submission's DAG files. What can't be read is left out, and listed in the result's `faults`."""
    parser = _DagParser(owner, locate, layout.first_join)
    for number, (path, folder) in enumerate(layout.files):
        if layout.numbered:
            parser.tag = f"{number}."
        parser.scope(path, f"{path}, with the nodes that never ran and the edges,", "", folder)
    return parser.dag

"""A DAG's nodes and edges, from its .dag files and those that they include or splice."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from poolstream.producers.workflows.dagman.access import open_regular, read_text
from poolstream.producers.workflows.dagman.dag_text import Lines, logical_lines, take_description, unquoted, words_of

LONGEST_NAME = 2000
_NODE_COMMANDS = ("JOB", "NODE", "FINAL", "SERVICE", "PROVISIONER", "SUBDAG")
_ABOUT_A_NODE = ("VARS", "CATEGORY", "SCRIPT", "DONE", "TOLERANCE", "PIN_IN", "PIN_OUT")
# DAGMan takes these once it has all of a file's nodes and splices. Its other commands change no figure of ours.
_SECOND_PASS = ("INCLUDE", "PARENT", "WEAK", "CONNECT", *_ABOUT_A_NODE)
# A few small files that each splice the next one twice would never end.
_MOST_BYTES = 2**29
_MOST_FILES = 100_000
_DEEPEST = 40


class Tolerance(NamedTuple):
    """How many of a node's procs may fail without failing it."""

    amount: int
    is_percentage: bool = False

    def allows(self, failed: int, procs: int) -> bool:
        most = procs * self.amount // 100 if self.is_percentage else self.amount
        return failed <= most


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
    tolerance: Tolerance | None = None


class Dependency(NamedTuple):
    parents: list[str]
    children: list[str]
    join: str | None  # the node that DAGMan puts between several parents and several children


class SubmissionLayout(NamedTuple):
    """How a submission was read."""

    files: list[tuple[Path, Path]]  # each with the folder that the names in it are relative to
    numbered: bool  # whether the nodes of the first file have "0." before their names, and so on
    new_parser: bool


@dataclass
class Dag:
    nodes: dict[str, Node] = field(default_factory=dict)
    dependencies: list[Dependency] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


Pins = dict[int, list[str]]  # the nodes on each of a splice's numbered pins


class _Splice(NamedTuple):
    first_nodes: list[str]  # those with no parent inside it, which stand for it as a CHILD
    last_nodes: list[str]  # those with no child inside it, which stand for it as a PARENT
    pins_in: Pins
    pins_out: Pins


@dataclass
class _DagScope:
    """One DAG file of a submission, or one splice."""

    prefix: str
    folder: Path
    nodes: dict[str, Node] = field(default_factory=dict)
    splices: dict[str, _Splice] = field(default_factory=dict)
    descriptions: dict[str, str] = field(default_factory=dict)
    pins_in: Pins = field(default_factory=dict)
    pins_out: Pins = field(default_factory=dict)


def _options(words: list[str]) -> tuple[str, set[str]]:
    """Return the folder after DIR, and the other options."""
    upper = [word.upper() for word in words]
    if "DIR" not in upper[:-1]:
        return "", set(upper)
    at = upper.index("DIR")
    return unquoted(words[at + 1]), {*upper[:at], *upper[at + 2 :]}


def _script(words: list[str]) -> list[str]:
    """Return a SCRIPT line's words from PRE, POST or HOLD on."""
    words = words[1:]
    while words and words[0].upper() in ("DEFER", "DEBUG"):
        words = words[3:]
    return words


def _tolerance(word: str) -> Tolerance:
    return Tolerance(int(word.removesuffix("%")), word.endswith("%"))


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
    def __init__(self, owner: int, locate: Callable[[Path, str], Path], new_parser: bool) -> None:
        self.dag = Dag()
        self._owner = owner
        self._locate = locate
        self._new_parser = new_parser
        self._open: list[tuple[int, int]] = []
        self._bytes_left = _MOST_BYTES
        self._joins = 0 if new_parser else 1  # the number in the name of the next node that DAGMan adds
        self._outside_all_nodes = ("FINAL", "SERVICE", "PROVISIONER") if new_parser else ("FINAL", "SERVICE")
        self.tag = ""  # comes before each name of a node or a splice

    def scope(self, path: Path, place: str, prefix: str, folder: Path) -> _DagScope:
        scope = _DagScope(prefix, folder)
        self._file(path, place, scope)
        for node in scope.nodes.values():
            node.description = node.description or scope.descriptions.get(node.file)
        return scope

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
                lines = logical_lines(read_text(file, status.st_size), self._new_parser)
        except OSError as error:
            self.dag.faults.append(f"{place} is left out: {error.strerror}")
            return
        self._open.append(identity)
        later = []
        for number, line in lines:
            command = line.split(None, 1)[0].upper().replace("-", "_")
            if command in _SECOND_PASS:
                later.append((number, command, line))
                continue
            try:
                self._declare(f"{path}:{number}", command, line, lines, scope)
            except (IndexError, ValueError):
                self.dag.faults.append(f"{path}:{number}: a line is left out: it is incomplete, or a name is too long")
        for number, command, line in later:
            try:
                self._relate(f"{path}:{number}", command, line, scope)
            except (IndexError, ValueError):
                self.dag.faults.append(f"{path}:{number}: a line is left out: it is incomplete")
            except KeyError:
                self.dag.faults.append(f"{path}:{number}: a line is left out: it names an unknown node")
        self._open.pop()

    def _declare(self, place: str, command: str, line: str, lines: Lines, scope: _DagScope) -> None:
        """Take a line in the first pass over its file. An inline description takes the lines that follow, too."""
        words = words_of(line, self._new_parser)
        if command in _NODE_COMMANDS:
            self._node(command, words[2:] if command == "SUBDAG" else words[1:], lines, scope)
        elif command == "SUBMIT_DESCRIPTION":
            description, _ = take_description(words[2], lines) or ("", "")
            scope.descriptions.setdefault(unquoted(words[1]), description)
        elif command == "SPLICE":
            self._splice(place, words, scope)

    def _relate(self, place: str, command: str, line: str, scope: _DagScope) -> None:
        """Take a line in the second pass. Raise KeyError if it names an unknown node."""
        words = words_of(line, self._new_parser)
        if command == "INCLUDE":
            self._file(self._locate(scope.folder, unquoted(words[1])), f"{place}: the included file", scope)
        elif command == "PARENT":
            self._dependency(words[1:], scope)
        elif command == "WEAK":  # the children run even if a parent fails, and wait for it all the same
            self._dependency(words[2:], scope)
        elif command == "CONNECT":
            self._connect(scope.splices[words[1]], scope.splices[words[2]])
        else:
            self._about_nodes(command, line, words, scope)

    def _node(self, command: str, words: list[str], lines: Lines, scope: _DagScope) -> None:
        name, file, *rest = words
        description = None
        if inline := take_description(file, lines):
            description, after = inline
            rest += words_of(after, self._new_parser)
        full_name = scope.prefix + self.tag + name
        if len(full_name) > LONGEST_NAME:
            raise ValueError
        inner, options = _options(rest)
        folder = self._locate(scope.folder, inner) if inner else scope.folder
        node = Node(full_name, command, folder, unquoted(file), description, "NOOP" in options, "DONE" in options)
        scope.nodes[name] = node
        self.dag.nodes[full_name] = node

    def _splice(self, place: str, words: list[str], scope: _DagScope) -> None:
        folder = self._locate(scope.folder, _options(words[3:])[0])
        outer = self.dag.nodes
        self.dag.nodes = {}
        known = len(self.dag.dependencies)
        try:
            path = self._locate(folder, unquoted(words[2]))
            prefix = f"{scope.prefix}{self.tag}{words[1]}+"
            spliced = self.scope(path, f"{place}: the spliced file", prefix, folder)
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
            pins_in=spliced.pins_in,
            pins_out=spliced.pins_out,
        )

    def _connect(self, above: _Splice, below: _Splice) -> None:
        for pin, parents in above.pins_out.items():
            self.dag.dependencies.append(Dependency(parents, below.pins_in[pin], join=None))

    def _dependency(self, words: list[str], scope: _DagScope) -> None:
        keyword_at = [word.upper() for word in words].index("CHILD")
        parents = _full_names(words[:keyword_at], scope, are_parents=True)
        children = _full_names(words[keyword_at + 1 :], scope, are_parents=False)
        join = None
        if len(parents) > 1 and len(children) > 1:
            join = f"{scope.prefix}_condor_join_node{self._joins}"[-LONGEST_NAME:]
            self._joins += 1
        self.dag.dependencies.append(Dependency(parents, children, join))

    def _about_nodes(self, command: str, line: str, words: list[str], scope: _DagScope) -> None:
        keyword, name, *rest = _script(words) if command == "SCRIPT" else words
        if name.upper() == "ALL_NODES":
            nodes = [node for node in scope.nodes.values() if node.command not in self._outside_all_nodes]
        else:
            nodes = [scope.nodes[name]]
        for node in nodes:
            if command == "VARS":
                node.variables += (line.split(None, 2)[2],)
            elif command == "CATEGORY":
                node.category = rest[0].removeprefix("+")
            elif command == "DONE":
                node.done = True
            elif command == "TOLERANCE":
                node.tolerance = _tolerance(rest[0])
            elif command in ("PIN_IN", "PIN_OUT"):
                pins = scope.pins_in if command == "PIN_IN" else scope.pins_out
                pins.setdefault(int(rest[0]), []).append(node.name)
            elif keyword.upper() == "POST":
                node.has_post = True


def read_dag(layout: SubmissionLayout, owner: int, locate: Callable[[Path, str], Path]) -> Dag:
    """Read a submission's DAG files. What can't be read is left out, and listed in the result's `faults`."""
    parser = _DagParser(owner, locate, layout.new_parser)
    for number, (path, folder) in enumerate(layout.files):
        if layout.numbered:
            parser.tag = f"{number}."
        parser.scope(path, f"{path}, with the nodes that never ran and the edges,", "", folder)
    return parser.dag

"""What a node's submit description says of its job. Arguments are never taken."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from poolstream.core.workflows.events import DAGMAN_TRANSFORMATION
from poolstream.producers.workflows.dagman.access import opening
from poolstream.producers.workflows.dagman.dag_file import Node
from poolstream.producers.workflows.dagman.dag_text import QUOTED, logical_lines, unquoted
from poolstream.producers.workflows.dagman.folder import Folder

NOOP_TRANSFORMATION = "dagman::noop"
_VARIABLE = re.compile(rf"(?<![\w.+])([\w.+]++)\s*+=\s*+({QUOTED}|\S++)")
_MACRO = re.compile(r"\$\(([\w.]++)(?::([^()$]*+))?\)")
_LONGEST = 1000
_DEEPEST = 8
_DAG_LOG = re.compile(r"_CONDOR_DAGMAN_LOG=([^\s;\"']+)")


class Description(NamedTuple):
    transformation: str = ""
    cores: int | None = None
    site: str | None = None


Assignments = list[tuple[str, str]]  # each a name and a value


def _name(text: str) -> str:
    """Return a setting's name in lower case. MY.Name is spelt +name."""
    return re.sub(r"^my\.", "+", text.strip().lower())


def _assignments(description: str) -> Assignments:
    found = []
    for _, line in logical_lines(description):
        name, equals, value = line.partition("=")
        if equals:
            found.append((_name(name), value.strip()))
    return found


def _variables(node: Node, appends: bool) -> tuple[Assignments, Assignments]:
    """Return a node's VARS: those that DAGMan puts before its submit description, and those after it."""
    before: Assignments = []
    after: Assignments = []
    for line in node.variables:
        placement = line.split(None, 1)[0].upper()
        is_appended = placement == "APPEND" or (appends and placement != "PREPEND")
        side = after if is_appended else before
        side += [(_name(name), unquoted(value)) for name, value in _VARIABLE.findall(line)]
    return before, after


def _settings(assignments: Assignments) -> dict[str, str]:
    """The last value counts. Its own name in it, as in `executable = $(executable)`, stands for the one before."""
    settings: dict[str, str] = {}
    for name, value in assignments:
        if "$(" in value and name in settings:
            value = _filled(value, {name: settings[name]}, with_defaults=False)
        settings[name] = value
    return settings


def _filled(text: str, settings: dict[str, str], with_defaults: bool) -> str:
    """Fill in each $(MACRO) and $(MACRO:default), once. An unknown macro stays as it is."""

    def value_of(macro: re.Match[str]) -> str:
        default = macro[2] if with_defaults and macro[2] is not None else macro[0]
        return settings.get(macro[1].lower(), default)[:_LONGEST]

    return _MACRO.sub(value_of, text[:_LONGEST])[:_LONGEST]


def _expanded(name: str, settings: dict[str, str]) -> str:
    """Return a setting with its macros filled in."""
    text = settings.get(name, "")[:_LONGEST]
    for _ in range(_DEEPEST):
        if "$(" not in text:
            break
        text = _filled(text, settings, with_defaults=True)
    return text.strip('"')


class Descriptions:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._of_file = lru_cache(maxsize=256)(self._read)

    def _read(self, inside: Path, name: str) -> Assignments:
        return _assignments(opening(self._folder.locate(inside, name), self._folder.owner, 2**20))

    def of(self, node: Node) -> Description:
        if node.noop or node.command == "SUBDAG":
            return Description(NOOP_TRANSFORMATION if node.noop else DAGMAN_TRANSFORMATION)
        own = self._of_file(node.folder, node.file) if node.description is None else _assignments(node.description)
        before, after = _variables(node, self._folder.appends_variables)
        settings = _settings([("job", node.name), ("node_name", node.name), *before, *own, *after])
        # With no executable to go by, the submit file's name still groups like nodes.
        executable = _expanded("executable", settings)
        if not executable and node.description is None:
            executable = node.file
        program = os.path.basename(executable)
        cores = _expanded("+pegasus_cores", settings) or _expanded("request_cpus", settings)
        transformation = _expanded("+pegasus_wf_xformation", settings) or node.category or program
        return Description(
            DAGMAN_TRANSFORMATION if program == "condor_dagman" else transformation[:_LONGEST],
            int(cores) if re.fullmatch(r"[1-9][0-9]{0,5}", cores) else None,
            _expanded("+pegasus_site", settings) or None,
        )

    def dagman_log(self, node: Node) -> Path | None:
        """Return the log that a node's submit file gives to the DAGMan that it runs."""
        settings = _settings(self._of_file(node.folder, node.file))
        named = _DAG_LOG.search(settings.get("environment", ""))
        return self._folder.locate(node.folder, named[1]) if named else None

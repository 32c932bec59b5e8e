"""What a node's submit description says of its job. Arguments are never taken."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from poolstream.core.workflows.events import DAGMAN_TRANSFORMATION
from poolstream.producers.workflows.dagman.access import opening
from poolstream.producers.workflows.dagman.dag_file import Node, logical_lines
from poolstream.producers.workflows.dagman.folder import Folder

NOOP_TRANSFORMATION = "dagman::noop"
_VARIABLE = re.compile(r'(?<![\w.+])([\w.+]++)\s*+=\s*+"((?:[^"\\]|\\.)*+)"')
_MACRO = re.compile(r"\$\(([\w.]++)(?::([^()$]*+))?\)")
_LONGEST = 1000
_DEEPEST = 8
_DAG_LOG = re.compile(r"_CONDOR_DAGMAN_LOG=([^\s;\"']+)")


class Description(NamedTuple):
    transformation: str = ""
    cores: int | None = None
    site: str | None = None


def _settings(text: str) -> dict[str, str]:
    """Return a submit description's settings, by names in lower case. MY.Name is spelt +name."""
    settings = {}
    for _, line in logical_lines(text):
        name, equals, value = line.partition("=")
        if equals:
            name = re.sub(r"^my\.", "+", name.strip().lower())
            settings[name] = value.strip()
    return settings


def _expanded(name: str, settings: dict[str, str]) -> str:
    """Return a setting with its $(MACRO) and $(MACRO:default) filled in. An unknown macro stays as it is."""

    def value_of(macro: re.Match[str]) -> str:
        default = macro[0] if macro[2] is None else macro[2]
        return settings.get(macro[1].lower(), default)[:_LONGEST]

    text = settings.get(name, "")[:_LONGEST]
    for _ in range(_DEEPEST):
        if "$(" not in text:
            break
        text = _MACRO.sub(value_of, text)
        text = text[:_LONGEST]
    return text.strip('"')


class Descriptions:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._of_file = lru_cache(maxsize=256)(self._read)

    def _read(self, inside: Path, name: str) -> dict[str, str]:
        return _settings(opening(self._folder.locate(inside, name), self._folder.owner, 2**20))

    def of(self, node: Node) -> Description:
        if node.noop or node.command == "SUBDAG":
            return Description(NOOP_TRANSFORMATION if node.noop else DAGMAN_TRANSFORMATION)
        own = self._of_file(node.folder, node.file) if node.description is None else _settings(node.description)
        settings = {"job": node.name} | own
        for line in node.variables:
            for name, value in _VARIABLE.findall(line):
                settings[name.lower()] = value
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
        named = _DAG_LOG.search(self._of_file(node.folder, node.file).get("environment", ""))
        return self._folder.locate(node.folder, named[1]) if named else None

"""What Pegasus's planner left in a submit folder, for a run of which monitord left nothing."""

import os
import re
from pathlib import Path

import msgspec

from poolstream.core.workflows.events import Planned
from poolstream.producers.workflows.dagman import TEXT_BRAINDUMP, YAML_BRAINDUMP
from poolstream.producers.workflows.dagman.access import opening

_LONGEST_VALUE = 2000
_MOST_TRIES = 1000
_SETTING_LINE = re.compile(r"^(\w++):? (.*)", re.MULTILINE)
_JOB_AND_TYPE = re.compile(
    r'^(?>.*?\bjob\.info )(?>.*?\bjob\.id="?([^"\s]+)).*? type_desc="?([\w-]{1,100})', re.MULTILINE
)
_UTC_OFFSET = re.compile(r"(?P<sign>[+-])(?P<hours>[01]\d):?(?P<minutes>[0-5]\d)$")
# For each field of a plan, the braindump's key.
_BRAINDUMP_KEYS = {
    "workflow": "wf_uuid",
    "label": "dax_label",
    "dag_file_name": "dag",
    "user": "user",
    "submit_hostname": "submit_hostname",
    "submit_dir": "submit_dir",
    "dax_version": "dax_version",
    "planner_version": "planner_version",
    "grid_dn": "grid_dn",
    "planner_arguments": "planner_arguments",
}


def _parse_lines(text: str) -> dict[str, str]:
    """Parse the braindump of Pegasus 4, which has a name and a value on each line."""
    return {name: value.replace('\\"', '"') for name, value in _SETTING_LINE.findall(text)}


def _parse_yaml(text: str) -> dict[str, str]:
    """Parse the braindump of Pegasus 5. Of one that is damaged or half written, the lines are read one by one."""
    import yaml

    try:
        # BaseLoader builds only strings, lists and dicts, so the version 5.10 does not become the number 5.1.
        document = yaml.load(text, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):  # the last two come of a bad \U escape
        return _parse_lines(text)
    if not isinstance(document, dict):
        return _parse_lines(text)
    settings = {}
    for name, value in document.items():
        if isinstance(value, str):
            # An escape can spell half of a surrogate pair, which no event may hold.
            settings[name] = value.encode(errors="replace").decode()
    return settings


def _parse_braindump(dag: Path, owner: int) -> dict[str, str]:
    yaml_text = opening(dag.with_name(YAML_BRAINDUMP), owner)
    if yaml_text:
        return _parse_yaml(yaml_text)
    return _parse_lines(opening(dag.with_name(TEXT_BRAINDUMP), owner))


def read_braindump(dag: Path, owner: int) -> dict[str, str]:
    """Return the settings that have a value, from the braindump beside a DAG."""
    settings = {}
    for name, quoted in _parse_braindump(dag, owner).items():
        value = quoted.strip("\"' ")[:_LONGEST_VALUE]  # the planner puts its arguments in quotes of their own
        if value not in ("", "null"):
            settings[name] = value
    return settings


class Planning:
    """The planner's settings and the types of its jobs. It is false for a folder that is not Pegasus's."""

    def __init__(self, dag: Path, owner: int) -> None:
        self._settings = read_braindump(dag, owner)
        self.job_types: dict[str, str] = {}
        if self._settings:
            static_events = opening(dag.with_name(f"{dag.stem}.static.bp"), owner, 2**30)
            self.job_types = dict(_JOB_AND_TYPE.findall(static_events))

    def __bool__(self) -> bool:
        return bool(self._settings)

    @property
    def utc_offset(self) -> int | None:
        """The seconds by which the planner's clock was ahead of UTC, if its timestamp tells."""
        zone = _UTC_OFFSET.search(self._settings.get("timestamp", ""))
        if zone is None:
            return None
        seconds = int(zone["hours"]) * 3600 + int(zone["minutes"]) * 60
        return -seconds if zone["sign"] == "-" else seconds

    def applied_to(self, plan: Planned) -> Planned:
        """Return the plan with the braindump's values in place of those that were guessed from DAGMan's files."""
        known = {field: self._settings[key] for field, key in _BRAINDUMP_KEYS.items() if key in self._settings}
        return msgspec.structs.replace(plan, **known)


def tries_of(log: Path) -> list[Path]:
    """Pegasus plans each try of a sub-workflow in NAME.000 and so on. NAME is a link, which a copy may lack."""
    logs = []
    for number in range(_MOST_TRIES):
        folder = Path(f"{log.parent}.{number:03}")
        if not os.path.isdir(folder):
            break
        logs.append(folder / log.name)
    return logs or [log]

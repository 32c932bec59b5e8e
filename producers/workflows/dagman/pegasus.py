"""What Pegasus's planner left in a submit folder, for a run of which monitord left nothing."""

import os
import re
from itertools import takewhile
from pathlib import Path

import msgspec

from poolstream.core.workflows.events import Planned
from poolstream.producers.workflows.dagman import BRAINDUMPS
from poolstream.producers.workflows.dagman.access import opening

_SETTING = re.compile(r"^(\w++):? (.*)", re.MULTILINE)
_JOB = re.compile(r'^(?>.*?\bjob\.info )(?>.*?\bjob\.id="?([^"\s]+)).*? type_desc="?([\w-]{1,100})', re.MULTILINE)
_FIELDS = {
    "workflow": "wf_uuid",
    "label": "dax_label",
    "dag_file_name": "dag",
    **{name: name for name in "user submit_hostname submit_dir dax_version planner_version grid_dn".split()},
    "planner_arguments": "planner_arguments",
}


class Planning:
    """It is empty for a folder that is not Pegasus's."""

    def __init__(self, dag: Path, owner: int) -> None:
        text = next(
            filter(None, (opening(dag.with_name(name), owner) for name in sorted(BRAINDUMPS, reverse=True))), ""
        )
        pairs = ((name, value.replace('\\"', '"').strip("\"' ")[:2000]) for name, value in _SETTING.findall(text))
        self._settings = {name: value for name, value in pairs if value not in ("", "null")}
        static = opening(dag.with_name(f"{dag.stem}.static.bp"), owner, 2**30) if text else ""
        self.job_types: dict[str, str] = dict(_JOB.findall(static))

    def __bool__(self) -> bool:
        return bool(self._settings)

    @property
    def utc_offset(self) -> int | None:
        zone = re.search(r"([+-])([01]\d):?([0-5]\d)$", self._settings.get("timestamp", ""))
        return int(f"{zone[1]}1") * (int(zone[2]) * 3600 + int(zone[3]) * 60) if zone else None

    def applied_to(self, plan: Planned) -> Planned:
        known = {name: self._settings[key] for name, key in _FIELDS.items() if key in self._settings}
        return msgspec.structs.replace(plan, **known)


def tries_of(log: Path) -> list[Path]:
    """Pegasus plans each try of a sub-workflow in NAME.000 and so on. NAME is a link, which a copy may lack."""
    folders = (Path(f"{log.parent}.{number:03}") for number in range(1000))
    return [folder / log.name for folder in takewhile(os.path.isdir, folders)] or [log]

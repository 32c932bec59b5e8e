"""Where a DAGMan run's files are now, which may not be where it ran, and whose they are."""

import os
import pwd
import re
from pathlib import Path

from poolstream.producers.workflows.dagman import LOG_SUFFIX
from poolstream.producers.workflows.dagman.access import opening, owner_of
from poolstream.producers.workflows.dagman.dag_file import SubmissionLayout
from poolstream.producers.workflows.dagman.job_log import host_in
from poolstream.producers.workflows.dagman.log import Launch

_HOME = re.compile(r"/home/([^/]+)")


def _working_folder(launch: Launch, first_dag: str, original: str) -> str:
    """Return where DAGMan ran. That is above the DAG's own folder if the DAG was submitted as `inner/a.dag`."""
    inner = os.path.dirname(first_dag)
    if os.path.isabs(first_dag) or not inner:
        return original
    ending = f"/{first_dag}.nodes.log"
    if launch.node_log.endswith(ending):
        return os.path.normpath(launch.node_log.removesuffix(ending))
    return os.path.normpath(os.path.join(original, os.path.relpath(".", inner)))


class Folder:
    """Finds the files of one launch of DAGMan, even if they have been copied or renamed since."""

    def __init__(self, log: Path, launch: Launch) -> None:
        self.owner = owner_of(log)
        self._launch = launch
        self._names = launch.dag_files or [log.name.removesuffix(LOG_SUFFIX)]
        self.dag_name = os.path.basename(self._names[0])
        # Where the DAG was when it ran. The node log's name is the one absolute path that DAGMan always gives.
        self.original = os.path.abspath(log.parent)
        if launch.node_log.endswith(f"/{self.dag_name}.nodes.log"):
            self.original = os.path.dirname(os.path.normpath(launch.node_log))
        self._home, self._stem = self._find_dag(log)
        self._workdir_then = _working_folder(launch, self._names[0], self.original)
        way_there = os.path.relpath(self._workdir_then or "/", self.original)
        self._workdir_now = Path(os.path.normpath(os.path.join(self._home, way_there)))

    def _find_dag(self, log: Path) -> tuple[str, str]:
        """Return the folder and the name that the DAG file has today."""
        here = os.path.abspath(log.parent)
        places = [
            (here, log.name.removesuffix(LOG_SUFFIX)),  # it may have been renamed along with the log
            (here, self.dag_name),
            (self.original, self.dag_name),  # with -outfile_dir, the log is apart from the other files
        ]
        for folder, name in places:
            if os.path.isfile(os.path.join(folder, name)):
                return folder, name
        return here, self.dag_name

    def locate(self, inside: Path, name: str) -> Path:
        """Return the file that DAGMan, working in a folder, knew by a name."""
        path = Path(os.path.normpath(name))
        if path.is_absolute() and path.is_relative_to(self._workdir_then):
            return self._workdir_now / path.relative_to(self._workdir_then)
        return inside / name

    def beside(self, suffix: str) -> Path:
        return Path(self._home, self._stem + suffix)

    @property
    def node_log(self) -> Path:
        named = self._launch.node_log
        default = not named or named.endswith(f"/{self.dag_name}.nodes.log")
        return self.beside(".nodes.log") if default else self.locate(self._workdir_now, named)

    def rescue_file(self, name: str) -> str:
        """A forced submission renames those before it."""
        path = Path(self._home, os.path.basename(name))
        return opening(path if os.path.exists(path) else Path(f"{path}.old"), self.owner, 2**26)

    @property
    def layout(self) -> SubmissionLayout:
        launch = self._launch
        paths = [self.beside(""), *(self.locate(self._workdir_now, name) for name in self._names[1:])]
        files = [(path, path.parent if launch.uses_dag_dirs else self._workdir_now) for path in paths]
        return SubmissionLayout(files, len(files) > 1 and launch.renames_nodes, launch.new_parser)

    @property
    def appends_variables(self) -> bool:
        return self._launch.appends_variables

    def submit_host(self) -> str:
        for path in (self.beside(".dagman.log"), self.node_log):
            first_line = opening(path, self.owner, 2000).partition("\n")[0]
            if host := host_in(first_line):
                return host
        return ""

    def user(self) -> str:
        """The logs give only a number, which names somebody else on another machine."""
        uid = self._launch.uid
        if self._home == self.original:
            try:
                return pwd.getpwuid(self.owner if uid is None else uid).pw_name
            except KeyError:
                pass
        if home := _HOME.match(self.original):
            return home[1]
        return "" if uid is None else str(uid)

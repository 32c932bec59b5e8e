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


class Folder:
    def __init__(self, log: Path, launch: Launch) -> None:
        self.owner, self._launch = owner_of(log), launch
        self._names = launch.dag_files or [log.name.removesuffix(LOG_SUFFIX)]
        first, self.dag_name = self._names[0], os.path.basename(self._names[0])
        here = os.path.abspath(log.parent)
        # The node log's name is the one absolute path that DAGMan always gives.
        by_default = launch.node_log.endswith(f"/{self.dag_name}.nodes.log")
        self.original = os.path.dirname(os.path.normpath(launch.node_log)) if by_default else here
        # The files may have been renamed too; and with -outfile_dir, the others are not beside the log.
        places = [(here, log.name.removesuffix(LOG_SUFFIX)), (here, self.dag_name), (self.original, self.dag_name)]
        self._home, self._stem = next((pair for pair in places if os.path.isfile(os.path.join(*pair))), places[1])
        self._then = self.original  # where DAGMan ran
        if not os.path.isabs(first) and (inner := os.path.dirname(first)):
            tail = f"/{first}.nodes.log"
            up = os.path.join(self.original, os.path.relpath(".", inner))
            self._then = os.path.normpath(launch.node_log.removesuffix(tail) if launch.node_log.endswith(tail) else up)
        self._now = Path(os.path.normpath(os.path.join(self._home, os.path.relpath(self._then or "/", self.original))))

    def locate(self, inside: Path, name: str) -> Path:
        """Return the file that DAGMan, working in a folder, knew by a name."""
        if os.path.isabs(name) and (path := Path(os.path.normpath(name))).is_relative_to(self._then):
            return self._now / path.relative_to(self._then)
        return inside / name

    def beside(self, suffix: str) -> Path:
        return Path(self._home, self._stem + suffix)

    @property
    def node_log(self) -> Path:
        named = self._launch.node_log
        default = not named or named.endswith(f"/{self.dag_name}.nodes.log")
        return self.beside(".nodes.log") if default else self.locate(self._now, named)

    def rescue_file(self, name: str) -> str:
        """A forced submission renames those before it."""
        path = Path(self._home, os.path.basename(name))
        return opening(path if os.path.exists(path) else Path(f"{path}.old"), self.owner, 2**26)

    @property
    def layout(self) -> SubmissionLayout:
        launch, paths = self._launch, [self.beside(""), *(self.locate(self._now, name) for name in self._names[1:])]
        files = [(path, path.parent if launch.uses_dag_dirs else self._now) for path in paths]
        return SubmissionLayout(files, len(files) > 1 and launch.renames_nodes, launch.first_join)

    def submit_host(self) -> str:
        openings = (opening(path, self.owner, 2000) for path in (self.beside(".dagman.log"), self.node_log))
        return next(filter(None, (host_in(text.partition("\n")[0]) for text in openings)), "")

    def user(self) -> str:
        """The logs give only a number, which names somebody else on another machine."""
        uid = self._launch.uid
        if self._home == self.original:
            try:
                return pwd.getpwuid(self.owner if uid is None else uid).pw_name
            except KeyError:
                pass
        home = _HOME.match(self.original)
        return home[1] if home else "" if uid is None else str(uid)

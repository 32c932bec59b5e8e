"""What each step of the upkeep works with."""

import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from poolstream.sinks.archive.database import Database, open_database
from poolstream.sinks.archive.delta import Layout, Table
from poolstream.sinks.archive.files import DataFile
from poolstream.sinks.archive.folder import Folder

log = logging.getLogger("poolstream")


@dataclass(frozen=True)
class Workspace:
    """Whoever has one holds the lock for compacting."""

    folder: Folder

    def table(self, layout: Layout) -> Table:
        return Table(self.folder, layout)

    @contextmanager
    def database(self) -> Iterator[Database]:
        """A database keeps all that it was given, so each round of the work has its own."""
        with open_database(self.folder.scratch) as database:
            yield database

    def keep_aside(self, file: DataFile) -> None:
        """Keep a copy of a file that is about to leave its table."""
        copy = self.folder.damaged / file.path.relative_to(self.folder.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            shutil.copy2(file.path, copy)
        except FileNotFoundError:
            copy.touch()  # so that `archive info` goes on naming it

    def set_aside_damaged(self, files: Iterable[DataFile]) -> list[DataFile]:
        """Return the files that are damaged, which the caller takes out of their table.

        Each is read in full, since a new file that is made from a damaged one would have a sound checksum.
        """
        damaged = []
        for file in files:
            if damage := file.damage(thorough=True):
                log.error("%s is damaged: %s; it is moved to %s", file.path, damage, self.folder.damaged)
                self.keep_aside(file)
                damaged.append(file)
        return damaged


@contextmanager
def open_workspace(folder: Folder) -> Iterator[Workspace]:
    """Wait for any other process that compacts."""
    with folder.compacting():
        shutil.rmtree(folder.scratch, ignore_errors=True)  # of a compaction that was killed
        folder.scratch.mkdir(exist_ok=True)
        try:
            yield Workspace(folder)
        finally:
            with suppress(OSError):
                folder.scratch.rmdir()

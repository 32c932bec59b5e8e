"""What every reader of a run's files promises."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from poolstream.core.workflows.events import Event

Warn = Callable[[str], None]  # is told, with file and line, of what had to be left out


class RunReader(Protocol):
    path: Path

    def signature(self) -> str:
        """Return, cheaply, a text that changes whenever the run's files do. It is the same in a new reader."""

    def read(self, warn: Warn) -> list[Event]:
        """Return the events that no earlier call did; some may come again. Raise Failure if the run can't be read."""


def signature_of(paths: Iterable[Path]) -> str:
    """Return a text of the files' sizes and modification times."""

    def of_one(path: Path) -> str:
        try:
            status = os.stat(path)
        except OSError:
            return "-"
        return f"{status.st_size}@{status.st_mtime_ns}"

    return " ".join(map(of_one, paths))


class Novelty:
    """For a reader that has to work out all the events each time."""

    def __init__(self) -> None:
        self._known: set[Event] = set()

    def among(self, events: list[Event]) -> list[Event]:
        fresh = [event for event in events if event not in self._known]
        self._known = set(events)
        return fresh

"""Which files tell of a run: monitord's event file, else the Stampede database, else DAGMan's logs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from poolstream.core.errors import Failure
from poolstream.core.text import decode
from poolstream.producers.workflows.database import MAGIC, Database
from poolstream.producers.workflows.event_file import EventFile, is_event_file
from poolstream.producers.workflows.reader import Reader

_BRAINDUMPS = {"braindump.yml", "braindump.txt"}
_EVENT_SUFFIXES = (".bp", ".jsonl", ".json")
_FILE_SINK = re.compile(r"^\s*pegasus\.catalog\.workflow\.(?:\w+\.)?url\s*[=:]\s*file\\?://(.*?)\s*$", re.MULTILINE)


def _regular(folder: Path, names: list[str], *suffixes: str) -> list[Path]:
    """Opening a pipe would block."""
    return [folder / name for name in sorted(names) if name.endswith(suffixes) and os.path.isfile(folder / name)]


def _opening(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise Failure(f"can't read {path}: {error.strerror}") from None


def _event_files(folder: Path, names: list[str]) -> list[Reader]:
    return [EventFile(path) for path in _regular(folder, names, *_EVENT_SUFFIXES) if is_event_file(path)]


def _databases(folder: Path, names: list[str]) -> list[Reader]:
    return [Database(path) for path in _regular(folder, names, "stampede.db")]


def _pegasus_run(folder: Path, names: list[str]) -> list[Reader]:
    settings = "\n".join(decode(_opening(path, 2**20)) for path in _regular(folder, names, ".properties"))
    named = [name.replace("\\", "") for name in _FILE_SINK.findall(settings)]
    return (_event_files(folder, named + names) or _databases(folder, names))[:1]


def runs_in(folder: Path, names: list[str]) -> list[Reader]:
    """Return the runs in one folder, given its files' names."""
    if _BRAINDUMPS.intersection(names):
        return _pegasus_run(folder, names)
    return _event_files(folder, names) or _databases(folder, names)


def runs_below(top: Path, depth: int, problems: list[str]) -> Iterator[Reader]:
    """A Pegasus run's own folders are not entered: its sub-workflows are in its events."""

    def note(error: OSError) -> None:
        problems.append(f"can't read {error.filename}: {error.strerror}")

    for folder, inner, names in os.walk(top, onerror=note):
        if _BRAINDUMPS.intersection(names) or len(Path(folder).relative_to(top).parts) >= depth:
            inner.clear()
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        try:
            yield from runs_in(Path(folder), names)
        except Failure as failure:
            problems.append(str(failure))


def run_at(path: Path) -> Reader:
    """Return the reader for a file or a folder that a user named."""
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise Failure(f"{path} is neither a file nor a folder")
        return Database(path) if _opening(path, len(MAGIC)) == MAGIC else EventFile(path)
    try:
        found = runs_in(path, os.listdir(path))
    except OSError as error:
        raise Failure(f"can't read {path}: {error.strerror}") from None
    if not found:
        raise Failure(f"{path} holds no event file, Stampede database or DAGMan log; name a run's submit folder")
    if len(found) > 1:
        raise Failure(f"{path} holds several runs; name one of {', '.join(run.path.name for run in found)}")
    return found[0]

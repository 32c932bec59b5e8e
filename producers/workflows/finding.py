"""Which files tell of a run: monitord's event file, else the Stampede database, else DAGMan's logs."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from poolstream.core.errors import Failure
from poolstream.core.text import decode
from poolstream.producers.workflows.checked_run import CheckedRun
from poolstream.producers.workflows.dagman import BRAINDUMPS, LOG_SUFFIX
from poolstream.producers.workflows.database import MAGIC, Database
from poolstream.producers.workflows.event_file import EventFile, is_event_file
from poolstream.producers.workflows.reader import RunReader

log = logging.getLogger("poolstream")

_EVENT_SUFFIXES = (".bp", ".jsonl", ".json")
_FILE_SINK = re.compile(r"^\s*pegasus\.catalog\.workflow\.(?:\w+\.)?url\s*[=:]\s*file\\?://(.*?)\s*$", re.MULTILINE)


def _regular_files(folder: Path, names: list[str], *suffixes: str) -> list[Path]:
    """Return the files with one of the suffixes. Pipes are left out, since opening one would block."""
    return [folder / name for name in sorted(names) if name.endswith(suffixes) and os.path.isfile(folder / name)]


def _opening(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise Failure(f"can't read {path}: {error.strerror}") from None


def _event_files(folder: Path, names: list[str]) -> list[RunReader]:
    return [EventFile(path) for path in _regular_files(folder, names, *_EVENT_SUFFIXES) if is_event_file(path)]


def _databases(folder: Path, names: list[str]) -> list[RunReader]:
    return [Database(path) for path in _regular_files(folder, names, "stampede.db")]


def _dag_run(path: Path, named: bool = False) -> RunReader:
    from poolstream.producers.workflows.dagman.run import DagRun  # slow to load, and no Pegasus run needs it

    return DagRun(path, named=named)


def _top_dags(folder: Path, names: list[str]) -> list[RunReader]:
    from poolstream.producers.workflows.dagman.survey import is_sub_dag

    return [_dag_run(path) for path in _regular_files(folder, names, LOG_SUFFIX) if not is_sub_dag(path)]


def _pegasus_run(folder: Path, names: list[str]) -> list[RunReader]:
    settings = "\n".join(decode(_opening(path, 2**20)) for path in _regular_files(folder, names, ".properties"))
    named = [name.replace("\\", "") for name in _FILE_SINK.findall(settings)]
    return (_event_files(folder, named + names) or _databases(folder, names))[:1]


def runs_in(folder: Path, names: list[str], patient: bool = True) -> list[RunReader]:
    """Return the runs in one folder, given its files' names. `patient` is as for a CheckedRun."""
    is_submit_folder = BRAINDUMPS.intersection(names)
    if is_submit_folder:
        measured = _pegasus_run(folder, names)
    else:
        measured = _event_files(folder, names) or _databases(folder, names)
    if not measured and not is_submit_folder:
        return _top_dags(folder, names)
    logs = _regular_files(folder, names, LOG_SUFFIX)
    return [CheckedRun(run, folder, logs, patient) for run in measured]


def runs_below(top: Path, depth: int, problems: list[str]) -> Iterator[RunReader]:
    """A Pegasus run's own folders are not entered: its sub-workflows are in its events."""

    def note(error: OSError) -> None:
        problems.append(f"can't read {error.filename}: {error.strerror}")

    for folder, inner, names in os.walk(top, onerror=note):
        if BRAINDUMPS.intersection(names) or len(Path(folder).relative_to(top).parts) >= depth:
            inner.clear()
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        try:
            yield from runs_in(Path(folder), names)
        except Failure as failure:
            problems.append(str(failure))


def _named_dag(path: Path) -> RunReader:
    if any(os.path.exists(path.with_name(name)) for name in BRAINDUMPS):
        log.warning("reading DAGMan's log %s; tasks and kickstart times need monitord's event file or database", path)
    return _dag_run(path, named=True)


def _named_events(run: RunReader, folder: Path) -> RunReader:
    """It is read once, so it needs no logs for its signature."""
    return CheckedRun(run, folder, logs=[], patient=False)


def _run_of_file(path: Path) -> RunReader:
    opening = _opening(path, 2**12)
    if opening.startswith(MAGIC):
        return _named_events(Database(path), path.parent)
    if path.name.endswith(LOG_SUFFIX) or b"(CONDOR_DAGMAN) STARTING UP" in opening:
        return _named_dag(path)
    beside = Path(f"{path}{LOG_SUFFIX}")
    if os.path.isfile(beside):
        names = os.listdir(path.parent)
        measured = _pegasus_run(path.parent, names) if BRAINDUMPS.intersection(names) else []
        return _named_events(measured[0], path.parent) if measured else _named_dag(beside)
    if path.suffix == ".dag":
        raise Failure(f"{path} has no {beside.name} beside it; if it has been submitted, name DAGMan's log")
    return _named_events(EventFile(path), path.parent)


def _run_of_folder(path: Path) -> RunReader:
    names = os.listdir(path)
    found = runs_in(path, names, patient=False) or [_dag_run(log) for log in _regular_files(path, names, LOG_SUFFIX)]
    if not found:
        raise Failure(f"{path} holds no event file, Stampede database or DAGMan log; name a run's submit folder")
    if len(found) > 1:
        raise Failure(f"{path} holds several runs; name one of {', '.join(run.path.name for run in found)}")
    return _named_dag(found[0].path) if found[0].path.name.endswith(LOG_SUFFIX) else found[0]


def run_at(path: Path) -> RunReader:
    """Return the reader for a file or a folder that a user named."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise Failure(f"{path} is neither a file nor a folder")
    try:
        return _run_of_folder(path) if path.is_dir() else _run_of_file(path)
    except OSError as error:
        raise Failure(f"can't read {path}: {error.strerror}") from None

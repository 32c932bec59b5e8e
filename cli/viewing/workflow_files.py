"""`poolstream workflow`: statistics from a run's files, with no broker."""

import gc
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import orjson

from poolstream.core.errors import Failure, SetupError
from poolstream.core.workflows.model import Workflow
from poolstream.producers.workflows.finding import run_at
from poolstream.streams.workflows.fold import Fold
from poolstream.views.workflow import tables

log = logging.getLogger("poolstream")

_SHOWN_FAULTS = 10
_SHOWN_CHOICES = 20


def _chosen(fold: Fold, path: str, wanted: str | None) -> Workflow:
    """Return the workflow that `--workflow` names, or else the only top one."""
    if wanted and wanted in fold.workflows:
        return fold.workflows[wanted]
    tops = [] if wanted else fold.tops()
    if len(tops) == 1:
        return tops[0]
    choices = tops or list(fold.workflows.values())
    listed = ", ".join(f"{workflow.id} ({workflow.plan.label})" for workflow in choices[:_SHOWN_CHOICES])
    problem = f"holds no workflow {wanted}" if wanted else "holds several workflows"
    raise SetupError(f"{path} {problem}; give --workflow one of {listed}")


@contextmanager
def reading(path: str, wanted: str | None) -> Iterator[list[Workflow]]:
    """Give a workflow and those below it. If events were left out, fail after the results have been written."""
    gc.disable()  # nothing here is garbage, and looking for some takes a third of the time
    faults: list[str] = []
    fold = Fold()
    fold.add(run_at(Path(path)).read(faults.append))
    if not fold.workflows:
        if faults:
            log.warning("%s", faults[0])
        lack = "no stampede.wf.plan, a run's first event" if fold.unplanned else "no workflow's events"
        raise Failure(f"{path} holds {lack}; name an event file of monitord's, a Stampede database or a submit folder")
    faults += [f"{path}: the events of {name} are left out, as its wf.plan is missing" for name in fold.unplanned]
    yield fold.family(_chosen(fold, path, wanted))
    gc.freeze()  # spares the collection that Python runs at exit
    for fault in faults[:_SHOWN_FAULTS]:
        log.warning("%s", fault)
    if faults:
        raise Failure(f"the figures may be low, as not all of {path} could be read; faults: {len(faults)}")


def write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except FileExistsError as error:
        raise Failure(f"can't write {path}: {error.filename} is not a folder") from None
    except OSError as error:
        raise Failure(f"can't write {path}: {error.strerror}") from None


def stats(path: str, wanted: str | None, form: str, out: str | None) -> None:
    with reading(path, wanted) as workflows:
        if form == "csv":
            files = tables.csv_files(workflows)
        elif form == "json":
            files = {"statistics.json": orjson.dumps(tables.as_json(workflows)).decode() + "\n"}
        else:
            files = {"statistics.txt": "\n".join(tables.text_sections(workflows))}
        if out is None:
            # Only a table is for the terminal, and so in its encoding.
            encoding = sys.stdout.encoding if form == "table" else "utf-8"
            sys.stdout.buffer.write("\n".join(files.values()).encode(encoding, "backslashreplace"))
            sys.stdout.flush()
            return
        for name, text in files.items():
            write(Path(out, name), text.encode())
        log.info("wrote %s in %s", ", ".join(files), out)

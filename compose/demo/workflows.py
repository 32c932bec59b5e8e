"""Invented Pegasus runs, written as monitord would write them, for a real producer to follow."""

import re
import time
from pathlib import Path

from tests.workflows.invented import run

EVERY, KEPT = 900, 7200  # a run takes over half an hour, so some are always under way


def _events(start: int) -> list[str]:
    """A run in the order of time. Its first job is a sub-workflow."""
    top = "".join(run(16, seed=start, start=start))
    sub = "".join(run(3, seed=start + 1, start=start + 20))
    top_id, sub_id = (re.findall(r" xwf\.id=(\S+)", text)[0] for text in (top, sub))
    stamp, job = re.findall(r"(?m)^(ts=\S+) event=stampede.job_inst.submit.end .* job\.id=(\S+)", top)[0]
    top += f"{stamp} event=stampede.xwf.map.subwf_job xwf.id={top_id} subwf.id={sub_id} job.id={job} job_inst.id=1\n"
    sub = sub.replace(f"root.xwf.id={sub_id}", f"root.xwf.id={top_id} parent.xwf.id={top_id}")
    return sorted((top + sub).splitlines(keepends=True), key=lambda line: line.partition(" ")[0])


def write_runs(folder: Path, now: int) -> None:
    """Append what has happened by `now`, and remove old runs."""
    newest = now - now % EVERY
    until = time.strftime("ts=%Y-%m-%dT%H:%M:%S", time.gmtime(now))
    runs = {folder / f"run-{start}.bp": start for start in range(newest - KEPT, newest + 1, EVERY)}
    for old in set(folder.glob("run-*.bp")) - runs.keys():
        old.unlink()
    for path, start in runs.items():
        if happened := "".join(line for line in _events(start) if line < until).encode():
            with path.open("ab") as file:
                file.write(happened[file.tell() :])

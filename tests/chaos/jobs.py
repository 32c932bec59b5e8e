"""Invented schedds' histories, jobs that are costly to evaluate, and the count of what became of the finished ones."""

import json
import time
from collections import Counter
from datetime import datetime

_JOBS_A_FILE = 150

# A1 = A0 + A0, and so on: each of the five attributes is just over the limit of work for one value.
COSTLY_SUMS = {"A0": 1} | {f"A{n}": f"A{n - 1} + A{n - 1}" for n in range(1, 19)}
COSTLY_SUMS |= dict.fromkeys(("MemoryUsage", "DiskUsage", "CpusUsage", "BytesSent", "BytesRecvd"), "A18")
COSTLY_PATTERN = f'regexp("(a|aa){{1,12}}b$", "{"a" * 30_000}cb!")'


class History:
    """A history file that grows and is rotated. Nothing is pruned, so a reader can always go back."""

    def __init__(self, folder, schedd):
        folder.mkdir(parents=True)
        self.schedd = schedd
        self.path = folder / "history"
        self.path.touch()
        self.finished = {}  # when each job did, by its GlobalJobId
        self.last_job = None
        self._in_file = 0
        self._rotations = 0

    def _rotate(self):
        self._rotations += 1
        stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(1_700_000_000 + self._rotations))
        self.path.rename(self.path.with_name(f"history.{stamp}"))
        self._in_file = 0

    def _job(self, attributes):
        now = int(time.time())
        cluster = len(self.finished) + 1
        self.last_job = f"{self.schedd}#{cluster}.0#{now}"
        self.finished[self.last_job] = now
        ad = {"MyType": '"Job"', "GlobalJobId": f'"{self.last_job}"', "ClusterId": cluster, "ProcId": 0}
        ad |= {"Owner": '"ann"', "JobStatus": 4, "CompletionDate": now, "EnteredCurrentStatus": now} | attributes
        lines = "".join(f"{name} = {value}\n" for name, value in ad.items())
        return f'{lines}*** Offset = 0 ClusterId = {cluster} ProcId = 0 Owner = "ann" CompletionDate = {now}\n'

    def finish(self, count, **attributes):
        if self._in_file >= _JOBS_A_FILE:
            self._rotate()
        with self.path.open("a") as file:
            file.write("".join(self._job(attributes) for _ in range(count)))
        self._in_file += count


class CostlyQueue:
    """Dumps of a queue whose held jobs each have a regular expression that takes long to match."""

    def __init__(self, folder, start):
        folder.mkdir(parents=True)
        self.folder = folder
        self.time = start
        self.files = []

    def record(self, count):
        self.time += 60
        held = {"MyType": "Job", "JobStatus": 5, "ServerTime": self.time, "MemoryUsage": f"/Expr({COSTLY_PATTERN})/"}
        jobs = [held | {"GlobalJobId": f"costly#{n}.0#1", "ClusterId": n, "ProcId": 0} for n in range(count)]
        unfinished = self.folder / ".unfinished"
        unfinished.write_text(json.dumps(jobs).replace('"/Expr(', '"\\/Expr(').replace(')/"', ')\\/"'))
        self.files.append(unfinished.rename(self.folder / f"{self.time}.json"))


def _seconds(stored_time):
    return datetime.fromisoformat(stored_time).timestamp() if isinstance(stored_time, str) else stored_time


def count_jobs(histories, documents, gaps):
    """Each job of the histories must have one of `documents`, or have finished within one of `gaps`."""
    stored = Counter(document["attrs"]["GlobalJobId"] for document in documents)
    counts = dict.fromkeys(("jobs", "jobs_in_gaps", "jobs_missing", "jobs_extra"), 0)
    for history in histories:
        own_gaps = [gap["attrs"] for gap in gaps if gap["attrs"]["ScheddName"] == history.schedd]
        for name, finished in history.finished.items():
            counts["jobs"] += 1
            if stored[name]:
                stored[name] -= 1
            elif any(_seconds(gap["From"]) <= finished <= _seconds(gap["To"]) for gap in own_gaps):
                counts["jobs_in_gaps"] += 1
            else:
                counts["jobs_missing"] += 1
    counts["jobs_extra"] = stored.total()
    return counts

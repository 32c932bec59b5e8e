"""`poolstream workflow stats` beside Pegasus's loader and pegasus-statistics, on an invented run."""

import csv

from bench import agreement, peers
from bench.measuring import medians_in_turn, run_for_cpu, say
from tests.helpers import PROGRAM
from tests.workflows import invented

KEYS = ("workflow",)
_JOBS = 1000
_ROW_KEYS = {
    "summary.csv": ("Type",),
    "summary-time.csv": ("stat_type",),
    "jobs.csv": ("Workflow_Id", "Job", "Try"),
    "breakdown.csv": ("Workflow_Id", "Transformation", "Type"),
}


def _cells(folder):
    """Pegasus puts comments, empty lines and repeated headers between the rows."""
    for name, key in _ROW_KEYS.items():
        header, *lines = (line for line in (folder / name).read_text().splitlines() if line.strip() and line[0] != "#")
        for row in csv.DictReader([header, *(line for line in lines if line != header)]):
            yield from (((name, *map(row.get, key), column), cell) for column, cell in row.items())


def _same(ours, theirs):
    """To the last digit that is printed."""
    try:
        return abs(float(ours.rstrip("%")) - float(theirs.rstrip("%"))) <= (0.011 if "%" in theirs else 0.0011)
    except ValueError:
        return ours == theirs


def compare(ours, theirs):
    agreement.agree("cells against pegasus-statistics", dict(_cells(ours)), dict(_cells(theirs)), _same)


def measure(lab):
    python = peers.pegasus_python()
    count = lab.scaled(_JOBS)
    folder = lab.folder()
    events = lab.input(f"events-{count}", invented, lambda: invented.run(jobs=count, seed=1))
    say(f"a workflow of {count} jobs")

    def theirs(run):
        scratch = lab.folder()
        quiet = {"PEGASUS_METRICS": "false", "HOME": str(scratch), "TZ": "UTC"}  # by default it reports its use
        return run_for_cpu([python, peers.HERE / "pegasus_report.py", events, scratch, folder / f"theirs{run}"], quiet)[
            0
        ]

    def ours(run):
        seconds, _ = run_for_cpu([PROGRAM, "workflow", "stats", events, "--format=csv", "--out", folder / f"ours{run}"])
        compare(folder / f"ours{run}", folder / f"theirs{run}")
        return seconds

    peer, own = medians_in_turn(theirs, ours)
    yield {"workflow": peer / own, "pegasus_s": peer, "workflow_stats_s": own}

"""A workflow's statistics as text, as JSON, and as the CSV files of pegasus-statistics."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from poolstream.core.text import as_cell, printable, table
from poolstream.core.workflows import statistics
from poolstream.core.workflows.model import Workflow
from poolstream.core.workflows.statistics import JobRow, Spread, TransformationRow

_TYPES = ("Tasks", "Jobs", "Sub-Workflows")
_SUMMARY = "Type Succeeded Failed Incomplete Total Retries Total+Retries".split()
_JOBS = """Job Try Site Kickstart Mult Kickstart-Mult CPU-Time Post CondorQTime Resource Runtime Seqexec Seqexec-Delay
Exitcode Hostname""".split()
_BREAKDOWN = [
    *("Transformation", "Type", "Count", "Min (runtime)", "Max (runtime)", "Mean (runtime)", "Total (runtime)"),
    *(f"{figure} ({what})" for what in ("mem", "avg. cpu") for figure in ("Min", "Max", "Mean")),
]
_OWNER = ["Workflow_Id", "Dax_Label"]
# In the order of statistics.Times: each one's name in summary-time.csv, and in words.
_TIMES = {
    "workflow_wall_time": "Workflow wall time",
    "workflow_cumulative_job_wall_time": "Cumulative job wall time",
    "cumulative_job_walltime_from_submit_side": "  as seen from the submit side",
    "workflow_cumulative_badput_time": "Cumulative job badput",
    "cumulative_job_badput_walltime_from_submit_side": "  as seen from the submit side",
}


class _NumberCell(str):
    """A cell that we wrote, which may begin with a minus and is still no formula."""


def _figure(value: float | None, digits: int = 3, unit: str = "") -> str:
    return _NumberCell("-" if value is None else f"{round(value, digits) + 0}{unit}")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if abs(seconds) < 60:
        return f"{seconds:.3g} s"
    units = [("d", 86400), ("h", 3600), ("min", 60), ("s", 1)]
    first = next(index for index, (_, size) in enumerate(units) if abs(seconds) >= size)
    (large, large_size), (small, small_size) = units[first : first + 2]
    whole, rest = divmod(abs(int(seconds)), large_size)
    return f"{'-' * (seconds < 0)}{whole} {large} {rest // small_size} {small}"


def _summary_rows(workflows: list[Workflow]) -> list[list[str]]:
    return [[name, *map(_NumberCell, counts)] for name, counts in zip(_TYPES, statistics.summary(workflows))]


def _job_cells(row: JobRow, absent: str) -> list[str]:
    code = _NumberCell(absent if row.exit_code is None else row.exit_code)
    site, host = row.site or _figure(None), row.host or _NumberCell(absent)
    return [row.job, _figure(row.try_number), site, *map(_figure, row[3:-2]), code, host]


def _spread_cells(spread: Spread | None, digits: int, unit: str) -> list[str]:
    return [_figure(value or None, digits, unit) for value in (spread[:3] if spread else (0, 0, 0))]


def _breakdown_cells(row: TransformationRow) -> list[str]:
    head = [row.transformation, "successful" if row.succeeded else "failed", _figure(row.invocations)]
    usage = _spread_cells(row.memory_mb, 3, "") + _spread_cells(row.cpu_percent, 2, "%")
    return [*head, *map(_figure, row.seconds), *usage]


def _csv(heading: list[str], rows: list[list[str]]) -> str:
    text = io.StringIO()
    cells = ([cell if type(cell) is _NumberCell else as_cell(cell) for cell in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows([heading, *cells])
    return text.getvalue()


def csv_files(workflows: list[Workflow]) -> dict[str, str]:
    """The first workflow is the top one, here and below."""
    spent = ("" if seconds is None else _figure(seconds, 6) for seconds in statistics.times(workflows))
    owners = [([workflow.id, workflow.plan.label], [workflow]) for workflow in workflows]
    jobs = [owner + _job_cells(row, "None") for owner, [one] in owners for _, row in statistics.job_rows(one)]
    rows = [statistics.transformation_rows(some) for _, some in owners]
    rows.append(statistics.transformation_rows(workflows) if len(workflows) > 1 else rows[0])
    named = zip([*(owner for owner, _ in owners), ["ALL", ""]], rows)
    return {
        "summary.csv": _csv(_SUMMARY, _summary_rows(workflows)),
        "summary-time.csv": _csv(["stat_type", "time_seconds"], [list(pair) for pair in zip(_TIMES, spent)]),
        "jobs.csv": _csv(_OWNER + _JOBS, jobs),
        "breakdown.csv": _csv(_OWNER + _BREAKDOWN, [o + _breakdown_cells(row) for o, some in named for row in some]),
    }


def _without_empty_columns(heading: list[str], rows: list[list[str]], left: set[str]) -> str:
    kept = [column for column in zip(heading, *rows) if not rows or set(column[1:]) != {"-"}]
    head, *lines = ([printable(cell) for cell in line] for line in zip(*kept))
    return table(head, lines, {index for index, name in enumerate(head) if name not in left})


def _title(workflow: Workflow) -> str:
    restarts = f", restarts: {workflow.restarts}" if workflow.restarts else ""
    return printable(f"{workflow.plan.label} ({workflow.id}): {workflow.state}{restarts}".lstrip())


def text_sections(workflows: list[Workflow]) -> Iterator[str]:
    yield f"{_title(workflows[0])}\n\n" + table(_SUMMARY, _summary_rows(workflows), range(1, len(_SUMMARY)))
    spent = zip(_TIMES.values(), statistics.times(workflows))
    yield table(["Time", "", "Seconds"], [[words, duration(s), _figure(s)] for words, s in spent], {1, 2})
    for workflow in workflows:
        jobs = [_job_cells(row, "-") for _, row in statistics.job_rows(workflow)]
        yield f"Jobs of {_title(workflow)}\n" + _without_empty_columns(_JOBS, jobs, {"Job", "Site", "Hostname"})
    rows = list(map(_breakdown_cells, statistics.transformation_rows(workflows)))
    yield "Invocations\n" + _without_empty_columns(_BREAKDOWN, rows, {"Transformation", "Type"})


def _plain(value: Any) -> Any:
    return {name: _plain(item) for name, item in value._asdict().items()} if hasattr(value, "_asdict") else value


def _totals(workflows: list[Workflow]) -> dict[str, Any]:
    return {
        "summary": _plain(statistics.summary(workflows)),
        "times": _plain(statistics.times(workflows)),
        "transformations": list(map(_plain, statistics.transformation_rows(workflows))),
    }


def as_json(workflows: list[Workflow]) -> dict[str, Any]:
    def described(workflow: Workflow) -> dict[str, Any]:
        plan = workflow.plan
        jobs = [
            _plain(row)
            | {"attempt": attempt.number, "state": attempt.state, "sub_workflow": attempt.child}
            | {"bars": {name: _plain(bar) for name, bar in attempt.bars(workflow.measured).items()}}
            for attempt, row in statistics.job_rows(workflow)
        ]
        facts = {"id": workflow.id, "parent": plan.parent, "label": plan.label, "system": plan.system}
        return facts | {"state": workflow.state, "restarts": workflow.restarts, **_totals([workflow]), "jobs": jobs}

    top = {"id": workflows[0].id, "label": workflows[0].plan.label, "state": workflows[0].state}
    return top | _totals(workflows) | {"workflows": list(map(described, workflows))}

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
    *("Min (mem)", "Max (mem)", "Mean (mem)", "Min (avg. cpu)", "Max (avg. cpu)", "Mean (avg. cpu)"),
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
    if value is None:
        return _NumberCell("-")
    rounded = round(value, digits) + 0  # adding zero turns -0.0 into 0.0
    return _NumberCell(f"{rounded}{unit}")


def duration(seconds: float | None) -> str:
    """Format seconds in their two largest units."""
    if seconds is None:
        return "-"
    if abs(seconds) < 60:
        return f"{seconds:.3g} s"
    units = [("d", 86400), ("h", 3600), ("min", 60), ("s", 1)]
    fitting = [(unit, size) for unit, size in units if abs(seconds) >= size]
    large_unit, large_size = fitting[0]
    small_unit, small_size = fitting[1]
    whole, rest = divmod(abs(int(seconds)), large_size)
    sign = "-" if seconds < 0 else ""
    return f"{sign}{whole} {large_unit} {rest // small_size} {small_unit}"


def _summary_rows(workflows: list[Workflow]) -> list[list[str]]:
    return [[name, *map(_NumberCell, counts)] for name, counts in zip(_TYPES, statistics.summary(workflows))]


def _job_cells(row: JobRow, absent: str) -> list[str]:
    """Return the cells under _JOBS. `absent` stands for an unknown exit code or host."""
    figures = row[3:-2]  # from kickstart to seqexec_delay
    return [
        row.job,
        _figure(row.try_number),
        row.site or _figure(None),
        *map(_figure, figures),
        _NumberCell(absent if row.exit_code is None else row.exit_code),
        row.host or _NumberCell(absent),
    ]


def _spread_cells(spread: Spread | None, digits: int, unit: str) -> list[str]:
    """Return the least, the greatest and the mean. A zero is shown as unknown."""
    if spread is None:
        return [_figure(None)] * 3
    return [_figure(value or None, digits, unit) for value in (spread.min, spread.max, spread.mean)]


def _breakdown_cells(row: TransformationRow) -> list[str]:
    return [
        row.transformation,
        "successful" if row.succeeded else "failed",
        _figure(row.invocations),
        *map(_figure, row.seconds),
        *_spread_cells(row.memory_mb, 3, ""),
        *_spread_cells(row.cpu_percent, 2, "%"),
    ]


def _csv(heading: list[str], rows: list[list[str]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(heading)
    for row in rows:
        writer.writerow([cell if type(cell) is _NumberCell else as_cell(cell) for cell in row])
    return text.getvalue()


def csv_files(workflows: list[Workflow]) -> dict[str, str]:
    """Return the text of each CSV file, by its name. The first workflow is the top one."""
    times = []
    for name, seconds in zip(_TIMES, statistics.times(workflows)):
        times.append([name, "" if seconds is None else _figure(seconds, 6)])
    jobs = []
    breakdown = []
    for workflow in workflows:
        owner = [workflow.id, workflow.plan.label]
        for _, job_row in statistics.job_rows(workflow):
            jobs.append(owner + _job_cells(job_row, "None"))
        transformations = statistics.transformation_rows([workflow])
        breakdown += [owner + _breakdown_cells(row) for row in transformations]
    if len(workflows) > 1:  # a single workflow's own rows are those of all
        transformations = statistics.transformation_rows(workflows)
    breakdown += [["ALL", "", *_breakdown_cells(row)] for row in transformations]
    return {
        "summary.csv": _csv(_SUMMARY, _summary_rows(workflows)),
        "summary-time.csv": _csv(["stat_type", "time_seconds"], times),
        "jobs.csv": _csv(_OWNER + _JOBS, jobs),
        "breakdown.csv": _csv(_OWNER + _BREAKDOWN, breakdown),
    }


def _without_empty_columns(heading: list[str], rows: list[list[str]], left_aligned: set[str]) -> str:
    """Lay out a table, without the columns in which every value is unknown."""
    kept = []
    for index in range(len(heading)):
        if not rows or any(row[index] != "-" for row in rows):
            kept.append(index)
    titles = [heading[index] for index in kept]
    lines = []
    for row in rows:
        lines.append([printable(row[index]) for index in kept])
    right_aligned = {index for index, title in enumerate(titles) if title not in left_aligned}
    return table(titles, lines, right_aligned)


def _title(workflow: Workflow) -> str:
    restarts = f", restarts: {workflow.restarts}" if workflow.restarts else ""
    missing = ", but its events end early" if workflow.events_missing else ""
    return printable(f"{workflow.plan.label} ({workflow.id}): {workflow.state}{missing}{restarts}".lstrip())


def text_sections(workflows: list[Workflow]) -> Iterator[str]:
    """Yield the tables for a terminal. The first workflow is the top one."""
    yield f"{_title(workflows[0])}\n\n" + table(_SUMMARY, _summary_rows(workflows), range(1, len(_SUMMARY)))
    spent = zip(_TIMES.values(), statistics.times(workflows))
    yield table(
        ["Time", "", "Seconds"], [[words, duration(seconds), _figure(seconds)] for words, seconds in spent], {1, 2}
    )
    for workflow in workflows:
        jobs = [_job_cells(row, "-") for _, row in statistics.job_rows(workflow)]
        yield f"Jobs of {_title(workflow)}\n" + _without_empty_columns(_JOBS, jobs, {"Job", "Site", "Hostname"})
    rows = list(map(_breakdown_cells, statistics.transformation_rows(workflows)))
    yield "Invocations\n" + _without_empty_columns(_BREAKDOWN, rows, {"Transformation", "Type"})


def _plain(value: Any) -> Any:
    """Turn a named tuple, and those within it, into dicts."""
    if not hasattr(value, "_asdict"):
        return value
    return {name: _plain(item) for name, item in value._asdict().items()}


def _totals(workflows: list[Workflow]) -> dict[str, Any]:
    return {
        "summary": _plain(statistics.summary(workflows)),
        "times": _plain(statistics.times(workflows)),
        "transformations": list(map(_plain, statistics.transformation_rows(workflows))),
    }


def _workflow_json(workflow: Workflow) -> dict[str, Any]:
    jobs = []
    for attempt, row in statistics.job_rows(workflow):
        job = row._asdict()
        job["attempt"] = attempt.number
        job["state"] = attempt.state
        job["sub_workflow"] = attempt.child
        job["bars"] = {name: bar._asdict() for name, bar in attempt.bars(workflow.has_kickstart).items()}
        jobs.append(job)
    return {
        "id": workflow.id,
        "parent": workflow.plan.parent,
        "label": workflow.plan.label,
        "system": workflow.plan.system,
        "state": workflow.state,
        "restarts": workflow.restarts,
        **_totals([workflow]),
        "jobs": jobs,
    }


def as_json(workflows: list[Workflow]) -> dict[str, Any]:
    """Return the totals of all workflows, and each one's own. The first workflow is the top one."""
    top = workflows[0]
    return {
        "id": top.id,
        "label": top.plan.label,
        "state": top.state,
        "events_missing": top.events_missing,
        **_totals(workflows),
        "workflows": [_workflow_json(workflow) for workflow in workflows],
    }

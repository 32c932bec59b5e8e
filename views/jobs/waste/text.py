"""Waste for a terminal, and as CSV."""

import csv
import io

from poolstream.core.text import as_cell
from poolstream.core.times import format_time
from poolstream.views.jobs.layout import amount, bullets, columns, paragraph, section
from poolstream.views.jobs.waste.model import Advice, Lost, Waste, WasteRow
from poolstream.views.jobs.why.attributes import shortened

_MOST_ROWS = 15
_FIGURES = ("jobs", "core_hours", "unused_core_hours", "unused_gb_hours", "unused_gpu_hours")
_MORE_FIGURES = ("lost_gb_hours", "lost_gpu_hours", "stopped_for_memory")
_OF_ADVICE = ("request", "jobs", "freed_hours", "too_small_for", "is_lower_bound")


def describe_advice(setting: str, advice: Advice) -> str:
    unit = "core-hours" if setting == "request_cpus" else "GB-hours"
    if advice.is_lower_bound:
        return f"{setting} must be at least {advice.request}; jobs were stopped for memory, so more may be needed."
    too_small = f"too small for {advice.too_small_for:,} of {advice.jobs:,} jobs"
    if advice.request > advice.largest_given:
        return f"{setting} = {advice.request} is more than any job was given, and would have been {too_small}."
    if not advice.freed_hours:
        return f"{setting} = {advice.request} fits, and frees nothing; it would have been {too_small}."
    return f"{setting} = {advice.request} would have freed {amount(advice.freed_hours)} {unit}, and been {too_small}."


def advice_of(row: WasteRow) -> list[str]:
    given = {"request_cpus": row.request_cpus, "request_memory": row.request_memory}
    return [describe_advice(setting, advice) for setting, advice in given.items() if advice]


def _table(waste: Waste, total: WasteRow) -> list[str]:
    titles = {"evictions": "EVICTED", "holds": "HELD", "failures": "FAILED", "removals": "REMOVED"}
    if total.lost_core_hours.unsettled:
        titles["unsettled"] = "UNSURE"
    has_gpus = bool(total.unused_gpu_hours or total.lost_gpu_hours)
    rows = []
    for row in [*waste.rows[:_MOST_ROWS], total]:
        figures = [row.jobs, row.core_hours, row.unused_core_hours]
        figures += [getattr(row.lost_core_hours, name) for name in titles]
        figures += [row.unused_gb_hours, row.unused_gpu_hours] if has_gpus else [row.unused_gb_hours]
        rows.append([row.name or "total", *map(amount, figures)])
    heading = [" / ".join(waste.by).upper(), "JOBS", "GIVEN", "UNUSED", *titles.values(), "GB-H"]
    if has_gpus:
        heading.append("GPU-H")
    lines = columns(heading, rows, right=range(1, len(heading)))
    if len(waste.rows) > _MOST_ROWS:
        lines.insert(-1, f"  and {len(waste.rows) - _MOST_ROWS:,} more, which --format csv lists")
    period = f"from {format_time(waste.start)} until {format_time(waste.end)}"
    return section(f"Core-hours of the jobs that finished {period}, and their unused memory and GPUs:", lines)


def as_text(waste: Waste) -> str:
    lines = paragraph(waste.verdict)
    if waste.total:
        lines += _table(waste, waste.total)
    suggestions = []
    for row in waste.rows[:_MOST_ROWS]:
        if advice := advice_of(row):
            suggestions += paragraph(shortened(row.name), "  ")
            suggestions += [line for sentence in advice for line in paragraph(sentence, "    ")]
    lines += section("What to ask for:", suggestions)
    return "\n".join(lines + section("Not known:", bullets(waste.unknowns))) + "\n"


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:.6f}" if isinstance(value, float) else str(value).lower()


def as_csv(waste: Waste) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    heading = [*waste.by, *_FIGURES, *(f"{name}_core_hours" for name in Lost.__struct_fields__), *_MORE_FIGURES]
    for resource in ("cpus", "memory"):
        heading += [f"request_{resource}", *(f"{resource}_{name}" for name in _OF_ADVICE[1:])]
    writer.writerow([*heading, "period_start", "period_end"])
    for row in waste.rows:
        figures = [getattr(row, name) for name in _FIGURES]
        figures += [getattr(row.lost_core_hours, name) for name in Lost.__struct_fields__]
        figures += [getattr(row, name) for name in _MORE_FIGURES]
        for advice in (row.request_cpus, row.request_memory):
            figures += [getattr(advice, name, None) for name in _OF_ADVICE]
        names = [as_cell(value or "unknown") for value in row.key.values()]
        writer.writerow([*names, *map(_cell, figures), format_time(waste.start), format_time(waste.end)])
    return text.getvalue()

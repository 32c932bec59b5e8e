"""`poolstream defs explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from poolstream.cli.defs.inputs import (
    DefsOptions,
    definition_json,
    read_files,
    read_snapshots,
    show,
    show_json,
    value_text,
)
from poolstream.core.text import printable, table
from poolstream.core.times import format_time
from poolstream.core.units import printed_unit
from poolstream.streams.defs_tools import explanation
from poolstream.streams.defs_tools.explanation import Explanation, Trace
from poolstream.streams.defs_tools.funnel import Case, FunnelStep
from poolstream.streams.defs_tools.trials import Point, counted, series_of

# How many are shown without --all.
_CASES = 5
_POINTS = 20
_TRACES = 12
_CASE_INDENT = " " * 6
_LONGEST = 100  # characters of an attribute's value


def _first_lines(lines: list[str], most: int, everything: bool, indent: str = "") -> list[str]:
    if everything or len(lines) <= most:
        return lines
    return [*lines[:most], f"{indent}and {len(lines) - most} more, which --all shows"]


def _shortened(value: str) -> str:
    return value[:_LONGEST] + "..." if len(value) > _LONGEST else value


def _case_line(case: Case) -> str:
    line = f"{_CASE_INDENT}{case.ad}"
    if case.count > 1:
        line += f" ({case.count} times)"
    line += f": {case.outcome}"
    if case.attributes:
        attributes = ", ".join(f"{name} = {_shortened(value)}" for name, value in case.attributes.items())
        line += f"  [{attributes}]"
    return line


def _one_of_each_outcome_first(cases: list[Case]) -> list[Case]:
    """Reorder failures so that a rare kind is not among those left out."""
    firsts: dict[str, Case] = {}
    repeats = []
    for case in cases:
        if case.outcome in firsts:
            repeats.append(case)
        else:
            firsts[case.outcome] = case
    return [*firsts.values(), *repeats]


def _step_lines(step: FunnelStep, everything: bool) -> Iterator[str]:
    yield f"  {step.keyword:<13} {step.text}"
    passed = [case for case in step.cases if case.passed]
    failed = [case for case in step.cases if not case.passed]
    for cases in (passed, _one_of_each_outcome_first(failed)):
        yield from _first_lines([_case_line(case) for case in cases], _CASES, everything, _CASE_INDENT)


def _point_row(point: Point) -> list[str]:
    unit = printed_unit(point["unit"], point["kind"])
    cells = [str(series_of(point)), point["machine"], point["kind"], value_text(point["value"]), unit]
    return [printable(cell) for cell in cells]


def _point_lines(points: list[Point], everything: bool) -> list[str]:
    if not points:
        return []
    rows = [_point_row(point) for point in points]
    heading, *lines = table(["METRIC", "MACHINE", "KIND", "VALUE", "UNIT"], rows, right=[3]).splitlines()
    return [heading, *_first_lines(lines, _POINTS, everything)]


def _lines(found: Explanation, everything: bool) -> Iterator[str]:
    yield from _point_lines(found.points, everything)
    shown = found.traces if everything else found.traces[:_TRACES]
    for trace in shown:
        yield ""
        yield str(trace.definition)
        for step in trace.steps:
            yield from _step_lines(step, everything)
    if len(found.traces) > len(shown):
        yield ""
        yield f"and {len(found.traces) - len(shown)} more, which --all shows"
    if found.notes:
        yield ""
        yield from found.notes


def _only_ads_named(trace: Trace, glob: str) -> Trace:
    """An ad's name may be followed by its type, schedd or category, which the pattern need not cover."""
    steps = []
    for step in trace.steps:
        cases = [case for case in step.cases if fnmatchcase(case.ad, glob) or fnmatchcase(case.ad, f"{glob} *")]
        steps.append(replace(step, cases=cases))
    return replace(trace, steps=steps)


def explain(
    name: str,
    files: Sequence[str],
    paths: Sequence[str],
    options: DefsOptions,
    ad: str,
    everything: bool,
    as_json: bool,
) -> int:
    """Print a metric's points and how they came about, and return the exit status."""
    survey = read_files(options.settings(paths))
    snapshots = read_snapshots(files, options)
    last = snapshots[-1]
    found = explanation.explain(survey, snapshots, name)
    found.traces = [_only_ads_named(trace, ad) for trace in found.traces]
    if as_json:
        traces = [{**definition_json(trace.definition), "steps": trace.steps} for trace in found.traces]
        show_json({"name": name, "time": last.time, "points": found.points, "traces": traces, "notes": found.notes})
    else:
        points = counted(len(found.points), "point") if found.points else "no point"
        show([f"{name} has {points} at {format_time(last.time)}, in {last.name}"])
        show(_lines(found, everything))
    return 0 if found.points else 1

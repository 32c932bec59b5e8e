"""`poolstream defs explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from poolstream.cli.defs.inputs import DefsOptions, read_snapshots, show, show_json, surveyed, value_text
from poolstream.core.text import printable, table
from poolstream.core.times import format_time
from poolstream.core.units import printed_unit
from poolstream.streams.defs_tools import explanation
from poolstream.streams.defs_tools.explanation import Explanation, Trace
from poolstream.streams.defs_tools.funnel import Case, FunnelStep
from poolstream.streams.defs_tools.trials import Point, counted, series_of

_CASES, _POINTS, _TRACES = 5, 20, 12  # shown without --all
_LONGEST = 100  # characters of an attribute's value


def _first(lines: Sequence[str], most: int | None, indent: str = "") -> list[str]:
    more = len(lines) - len(lines[:most])
    return [*lines[:most], *[f"{indent}and {more} more, which --all shows"] * bool(more)]


def _case_line(case: Case) -> str:
    attributes = ", ".join(f"{n} = {v[:_LONGEST]}{'...' * (len(v) > _LONGEST)}" for n, v in case.attributes.items())
    times = f" ({case.count} times)" * (case.count > 1)
    return f"      {case.ad}{times}: {case.outcome}" + f"  [{attributes}]" * bool(attributes)


def _step_lines(step: FunnelStep, everything: bool) -> Iterator[str]:
    yield f"  {step.keyword:<13} {step.text}"
    for passed in (True, False):
        cases = [case for case in step.cases if case.passed is passed]
        # One of each kind of failure comes first, so that a rare one is not among those left out.
        firsts = {} if passed else {case.outcome: case for case in reversed(cases)}
        cases.sort(key=lambda case: firsts.get(case.outcome) is not case)
        yield from _first(list(map(_case_line, cases)), None if everything else _CASES, " " * 6)


def _point_lines(points: list[Point], everything: bool) -> list[str]:
    rows = [
        [str(series_of(p)), p["machine"], p["kind"], value_text(p["value"]), printed_unit(p["unit"], p["kind"])]
        for p in points
    ]
    lines = table(["METRIC", "MACHINE", "KIND", "VALUE", "UNIT"], [[*map(printable, row)] for row in rows], [3])
    return _first(lines.splitlines(), None if everything else _POINTS + 1) if rows else []


def _lines(heading: str, found: Explanation, everything: bool) -> Iterator[str]:
    yield heading
    yield from _point_lines(found.points, everything)
    shown = found.traces[: None if everything else _TRACES]
    for one in shown:
        yield from ("", str(one.definition))
        for step in one.steps:
            yield from _step_lines(step, everything)
    if more := len(found.traces) - len(shown):
        yield from ("", f"and {more} more, which --all shows")
    yield from ("", *found.notes) if found.notes else ()


def _about(one: Trace, glob: str) -> Trace:
    """An ad's name may be followed by its type, schedd or category, which the pattern need not cover."""
    steps = [
        replace(step, cases=[c for c in step.cases if fnmatchcase(c.ad, glob) or fnmatchcase(c.ad, f"{glob} *")])
        for step in one.steps
    ]
    return replace(one, steps=steps)


def explain(
    name: str,
    files: Sequence[str],
    paths: Sequence[str],
    options: DefsOptions,
    ad: str,
    everything: bool,
    as_json: bool,
) -> int:
    survey = surveyed(options.settings(paths))
    snapshots = read_snapshots(files, options)
    found, last = explanation.explain(survey, snapshots, name), snapshots[-1]
    found.traces = [_about(one, ad) for one in found.traces]
    if as_json:
        traces = [
            {"file": t.definition.file, "line": t.definition.line, "definition": t.definition.title, "steps": t.steps}
            for t in found.traces
        ]
        show_json({"name": name, "time": last.time, "points": found.points, "traces": traces, "notes": found.notes})
    else:
        points = counted(len(found.points), "point") if found.points else "no point"
        show(_lines(f"{name} has {points} at {format_time(last.time)}, in {last.name}", found, everything))
    return 0 if found.points else 1

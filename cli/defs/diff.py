"""`poolstream defs diff`."""

from collections import Counter
from collections.abc import Sequence

from poolstream.cli.defs.inputs import (
    DefsOptions,
    definition_json,
    log,
    read_files,
    read_snapshots,
    show,
    show_json,
    value_text,
)
from poolstream.core.errors import SetupError
from poolstream.core.text import printable, table
from poolstream.core.times import format_time
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.loading import LoadedFiles, undeclared
from poolstream.streams.defs_tools.comparison import Difference, compare
from poolstream.streams.defs_tools.trials import Point, SavedSnapshot, run_apart

_SIGNS = {"appears": "+", "vanishes": "-", "changes": "~"}


def _field(point: Point | None, key: str) -> str:
    return value_text(point.get(key, "")) if point else "no point"


def _row(difference: Difference, last_time: int) -> list[str]:
    point = difference.new or difference.old
    assert point
    changes = [f"{key} {_field(difference.old, key)} -> {_field(difference.new, key)}" for key in difference.fields]
    text = "; ".join(changes).removeprefix("value ") if changes else _field(point, "value")
    if point["time"] != last_time:
        text += f" (at {format_time(point['time'])})"
    series = difference.series
    return [printable(cell) for cell in (_SIGNS[difference.change], str(series), series.machine, series.kind, text)]


def _difference_json(difference: Difference) -> dict[str, object]:
    series = difference.series._asdict()
    series["labels"] = dict(difference.series.labels)
    return {**vars(difference), "series": series}


def _not_compared(
    side: LoadedFiles, other: LoadedFiles, snapshots: Sequence[SavedSnapshot]
) -> list[tuple[Definition, str]]:
    """Return the definitions that only this side has and that these ads don't show at work, each with the reason."""
    other_digests = {definition.digest for definition in other.definitions}
    own = [definition for definition in side.definitions if definition.digest not in other_digests]
    applied = [definition for definition in own if definition in side.rules.definitions]
    points_by_definition = run_apart(side.rules, applied, snapshots)
    found = []
    for definition in own:
        if definition not in points_by_definition:
            found.append((definition, f"it applies only at verbosity {definition.verbosity} and above"))
        elif definition.derivative and not definition.on_history and len(snapshots) == 1:
            found.append((definition, "its rate needs two snapshots"))
        elif not any(points_by_definition[definition]):
            found.append((definition, "it gives no point for these ads"))
    return found


def _load_sides(old: str, new: str, options: DefsOptions) -> tuple[LoadedFiles, LoadedFiles]:
    """Load both sets of definitions. At least one of them must declare each `let`."""
    old_settings = options.settings([old])
    before = read_files(old_settings, partial=True)
    after = read_files(options.settings([new]), partial=True)
    faults = [str(fault) for fault in undeclared(old_settings.let, before.declared | after.declared)]
    if faults:
        raise SetupError(*faults)
    return before, after


def _print_text(differences: list[Difference], unchanged: int, last_time: int) -> None:
    if differences:
        rows = [_row(difference, last_time) for difference in differences]
        show([*table(["", "METRIC", "MACHINE", "KIND", "VALUE"], rows).splitlines(), ""])
    counts = Counter(difference.change for difference in differences)
    changed = f"{counts['appears']} appear, {counts['vanishes']} vanish, {counts['changes']} change"
    show([f"series: {changed}, {unchanged} stay"])


def diff(old: str, new: str, files: Sequence[str], options: DefsOptions, as_json: bool) -> int:
    """Print how the series differ, and return the exit status."""
    before, after = _load_sides(old, new, options)
    snapshots = read_snapshots(files, options)
    differences, unchanged = compare(before.rules, after.rules, snapshots)
    not_compared = _not_compared(before, after, snapshots) + _not_compared(after, before, snapshots)
    if as_json:
        listed = [_difference_json(difference) for difference in differences]
        reasons = [{**definition_json(definition), "reason": reason} for definition, reason in not_compared]
        show_json({"differences": listed, "unchanged": unchanged, "not_compared": reasons})
    else:
        for definition, reason in not_compared:
            log.warning("%s: this differs, but is not compared in full: %s", definition, reason)
        _print_text(differences, unchanged, snapshots[-1].time)
    return 1 if differences else 0

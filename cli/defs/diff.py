"""`poolstream defs diff`."""

from collections import Counter
from collections.abc import Sequence

from poolstream.cli.defs.inputs import DefsOptions, log, read_snapshots, show, show_json, surveyed, value_text
from poolstream.core.errors import SetupError
from poolstream.core.text import printable, table
from poolstream.core.times import format_time
from poolstream.metric_defs.loading import LoadedFiles, undeclared
from poolstream.streams.defs_tools.comparison import Difference, compare
from poolstream.streams.defs_tools.trials import Point, Saved, run_apart

_SIGNS = {"appears": "+", "vanishes": "-", "changes": "~"}


def _field(point: Point | None, key: str) -> str:
    return value_text(point.get(key, "")) if point else "no point"


def _row(difference: Difference, last: int) -> list[str]:
    old, new, series = difference.old, difference.new, difference.series
    point = new or old
    assert point
    changes = [f"{key} {_field(old, key)} -> {_field(new, key)}" for key in difference.fields]
    text = "; ".join(changes).removeprefix("value ") or _field(point, "value")
    text += f" (at {format_time(point['time'])})" * (point["time"] != last)
    return [printable(cell) for cell in (_SIGNS[difference.change], str(series), series.machine, series.kind, text)]


def _unseen(side: LoadedFiles, other: LoadedFiles, snapshots: Sequence[Saved]) -> list[dict[str, object]]:
    """Return the definitions that only this side has and that these ads don't show at work, wholly or in part."""
    theirs, rules = {definition.digest for definition in other.definitions}, side.rules
    own = [definition for definition in side.definitions if definition.digest not in theirs]
    found = run_apart(rules, [definition for definition in own if definition in rules.definitions], snapshots)
    unseen: list[dict[str, object]] = []
    for definition in own:
        kinds = {point["kind"] for points in found.get(definition, []) for point in points}
        if definition not in found:
            reason = f"it applies only at verbosity {definition.verbosity} and above"
        elif definition.derivative and not definition.on_history and len(snapshots) == 1:
            reason = "its rate needs two snapshots"
        elif not kinds:
            reason = "it gives no point for these ads"
        else:
            continue
        unseen.append(
            {"file": definition.file, "line": definition.line, "definition": definition.title, "reason": reason}
        )
    return unseen


def _sides(old: str, new: str, options: DefsOptions) -> tuple[LoadedFiles, LoadedFiles]:
    """A `let` may be meant for one side alone, but not for neither."""
    settings = options.settings([old]), options.settings([new])
    before, after = (surveyed(side, partial=True) for side in settings)
    if faults := list(undeclared(settings[0].let, before.declared | after.declared)):
        raise SetupError(*map(str, faults))
    return before, after


def diff(old: str, new: str, files: Sequence[str], options: DefsOptions, as_json: bool) -> int:
    before, after = _sides(old, new, options)
    snapshots = read_snapshots(files, options)
    differences, same = compare(before.rules, after.rules, snapshots)
    unseen = _unseen(before, after, snapshots) + _unseen(after, before, snapshots)
    if as_json:
        listed = [vars(d) | {"series": d.series._asdict() | {"labels": dict(d.series.labels)}} for d in differences]
        show_json({"differences": listed, "unchanged": same, "not_compared": unseen})
        return int(bool(differences))
    for one in unseen:
        log.warning("%(file)s:%(line)s: %(definition)s: this differs, but is not compared in full: %(reason)s", one)
    rows, counts = [_row(d, snapshots[-1].time) for d in differences], Counter(d.change for d in differences)
    show([*table(["", "METRIC", "MACHINE", "KIND", "VALUE"], rows).splitlines(), ""] if rows else [])
    show([f"series: {counts['appears']} appear, {counts['vanishes']} vanish, {counts['changes']} change, {same} stay"])
    return int(bool(differences))

"""`poolstream defs check`."""

from collections.abc import Sequence
from typing import NamedTuple

from poolstream.cli.defs.inputs import EVERY_VERBOSITY, DefsOptions, definition_json, read_snapshots, show, show_json
from poolstream.core.text import printable, table
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import Diagnostic
from poolstream.metric_defs.loading import NOTHING_TO_APPLY, read_definitions
from poolstream.streams.defs_tools.review import Review, review
from poolstream.streams.defs_tools.trials import counted

_LARGEST = 10  # definitions whose series are counted in the text, without --all


class _LeveledDiagnostic(NamedTuple):
    level: str  # error, warning or note
    diagnostic: Diagnostic

    def line(self) -> str:
        """Write it as a compiler would, so that editors can jump to it."""
        parts = (self.diagnostic.place, self.level, self.diagnostic.definition, self.diagnostic.message)
        return ": ".join(part for part in parts if part)

    def sort_key(self) -> tuple[bool, bool, str, int]:
        """Notes come last. Otherwise go by file and line, ending with what has no file."""
        file = self.diagnostic.file
        return self.level == "note", not file, file, self.diagnostic.line or 0


def _sorted_findings(by_level: dict[str, list[Diagnostic]]) -> list[_LeveledDiagnostic]:
    findings = []
    for level, diagnostics in by_level.items():
        findings += [_LeveledDiagnostic(level, diagnostic) for diagnostic in diagnostics]
    return sorted(findings, key=_LeveledDiagnostic.sort_key)


def _series_table(found: Review, everything: bool) -> list[str]:
    ranked = sorted(found.series, key=lambda definition: -found.series[definition])
    if not ranked:
        return []
    shown = ranked if everything else ranked[:_LARGEST]
    rows = [[str(found.series[definition]), printable(str(definition))] for definition in shown]
    lines = table(["SERIES", "DEFINITION"], rows, right=[0]).splitlines()
    if len(ranked) > len(shown):
        lines.append(f"and {len(ranked) - len(shown)} more, which --all shows")
    return [*lines, ""]


def _not_applied(definitions: Sequence[Definition], verbosity: int) -> list[Diagnostic]:
    too_verbose = [definition for definition in definitions if definition.verbosity > verbosity]
    if not too_verbose:
        return []
    message = (
        f"this includes {counted(len(too_verbose), 'definition')} above the config's verbosity,"
        f" which the roles don't apply; --verbosity {verbosity} checks and counts only what they do"
    )
    return [Diagnostic("not_applied", message)]


def _print_json(definitions: int, by_level: dict[str, list[Diagnostic]], found: Review, has_ads: bool) -> None:
    findings = [{"level": level, **vars(diagnostic)} for level, diagnostic in _sorted_findings(by_level)]
    series = [{**definition_json(definition), "series": count} for definition, count in found.series.items()]
    show_json(
        {
            "definitions": definitions,
            "findings": findings,
            "series": found.total if has_ads else None,
            "series_by_definition": series,
        }
    )


def _print_text(
    definitions: int, by_level: dict[str, list[Diagnostic]], found: Review, has_ads: bool, everything: bool
) -> None:
    hidden = [] if everything else [note for note in by_level["note"] if note.definition]
    lines = [finding.line() for finding in _sorted_findings(by_level) if finding.diagnostic not in hidden]
    if lines:
        show([*lines, ""])
    show(_series_table(found, everything))

    summary = [counted(definitions, "sound definition" if by_level["error"] else "definition")]
    if has_ads:
        summary.append(f"{found.total} series")
    summary.append(counted(len(by_level["error"]), "error"))
    summary.append(counted(len(by_level["warning"]), "warning"))
    if hidden:
        summary.append(f"{counted(len(hidden), 'note')} that --all shows")
    show([", ".join(summary)])


def check(paths: Sequence[str], files: Sequence[str], options: DefsOptions, everything: bool, as_json: bool) -> int:
    """Print what is wrong with the definitions, and return the exit status."""
    settings = options.settings(paths, EVERY_VERBOSITY)
    applied_verbosity = settings.verbosity
    if options.verbosity is None:  # a mistake above the config's verbosity would go unseen until that is raised
        settings = settings.model_copy(update={"verbosity": EVERY_VERBOSITY})
    loaded = read_definitions(settings)
    definitions = loaded.rules.definitions
    snapshots = read_snapshots(files, options, in_order=False)
    found = review(loaded, snapshots)

    errors = loaded.findings.faults
    if not errors and all(definition.verbosity > applied_verbosity for definition in definitions):
        errors = [Diagnostic("file", NOTHING_TO_APPLY)]  # no role would start
    warnings = loaded.findings.warnings + found.warnings
    notes = found.notes + _not_applied(definitions, applied_verbosity)
    by_level = {"error": errors, "warning": warnings, "note": notes}
    if as_json:
        _print_json(len(definitions), by_level, found, bool(snapshots))
    else:
        _print_text(len(definitions), by_level, found, bool(snapshots), everything)
    if errors:
        return 2
    return 1 if warnings else 0

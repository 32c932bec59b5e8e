"""`poolstream defs check`."""

from collections.abc import Sequence

from poolstream.cli.defs.inputs import EVERY_VERBOSITY, DefsOptions, read_snapshots, show, show_json
from poolstream.core.text import printable, table
from poolstream.metric_defs.definition import Definition
from poolstream.metric_defs.diagnostics import Diagnostic
from poolstream.metric_defs.loading import NOTHING_TO_APPLY, survey
from poolstream.streams.defs_tools.review import Review, review
from poolstream.streams.defs_tools.trials import counted

_LARGEST = 10  # definitions whose series are counted in the text, without --all


def _line(level: str, finding: Diagnostic) -> str:
    """As a compiler writes it, which editors can jump to."""
    place = finding.file if finding.line is None else f"{finding.file}:{finding.line}"
    return ": ".join(filter(None, (place, level, finding.definition, finding.message)))


def _series_table(found: Review, everything: bool) -> list[str]:
    ranked = sorted(found.series.items(), key=lambda pair: -pair[1])
    rows = [
        [str(count), printable(str(definition))] for definition, count in ranked[: None if everything else _LARGEST]
    ]
    more = [f"and {len(ranked) - len(rows)} more, which --all shows"] * (len(ranked) > len(rows))
    return [*table(["SERIES", "DEFINITION"], rows, right=[0]).splitlines(), *more, ""] if rows else []


def _not_applied(definitions: Sequence[Definition], verbosity: int) -> list[Diagnostic]:
    count = sum(definition.verbosity > verbosity for definition in definitions)
    if not count:
        return []
    message = (
        f"this includes {counted(count, 'definition')} above the config's verbosity, which the roles don't apply;"
        f" --verbosity {verbosity} checks and counts only what they do"
    )
    return [Diagnostic("not_applied", message)]


def check(paths: Sequence[str], files: Sequence[str], options: DefsOptions, everything: bool, as_json: bool) -> int:
    settings = options.settings(paths, EVERY_VERBOSITY)
    applied_verbosity = settings.verbosity
    if options.verbosity is None:  # a mistake above the config's verbosity would lie in wait until that is raised
        settings = settings.model_copy(update={"verbosity": EVERY_VERBOSITY})
    read = survey(settings)
    found = review(read, read_snapshots(files, options, in_order=False))
    found.notes += _not_applied(read.rules.definitions, applied_verbosity)
    errors = read.findings.faults
    if not errors and all(definition.verbosity > applied_verbosity for definition in read.rules.definitions):
        errors = [Diagnostic("file", NOTHING_TO_APPLY)]  # no role would start
    levels = {"error": errors, "warning": read.findings.warnings + found.warnings, "note": found.notes}
    findings = [(level, finding) for level, some in levels.items() for finding in some]
    findings.sort(key=lambda pair: (pair[0] == "note", not pair[1].file, pair[1].file, pair[1].line or 0))
    if as_json:
        counts = [{"file": d.file, "line": d.line, "definition": d.title, "series": n} for d, n in found.series.items()]
        show_json(
            {
                "definitions": len(read.rules.definitions),
                "findings": [{"level": level, **vars(finding)} for level, finding in findings],
                "series": found.total if files else None,
                "series_by_definition": counts,
            }
        )
    else:
        summary = [counted(len(read.rules.definitions), "sound definition" if errors else "definition")]
        summary += [f"{found.total} series"] * bool(files)
        summary += [counted(len(levels[level]), level) for level in ("error", "warning")]
        hidden = [finding for finding in found.notes if finding.definition and not everything]
        summary += [f"{counted(len(hidden), 'note')} that --all shows"] * bool(hidden)
        lines = [_line(level, finding) for level, finding in findings if finding not in hidden]
        show([*lines, *[""] * bool(lines), *_series_table(found, everything), ", ".join(summary)])
    return 2 if errors else 1 if levels["warning"] else 0

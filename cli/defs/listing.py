"""`poolstream defs list`."""

import re
from collections.abc import Iterator, Sequence

from poolstream.cli.defs.inputs import EVERY_VERBOSITY, DefsOptions, fits_any, log, read_files, show, show_json
from poolstream.core.text import printable, table
from poolstream.metric_defs.reference import MetricReference, entries


def _kind(entry: MetricReference) -> str:
    text = ", ".join(entry.kinds)
    if entry.aggregates:
        text += f" ({', '.join(entry.aggregates)})"
    return text


def _table(listed: list[MetricReference]) -> list[str]:
    heading = ["METRIC", "KIND", "UNIT", "VERBOSITY", "ADS", "LABELS", "DESCRIPTION"]
    rows = []
    for entry in listed:
        cells = [
            entry.name,
            _kind(entry),
            entry.unit,
            str(entry.verbosity),
            ",".join(entry.ad_types),
            ",".join(entry.labels),
            "; ".join(entry.descriptions),
        ]
        rows.append([printable(cell) for cell in cells])
    return table(heading, rows, right=[3]).splitlines()


def _code(text: str) -> str:
    """Write a text as Markdown code, for a table's cell."""
    if not text:
        return ""
    text = text.replace("|", "\\|")
    backtick_runs = re.findall("`+", text)
    if not backtick_runs:
        return f"`{text}`"
    fence = max(backtick_runs, key=len) + "`"
    return f"{fence} {text} {fence}"


def _prose(text: str) -> str:
    """Escape all that Markdown would take for markup."""
    return re.sub(r"([\\`*\[\]<>|&~]|\b_|_\b)", r"\\\1", text)


def _labels_cell(entry: MetricReference) -> str:
    labels = []
    for name, values in entry.labels.items():
        label = _code(name)
        if values:
            label += f" ({', '.join(map(_code, values))})"
        labels.append(label)
    return ", ".join(labels)


def _markdown(listed: list[MetricReference]) -> Iterator[str]:
    """Yield the lines of a table, without the columns that say nothing."""
    columns = {
        "Metric": [_code(entry.name) for entry in listed],
        "Kind": [_prose(_kind(entry)) for entry in listed],
        "Unit": [_prose(entry.unit) for entry in listed],
        "Verbosity": [str(entry.verbosity) for entry in listed],
        "Ads": [", ".join(map(_prose, entry.ad_types)) for entry in listed],
        "Labels": [_labels_cell(entry) for entry in listed],
        "Meaning": [_prose(". ".join(entry.descriptions)) for entry in listed],
    }
    if all(entry.verbosity == 0 for entry in listed):
        del columns["Verbosity"]
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    yield f"| {' | '.join(columns)} |"
    yield "|---" * len(columns) + "|"
    for row in zip(*columns.values()):
        yield f"| {' | '.join(row)} |"


def list_metrics(paths: Sequence[str], options: DefsOptions, globs: Sequence[str], form: str) -> int:
    """Print the metrics that the definitions give, and return the exit status."""
    survey = read_files(options.settings(paths, EVERY_VERBOSITY))
    every = entries(survey.rules.definitions, survey.findings.wording)
    listed = [entry for entry in every if fits_any(entry.name, globs)]
    if form == "json":
        show_json({"metrics": listed})
    elif listed:
        show(_markdown(listed) if form == "markdown" else _table(listed))
    else:
        log.warning("there is no such metric")
    return 0 if listed else 1

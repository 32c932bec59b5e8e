"""`poolstream defs list`."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from poolstream.cli.defs.inputs import EVERY_VERBOSITY, DefsOptions, log, show, show_json, surveyed
from poolstream.core.text import printable, table
from poolstream.metric_defs.reference import MetricReference, entries


def _kind(entry: MetricReference) -> str:
    return ", ".join(entry.kinds) + f" ({', '.join(entry.aggregates)})" * bool(entry.aggregates)


def _table(listed: list[MetricReference]) -> list[str]:
    heading = ["METRIC", "KIND", "UNIT", "VERBOSITY", "ADS", "LABELS", "DESCRIPTION"]
    rows = [
        [
            e.name,
            _kind(e),
            e.unit,
            str(e.verbosity),
            ",".join(e.ad_types),
            ",".join(e.labels),
            "; ".join(e.descriptions),
        ]
        for e in listed
    ]
    return table(heading, [list(map(printable, row)) for row in rows], right=[3]).splitlines()


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * ("`" in text)
    return fence + space + text.replace("|", "\\|") + space + fence if text else ""


def _prose(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~]|\b_|_\b)", r"\\\1", text)


def _markdown(listed: list[MetricReference]) -> Iterator[str]:
    def labels(entry: MetricReference) -> Iterator[str]:
        for name, values in entry.labels.items():
            yield _code(name) + (f" ({', '.join(map(_code, values))})" if values else "")

    columns = {
        "Metric": [_code(e.name) for e in listed],
        "Kind": [_prose(_kind(e)) for e in listed],
        "Unit": [_prose(e.unit) for e in listed],
        "Verbosity": [str(e.verbosity) for e in listed] if any(e.verbosity for e in listed) else [],
        "Ads": [", ".join(map(_prose, e.ad_types)) for e in listed],
        "Labels": [", ".join(labels(e)) for e in listed],
        "Meaning": [_prose(". ".join(e.descriptions)) for e in listed],
    }
    columns = {heading: cells for heading, cells in columns.items() if any(cells)}
    yield f"| {' | '.join(columns)} |"
    yield "|---" * len(columns) + "|"
    yield from (f"| {' | '.join(row)} |" for row in zip(*columns.values()))


def list_metrics(paths: Sequence[str], options: DefsOptions, globs: Sequence[str], form: str) -> int:
    survey = surveyed(options.settings(paths, EVERY_VERBOSITY))
    every = entries(survey.rules.definitions, survey.findings.wording)
    listed = [entry for entry in every if not globs or any(fnmatchcase(entry.name, glob) for glob in globs)]
    if form == "json":
        show_json({"metrics": listed})
    elif listed:
        show(_markdown(listed) if form == "markdown" else _table(listed))
    else:
        log.warning("there is no such metric")
    return 0 if listed else 1

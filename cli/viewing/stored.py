"""`poolstream usage` and `poolstream opensearch prune`: commands on what OpenSearch holds."""

import csv
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from poolstream.cli.printing import json_text
from poolstream.core.config import Config
from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.core.text import as_cell, printable, table
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch, opensearch_settings
from poolstream.sinks.opensearch.retention import expired
from poolstream.sinks.opensearch.usage import GROUPINGS, SUMS, UsageQuery
from poolstream.sinks.sink import TryLater
from poolstream.streams.reporting import describe_gap

log = logging.getLogger("poolstream")


@contextmanager
def _opensearch(config: Config) -> Iterator[OpenSearch]:
    settings = opensearch_settings(config)
    if settings is None:
        raise SetupError("the config has no [sinks.opensearch] table")
    try:
        yield settings
    except TryLater as trouble:
        raise Failure(f"OpenSearch at {settings.endpoint}: {trouble}") from None


def prune(config_path: str, dry_run: bool, as_json: bool) -> None:
    with _opensearch(load_config(config_path)) as settings:
        client = Client(settings)
        indices = list(expired(client, settings, time.time()))
        for index in indices:
            if not dry_run:
                client.call("DELETE", f"{index}?ignore_unavailable=true")  # ISM may have been quicker
            if not as_json:
                print(index, flush=True)
    if as_json:
        print(json_text({"indices": indices, "deleted": not dry_run}), end="")
    log.info("%d indices %s", len(indices), "would be deleted" if dry_run else "deleted")


def _period(month: str) -> tuple[int, int]:
    if not re.fullmatch(r"(19[7-9]\d|2[01]\d\d)-(0?[1-9]|1[0-2])", month):
        raise SetupError(f"--month is {month!r}; it must be a year and a month, such as 2026-03")
    start = datetime(int(month[:4]), int(month[5:]), 1, tzinfo=UTC)
    return int(start.timestamp()), int((start + timedelta(days=31)).replace(day=1).timestamp())


def _field(name: str, config: Config) -> str:
    listed = [attribute for attribute, kind in attribute_lists(config.documents)["job"].items() if kind != "time"]
    fields = {attribute: f"attrs.{attribute}" for attribute in listed if attribute.lower() not in GROUPINGS} | GROUPINGS
    for known, field in fields.items():
        if known.lower() == name.lower():
            return field
    close = nearest(name, fields)
    hint = f"did you mean {close}?" if close else f"use {', '.join(GROUPINGS)}, or an attribute of job documents"
    raise SetupError(f"--by {name!r} is unknown; {hint}")


def _label(value: Any) -> str:
    return "unknown" if value is None else f"{value:.15g}" if type(value) is float else str(value)


def usage(config_path: str, month: str, by: str, pools: tuple[str, ...], form: str) -> None:
    config, names = load_config(config_path), [name.strip() for name in by.split(",")]
    fields = [_field(name, config) for name in names]
    with _opensearch(config) as settings:
        stored = UsageQuery(settings, *_period(month), pools)
        found, gaps = sorted(stored.rows(fields), key=lambda row: -(row["core_hours"] or 0)), stored.gaps()
    heading, digits = [*names, "jobs", *SUMS], ".6f" if form == "csv" else ",.2f"

    def cells(labels: list[str], row: dict[str, Any]) -> list[str]:
        return [*labels, str(row["jobs"]), *("" if row[name] is None else format(row[name], digits) for name in SUMS)]

    rows = [cells([printable(_label(value)) for value in row["key"]], row) for row in found]
    if form == "json":
        groups = [row | {"key": dict(zip(names, row["key"]))} for row in found]
        print(json_text({"month": month, "rows": groups, "gaps": msgspec.to_builtins(gaps)}), end="")
    elif form == "csv":
        csv.writer(sys.stdout).writerows(
            [heading, *([*map(as_cell, row[: len(names)]), *row[len(names) :]] for row in rows)]
        )
    elif found:
        known = {name: [row[name] for row in found if row[name] is not None] for name in ("jobs", *SUMS)}
        total = cells(
            ["total", *[""] * (len(names) - 1)], {name: sum(some) if some else None for name, some in known.items()}
        )
        print(
            table([word.upper() for word in heading], [*rows, total], range(len(names), len(heading))),
            end="",
            flush=True,
        )
    if not found:
        log.warning("no job that finished in %s is stored", month)
    if unknown := sum(row["jobs_without_hours"] for row in found):
        log.warning("jobs whose core hours are unknown, and in no sum: %d", unknown)
    for gap in gaps:
        log.warning("%s; jobs that finished then may be missing", describe_gap(gap))

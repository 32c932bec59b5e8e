"""`poolstream usage` and `poolstream opensearch prune`: commands on what OpenSearch holds."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import msgspec

from poolstream.cli.printing import json_text
from poolstream.core.config import Config
from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch, opensearch_settings
from poolstream.sinks.opensearch.retention import expired
from poolstream.sinks.opensearch.usage import GROUPINGS, UsageQuery
from poolstream.sinks.sink import TryLater
from poolstream.streams.reporting import describe_gap
from poolstream.views.jobs.usage import UsageReport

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
    """Return the start of a month, and the start of the next."""
    if not re.fullmatch(r"(19[7-9]\d|2[01]\d\d)-(0?[1-9]|1[0-2])", month):
        raise SetupError(f"--month is {month!r}; it must be a year and a month, such as 2026-03")
    start = datetime(int(month[:4]), int(month[5:]), 1, tzinfo=UTC)
    end = (start + timedelta(days=31)).replace(day=1)
    return int(start.timestamp()), int(end.timestamp())


def _field(name: str, config: Config) -> str:
    """Return the field of job documents that a name in `--by` stands for."""
    fields = {}
    for attribute, kind in attribute_lists(config.documents)["job"].items():
        if kind != "time" and attribute.lower() not in GROUPINGS:
            fields[attribute] = f"attrs.{attribute}"
    fields.update(GROUPINGS)
    for known, field in fields.items():
        if known.lower() == name.lower():
            return field
    close = nearest(name, fields)
    hint = f"did you mean {close}?" if close else f"use {', '.join(GROUPINGS)}, or an attribute of job documents"
    raise SetupError(f"--by {name!r} is unknown; {hint}")


def usage(config_path: str, month: str, by: str, pools: tuple[str, ...], form: str) -> None:
    """Print a month's usage, and warn of whatever the figures leave out."""
    config = load_config(config_path)
    groupings = [name.strip() for name in by.split(",")]
    fields = [_field(name, config) for name in groupings]
    with _opensearch(config) as settings:
        start, end = _period(month)
        query = UsageQuery(settings, start, end, pools)
        rows = sorted(query.rows(fields), key=lambda row: row["core_hours"] or 0, reverse=True)
        gaps = query.gaps()

    report = UsageReport(groupings, rows)
    if form == "json":
        print(json_text({"month": month, "rows": report.json_rows(), "gaps": msgspec.to_builtins(gaps)}), end="")
    elif form == "csv":
        print(report.as_csv(), end="")
    elif rows:
        print(report.as_table(), end="", flush=True)

    if not rows:
        log.warning("no job that finished in %s is stored", month)
    unknown = sum(row["jobs_without_hours"] for row in rows)
    if unknown:
        log.warning("jobs whose core hours are unknown, and in no sum: %d", unknown)
    for gap in gaps:
        log.warning("%s; jobs that finished then may be missing", describe_gap(gap))

"""`poolstream usage` and `poolstream opensearch prune`: commands on what the stores hold."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from poolstream.cli.printing import json_text
from poolstream.cli.running.runtime import need_archive
from poolstream.core.config import Config
from poolstream.core.config.attribute_lists import attribute_lists
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError, nearest
from poolstream.core.periods import Calendar, Unit, chosen_period, time_zone
from poolstream.core.times import format_time
from poolstream.core.usage import NAMED_GROUPINGS, Grouping, UsageReader, UsageRequest
from poolstream.sinks.archive.config import archive_settings, needed_archive
from poolstream.sinks.opensearch.client import Client
from poolstream.sinks.opensearch.config import OpenSearch, opensearch_settings
from poolstream.sinks.opensearch.retention import expired
from poolstream.sinks.opensearch.usage import OpenSearchUsage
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


def _grouping(name: str, config: Config) -> Grouping:
    """Return the value of job documents that a name in `--by` stands for."""
    groupings = {}
    for attribute, kind in attribute_lists(config.documents)["job"].items():
        if kind != "time" and attribute.lower() not in NAMED_GROUPINGS:
            groupings[attribute] = Grouping("attrs", attribute)
    groupings.update(NAMED_GROUPINGS)
    for known, grouping in groupings.items():
        if known.lower() == name.lower():
            return grouping
    if close := nearest(name, groupings):
        raise SetupError(f"--by {name!r} is unknown; did you mean {close}?")
    raise SetupError(f"--by {name!r} is unknown; use {', '.join(NAMED_GROUPINGS)}, or an attribute of job documents")


@contextmanager
def _spread_reader(config: Config, pools: tuple[str, ...]) -> Iterator[UsageReader]:
    need_archive("`usage --spread`")
    from poolstream.sinks.archive.reading import open_archive
    from poolstream.views.jobs.records import Records
    from poolstream.views.jobs.spread import SpreadUsage

    with open_archive(needed_archive(config)) as archive:
        reader = SpreadUsage(Records.of(archive, config, pools))
        yield reader
    for pool, polled in reader.queues_read.items():
        log.info("%s: running jobs are counted until %s, when its queues were polled", pool, format_time(polled))
    if not reader.queues_read:
        log.warning("the archive has no poll of a queue, so running jobs are left out; a `schedds` table polls them")


@contextmanager
def _usage_reader(config: Config, options: "UsageOptions") -> Iterator[UsageReader]:
    """A config with both stores reads OpenSearch, which may reach further back than an archive that was added."""
    store = options.store
    if options.spread:
        if store == "opensearch":
            raise SetupError("--spread reads the archive, since OpenSearch does not keep the queues")
        with _spread_reader(config, options.pools) as reader:
            yield reader
        return
    if store is None:
        has_only_archive = archive_settings(config) and not opensearch_settings(config)
        store = "archive" if has_only_archive else "opensearch"
    if store == "opensearch":
        with _opensearch(config) as settings:
            yield OpenSearchUsage(settings)
        return
    need_archive("`poolstream usage`")
    from poolstream.sinks.archive.reading import open_archive
    from poolstream.sinks.archive.usage import ArchiveUsage

    with open_archive(needed_archive(config)) as archive:
        yield ArchiveUsage(archive, attribute_lists(config.documents))


@dataclass(frozen=True, kw_only=True)
class UsageOptions:
    """The options of `poolstream usage`, as they were typed."""

    month: str | None = None
    start: str | None = None
    end: str | None = None
    every: Unit | None = None
    zone: str = "UTC"
    by: str = "group"
    pools: tuple[str, ...] = ()
    form: str = "table"
    store: str | None = None
    spread: bool = False


def usage(config_path: str, options: UsageOptions) -> None:
    """Print the usage of a period, and warn of whatever the figures leave out."""
    now = int(time.time())
    calendar = Calendar(time_zone(options.zone))
    whole = chosen_period(calendar, now, options.month, options.start, options.end)
    config = load_config(config_path)
    names = [name.strip() for name in options.by.split(",")]
    groupings = tuple(_grouping(name, config) for name in names)
    request = UsageRequest(calendar.boundaries(whole, options.every), groupings, options.pools)
    with _usage_reader(config, options) as reader:
        rows = list(reader.rows(request))
        gaps = reader.gaps(request)

    report = UsageReport(rows, names, whole, options.every, calendar, options.spread)
    if options.form == "json":
        answer = report.as_json() | {"gaps": msgspec.to_builtins(gaps)}
        if options.month is not None:
            answer["month"] = options.month  # a script gets back what it asked for, even as 2026-3
        print(json_text(answer), end="")
    elif options.form == "csv":
        print(report.as_csv(), end="")
    elif rows:
        print(report.as_table(), end="", flush=True)

    if not rows:
        log.warning("no job that %s in %s is stored", "ran" if options.spread else "finished", calendar.name(whole))
    elif whole.end > now:
        log.info("%s is not over, so these are the figures until %s", calendar.name(whole), calendar.iso(now))
    if report.total.jobs_without_hours:
        log.warning("jobs whose core hours are unknown, and in no sum: %d", report.total.jobs_without_hours)
    for gap in gaps:
        log.warning("%s; jobs that finished then may be missing", describe_gap(gap))

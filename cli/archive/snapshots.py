"""Find the whole snapshot that stands for a past moment, and tell the user which it is, or why there is none."""

import logging
from collections.abc import Iterator

from poolstream.cli.printing import span
from poolstream.core.config_values import DAY
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import CATALOG, COLLECTOR, QUEUE, Header
from poolstream.core.times import format_time
from poolstream.sinks.archive.past import PastPoll, last_poll, polls_until
from poolstream.sinks.archive.reading import Archive

log = logging.getLogger("poolstream")

SNAPSHOT_SOURCES = {COLLECTOR: "collector", QUEUE: "queues", CATALOG: "catalogs"}  # with what messages call them
_LOOK_BACK_DAYS = 31  # from the last poll. A site with no whole polls would otherwise have all its years searched.


def chosen_pool(archive: Archive, name: str | None) -> str:
    """The name may be left out if the archive has one pool."""
    pools = sorted({source_day.pool for source_day in archive.source_days()})
    if not pools:
        raise Failure(f"the archive in {archive.folder.path} has no polls yet")
    if name is None and len(pools) > 1:
        raise SetupError(f"choose one of the archive's pools with --pool: {', '.join(pools)}")
    if name is not None and name not in pools:
        raise SetupError(f"--pool {name}: the archive's pools are {', '.join(pools)}")
    return name or pools[0]


def whole_polls(archive: Archive, pool: str, source: str, time: int, ad_type: str | None = None) -> Iterator[PastPoll]:
    """Yield the polls at or before a time that have all ads of a type whole, or all their ads, newest first."""

    def is_whole(headers: list[Header]) -> bool:
        if ad_type is not None:
            headers = [header for header in headers if header.ad_type.lower() == ad_type.lower()]
        return all(header.projection is None for header in headers)

    last = last_poll(archive, pool, source, time)
    if last is not None:
        since = max(0, last.time - _LOOK_BACK_DAYS * DAY)
        yield from polls_until(archive, pool, source, last.time, since, is_whole)


def why_none(archive: Archive, pool: str, source: str, time: int) -> str:
    """Say why `whole_polls` finds nothing, and what would have kept a snapshot."""
    what = f"the {SNAPSHOT_SOURCES[source]} of {pool}"
    if last_poll(archive, pool, source, time):
        setting = f'`whole_interval = "15m"` in [pools.{pool}]'
        if source == QUEUE:
            setting = f'`whole_interval = "1h"` in [pools.{pool}.schedds]'
        return (
            f"the archive has no whole snapshot of {what} at or before {format_time(time)}: for the last "
            f"{_LOOK_BACK_DAYS} days of its polls, it has only the attributes that were needed; "
            f"{setting} keeps them all"
        )
    source_days = [source_day for source_day in archive.source_days([pool]) if source_day.source == source]
    if not source_days:
        setting = {COLLECTOR: "`collectors`", QUEUE: "a `schedds` table", CATALOG: "a catalog"}[source]
        return f"the archive has no poll of {what}; it keeps them if [pools.{pool}] has {setting}"
    problem = f"the archive has no complete poll of {what} at or before {format_time(time)}"
    entries = archive.raw_day(source_days[0]).entries
    if entries and entries[0].header.time > time:
        first = format_time(entries[0].header.time)
        return f"{problem}; its first is of {first}, and `raw` in [sinks.archive.retention] says how long they stay"
    return f"{problem}: each one failed, lacks a part, or is in a damaged file"


def announce(poll: PastPoll, pool: str, asked_for: int) -> None:
    age = f", {span(asked_for - poll.time)} before the time asked for" if poll.time < asked_for else ""
    log.info("the %s of %s at %s%s", SNAPSHOT_SOURCES[poll.source], pool, format_time(poll.time), age)
    if poll.summary.unanswered:
        log.warning("these did not answer that poll, so their ads are missing: %s", ", ".join(poll.summary.unanswered))

"""A replay's messages from the archive, with only the attributes that the engine can read."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date

from poolstream.cli.replay.feeds import Feed
from poolstream.cli.replay.shortfalls import Shortfalls
from poolstream.core.config import Config
from poolstream.core.config_values import DAY, FOREVER
from poolstream.core.raw import Header, Part, is_workflow
from poolstream.metric_defs.definition import Ruleset
from poolstream.metric_defs.expressions.references import attributes_read_by
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.days import day_of, end_of, start_of
from poolstream.sinks.archive.raw_log.layout import SourceDay
from poolstream.sinks.archive.raw_log.restoring import Needs
from poolstream.sinks.archive.reading import Archive, open_archive
from poolstream.streams.replay import ReplayRequest
from poolstream.streams.replay.needs import engine_needs

_LONGEST_CHAIN = 2 * DAY  # a workflow is published anew each day


class ArchiveReplay:
    """The messages that a request needs, source by source."""

    def __init__(self, archive: Archive, rules: Ruleset, request: ReplayRequest) -> None:
        self._archive = archive
        self._rules = rules
        self._request = request

    def _oldest_needed(self, source: str) -> int:
        look_back = _LONGEST_CHAIN if is_workflow(source) else self._rules.horizon
        return max(0, self._request.start - look_back)

    def _days_by_source(self) -> dict[tuple[str, str], list[SourceDay]]:
        found = defaultdict(list)
        for source_day in self._archive.source_days(self._request.pools):
            if is_workflow(source_day.source) and not self._request.wants_workflows:
                continue
            if day_of(self._oldest_needed(source_day.source)) <= source_day.day <= day_of(self._request.end):
                found[source_day.pool, source_day.source].append(source_day)
        return found

    def count_snapshots(self) -> int:
        count = 0
        for source_days in self._days_by_source().values():
            for source_day in source_days:
                polls = self._archive.raw_day(source_day).polls()
                count += sum(self._request.start <= poll.time <= self._request.end for poll in polls)
        return count

    def _is_wanted(self, header: Header) -> bool:
        return self._oldest_needed(header.source) <= header.time <= self._request.end

    def _parts_of(self, source_day: SourceDay) -> Iterator[Part]:
        raw_day = self._archive.raw_day(source_day)
        ad_types = {entry.header.ad_type for entry in raw_day.entries if not entry.header.last}
        needed = engine_needs(self._rules, ad_types, self._request.documents)
        needs = Needs(needed.names, attributes_read_by, needed.globs) if needed else None
        return raw_day.parts(self._archive.database, needs, self._is_wanted)

    def _warm_from(self, first_day: date, has_retention: bool) -> int:
        """Rates that could not look back far enough must not overwrite those that could, before retention came."""
        return start_of(first_day) + self._rules.horizon if has_retention else 0

    def messages(self, has_retention: bool) -> Iterator[tuple[Part, int]]:
        for source_days in self._days_by_source().values():
            warm_from = self._warm_from(source_days[0].day, has_retention)
            for source_day in source_days:
                for part in self._parts_of(source_day):
                    yield part, warm_from
                if source_day in self._archive.damaged_days:
                    warm_from = end_of(source_day.day) + self._rules.horizon


def from_archive(
    config: Config, rules: Ruleset, request: ReplayRequest, stack: ExitStack, shortfalls: Shortfalls
) -> Feed:
    settings = needed_archive(config)
    archive = stack.enter_context(open_archive(settings))
    source = ArchiveReplay(archive, rules, request)
    snapshots = source.count_snapshots()
    for source_day in sorted(archive.damaged_days):
        remedy = "restore the file from a backup, or replay that day from Kafka or from files"
        shortfalls.unreadable.append(f"could not replay {source_day}, which has a damaged file; {remedy}")
    return snapshots, source.messages(has_retention=settings.retention.raw != FOREVER)

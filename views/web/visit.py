"""One request's look at the archive: its window of time, and what the site's config says."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from poolstream.core.config import Config, Definitions
from poolstream.core.config_values import DAY
from poolstream.core.errors import Failure, SetupError
from poolstream.core.times import parse_time
from poolstream.metric_defs.loading import load
from poolstream.sinks.archive.reading import Archive
from poolstream.views.jobs.records import DocumentMaker, Records
from poolstream.views.site.archived import ArchivedSite
from poolstream.views.site.point_book import SourceKey
from poolstream.views.web.model import Page, Window

SAMPLES = 120  # in a chart, at most
_DEFAULT_RANGE = DAY
_SHORTEST_RANGE = 60
_LONGEST_RANGE = 30 * 366 * DAY
_LEAST_STALE_AGE = 300


class NotFound(Failure):
    """The archive has nothing of that name."""


@dataclass(frozen=True)
class Times:
    """The times in an address, as they were typed."""

    start: str | None = None
    end: str | None = None
    at: str | None = None


@dataclass(frozen=True)
class Site:
    config: Config
    expected: dict[SourceKey, int]  # the sources that the config names, with their intervals
    is_recording: bool  # it reads only saved files, so that its present is the time of the newest

    @property
    def name(self) -> str:
        return self.config.serve.name or "HTCondor site"

    @cached_property
    def maker(self) -> DocumentMaker:
        return DocumentMaker(self.config.definitions, self.config.documents)

    @cached_property
    def tallies(self) -> set[str | None]:
        """The names of the metrics that are zero where they have no point."""
        try:
            definitions = load(self.config.definitions, partial=True).definitions
        except SetupError:  # the site's own files may be on another host
            definitions = load(Definitions(), partial=True).definitions
        names = {definition.constant_text("Name") for definition in definitions}
        return names - {definition.constant_text("Name") for definition in definitions if not definition.is_tally}


def _read(name: str, text: str, present: int) -> int:
    try:
        return parse_time(text, present)
    except ValueError as error:
        raise SetupError(f"`{name}`: {error}") from None


def window_of(site: Site, times: Times, span: tuple[int, int] | None) -> Window:
    """Where the usual range would be empty, the present is the last poll. An age counts back from the present."""
    now = int(time.time())
    first, last = span or (None, None)
    present = max(now, last or 0)
    if last is not None and (site.is_recording or now - last > _DEFAULT_RANGE):
        present = last
    at = _read("at", times.at, present) if times.at else None
    end = _read("to", times.end, present) if times.end else present
    if at is not None and not (times.start or times.end) and at < end - _DEFAULT_RANGE:
        end = at + _DEFAULT_RANGE // 2  # a link to a moment needs no range
    start = _read("from", times.start, present) if times.start else end - _DEFAULT_RANGE
    if start >= end:
        raise SetupError("`from` must be before `to`")
    if first is not None and first < end and not times.end:
        start = max(start, first)
    if not times.end:
        start = max(start, end - _LONGEST_RANGE)
    if end - start > _LONGEST_RANGE:
        raise SetupError("the range from `from` to `to` may be 30 years at most")
    start = max(0, min(start, end - _SHORTEST_RANGE))
    stale_age = max(_LEAST_STALE_AGE, 2 * min(site.expected.values(), default=0))
    is_stale = last is not None and not site.is_recording and now - last > stale_age
    is_live = not (times.end or times.at)
    return Window(start, end, min(end, present) if at is None else at, now, first, last, is_live, is_stale)


@dataclass(frozen=True)
class Visit:
    site: Site
    archive: Archive
    window: Window
    pools: Sequence[str] = ()  # all, if empty

    def page(self, kind: str, title: str) -> Page:
        return Page(kind, self.site.name, title, self.window, self.site.config.serve.refresh)

    def of_pool(self, pool: str) -> "Visit":
        return replace(self, pools=[pool])

    @cached_property
    def records(self) -> Records:
        return Records(self.archive, self.site.maker, self.pools)

    @cached_property
    def points(self) -> ArchivedSite:
        expected = {
            key: seconds for key, seconds in self.site.expected.items() if key[0] in self.pools or not self.pools
        }
        return ArchivedSite(self.archive, expected, self.pools)

    def pool_names(self) -> list[str]:
        return sorted({source_day.pool for source_day in self.archive.source_days()} | set(self.site.config.pools))

"""`top` and `report` on an archive."""

import logging
import threading
import time
from pathlib import Path

import msgspec

from poolstream.cli.running.runtime import has_central, need_archive
from poolstream.cli.viewing.feeds import Feed, Period, feed_kind, has_live_sources
from poolstream.core.config import Config
from poolstream.core.errors import Failure
from poolstream.sinks.archive import ARCHIVE
from poolstream.sinks.archive.config import archive_settings, needed_archive
from poolstream.views.site.model import HostRecord, Overview, SiteHistory
from poolstream.views.site.overview import overview

log = logging.getLogger("poolstream")

_PAUSE = 10  # seconds between two readings
_HOSTS_PAUSE = 300


def has_archive(config: Config) -> bool:
    """Say whether the config names an archive that has been begun, and is on this host."""
    settings = archive_settings(config)
    return settings is not None and (Path(settings.path) / "format.json").exists()


def is_recording(config: Config) -> bool:
    """Say whether all that the config reads is saved files, so that its present is the time of the newest."""
    has_files = any(pool.files for pool in config.pools.values())
    return has_files and not config.kafka and not has_live_sources(config.pools.values(), watching=True)


class ArchiveFeed(Feed):
    """Reads the archive anew every few seconds, and holds it open only meanwhile."""

    origin = "from the archive"

    def __init__(self, config: Config, only: tuple[str, ...], period: Period | None) -> None:
        need_archive("reading the archive")
        super().__init__(config, only, period)
        self._settings = needed_archive(config)
        self._view: Overview | None = None
        self._history: SiteHistory | None = None

    def is_loading(self, view: Overview) -> bool:
        return self._view is None

    def span(self) -> Period:
        """Return the time of the archive's first poll, and its present."""
        from poolstream.sinks.archive.reading import open_archive
        from poolstream.views.site.archived import span

        with open_archive(self._settings) as archive:
            found = span(archive)
        if found is None:
            raise Failure(f"the archive in {self._settings.path} has no points yet")
        first, last = found
        return first, last if is_recording(self._config) else max(last, int(time.time()))

    def _read(self) -> None:
        from poolstream.sinks.archive.reading import open_archive
        from poolstream.views.site.archived import ArchivedSite

        start, end = self._period or (None, self.span()[1])
        with open_archive(self._settings) as archive:
            site = ArchivedSite(archive, self.book.expected, self._only)
            self._view = site.overview(end, since=start)
            if start is not None:
                self._history = site.history(start, end)

    def run(self, stopping: threading.Event, once: bool) -> None:
        self._read()
        while not once and not stopping.wait(_PAUSE):
            self._read()

    def overview(self, now: int | None = None, since: int | None = None) -> Overview:
        return self._view or overview(self.book, self.now())

    def history(self, end: int) -> SiteHistory:
        return self._history or super().history(end)


class BlackHoles:
    """Adds to any feed's overview the hosts that the config's archive shows to be black holes, if there is one."""

    def __init__(self, config: Config, only: tuple[str, ...]) -> None:
        self._config = config
        self._only = only
        self._can_read = has_archive(config) and has_central(ARCHIVE.libraries)
        self._found: list[HostRecord] | None = None
        self._found_for = 0

    def _read(self, moment: int) -> list[HostRecord]:
        from poolstream.sinks.archive.reading import open_archive
        from poolstream.views.jobs.hosts.black_holes import black_holes_at
        from poolstream.views.jobs.records import Records

        with open_archive(needed_archive(self._config)) as archive:
            return black_holes_at(Records.of(archive, self._config, self._only), moment)

    def add_to(self, view: Overview) -> Overview:
        if self._can_read and abs(view.time - self._found_for) >= _HOSTS_PAUSE:
            self._found_for = view.time
            try:
                self._found = self._read(view.time)
            except Failure as failure:  # the rest of the view is still of use
                log.warning("can't look for black holes: %s", failure)
        return msgspec.structs.replace(view, black_holes=self._found)


def choose_feed(
    config: Config, only: tuple[str, ...], is_asked_for: bool, wants_past: bool, watching: bool
) -> type[Feed]:
    """Choose the archive for the past, and for the present if nothing nearer to it can be read."""
    if is_asked_for:
        return ArchiveFeed
    has_present = bool(config.kafka) or has_live_sources(config.pools.values(), watching=True)
    if has_archive(config) and (wants_past or not has_present):
        return ArchiveFeed
    if archive_settings(config) and not config.pools and not config.kafka:
        return ArchiveFeed  # which says that it has not been begun
    return feed_kind(config, only, watching)

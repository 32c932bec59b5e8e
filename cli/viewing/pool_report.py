"""`poolstream report`."""

import logging
import os
import time
from pathlib import Path

import msgspec

from poolstream.cli.progress import Progress
from poolstream.cli.running.runtime import stop_on_signals
from poolstream.cli.viewing.archived import ArchiveFeed, BlackHoles, choose_feed
from poolstream.cli.viewing.feeds import BusFeed, Feed, Period, PollingFeed, RecordedFeed
from poolstream.cli.viewing.target import Target
from poolstream.cli.viewing.watching import HeldWarnings, in_background, need_something, print_view, read_once
from poolstream.cli.viewing.workflow_files import write
from poolstream.core.config import Config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.times import LATEST_TIME, format_time
from poolstream.views.pages import pool, shell
from poolstream.views.site.model import Note

log = logging.getLogger("poolstream")

_DEFAULT_WATCH = 120  # seconds
_DEFAULT_PERIOD = 86400


def _check_output(target: Target, output: Path) -> None:
    """Check that the page can be written, so that a mistake does not show only after a long watch."""
    shell.chart_library()
    if target.is_config and output.exists() and output.samefile(target.title):
        raise SetupError(f"the report would overwrite {target.title}; give --output another file")
    existing = next(path for path in (output, *output.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK) or (existing != output and not existing.is_dir()):
        raise SetupError(f"can't write {output}; give --output another file")


def _watch(feed: Feed, seconds: int, warnings: HeldWarnings) -> None:
    """Watch for some seconds, and in any case until each source has been polled once."""
    stopping = stop_on_signals()
    began = time.monotonic()
    progress = Progress(seconds, "seconds watched")
    try:
        with in_background(feed) as running:
            while not (stopping.wait(0.2) or running.done()):
                view = feed.overview()
                warnings.view = view
                if all(source.state == "failed" for source in view.sources):
                    need_something(view)
                if progress.done < min(seconds, int(time.monotonic() - began)):
                    progress.advance("Ctrl-C writes the page now")
                if progress.done == seconds and all(source.state != "unknown" for source in view.sources):
                    break
            if running.done():
                running.result()
    finally:
        progress.close()


def _archived_period(config: Config, start: int | None, end: int | None) -> Period:
    first, present = ArchiveFeed(config, (), None).span()
    if end is not None and end < first:
        raise Failure(f"the archive begins at {format_time(first)}, after --to")
    end = present if end is None else min(end, present)
    if start is None:
        start = end - _DEFAULT_PERIOD
    return max(start, first), end


def _period(kind: type[Feed], config: Config, start: int | None, end: int | None) -> Period:
    """Return the period that a report covers, given --from and --to."""
    if kind is ArchiveFeed:
        return _archived_period(config, start, end)
    now = int(time.time())
    if kind is PollingFeed:
        # The first poll's time is a multiple of its interval, and so may be up to that long ago.
        interval = min((settings.interval for settings in config.pools.values()), default=0)
        return now - interval, LATEST_TIME
    if kind is RecordedFeed:
        return start or 0, LATEST_TIME if end is None else end
    end = now if end is None else min(end, now)
    if start is None:
        start = end - _DEFAULT_PERIOD
    return start, end


def report(target: Target, start: int | None, end: int | None, seconds: int | None, output: str) -> None:
    """Write the page of a period, and print the view of its end."""
    config = target.config()
    kind = choose_feed(config, target.pools, target.archive, wants_past=seconds is None, watching=seconds is not None)
    if kind is PollingFeed and (start is not None or end is not None):
        raise SetupError("only an archive, the bus and recorded files have a past; to watch from now on, give --for")
    if kind is not PollingFeed and seconds:
        raise SetupError("--for is for sources that the report polls itself; give the period with --from and --to")
    period_start, period_end = _period(kind, config, start, end)
    if period_start > period_end:
        raise SetupError("--from is later than the end of the period")
    _check_output(target, Path(output))
    feed = kind(config, target.pools, (period_start, period_end))
    with HeldWarnings() as warnings:
        if kind is PollingFeed:
            _watch(feed, seconds or _DEFAULT_WATCH, warnings)
        else:
            read_once(feed)
        last = period_end if kind in (BusFeed, ArchiveFeed) else feed.now()
        view = BlackHoles(config, target.pools).add_to(feed.overview(last, since=period_start))
        warnings.view = view
    need_something(view)
    notes = view.notes + [Note("warning", text) for text in warnings.unsaid()]  # a page's readers never see the log
    page = pool.report(
        config.serve.name or target.title, feed.origin, msgspec.structs.replace(view, notes=notes), feed.history(last)
    )
    write(Path(output), page)
    print_view(view, target.title, feed.origin)
    log.info("wrote %s", output)

"""`poolstream report`."""

import logging
import os
import time
from pathlib import Path

import msgspec

from poolstream.cli.progress import Progress
from poolstream.cli.running.runtime import stop_on_signals
from poolstream.cli.viewing.feeds import Feed, PollingFeed, RecordedFeed, feed_kind
from poolstream.cli.viewing.target import Target
from poolstream.cli.viewing.watching import HeldWarnings, in_background, need_something, print_view, read_once
from poolstream.cli.viewing.workflow_files import write
from poolstream.core.errors import SetupError
from poolstream.core.times import LATEST_TIME
from poolstream.views.pages import pool, shell
from poolstream.views.site.history import history
from poolstream.views.site.model import Note

log = logging.getLogger("poolstream")

_WATCHED, _PERIOD = 120, 86400


def _check_output(target: Target, output: Path) -> None:
    """A mistake must not show only after a long watch."""
    shell.chart_library()
    if target.is_config and output.exists() and output.samefile(target.title):
        raise SetupError(f"the report would overwrite {target.title}; give --output another file")
    existing = next(path for path in (output, *output.absolute().parents) if path.exists())
    if not os.access(existing, os.W_OK) or (existing != output and not existing.is_dir()):
        raise SetupError(f"can't write {output}; give --output another file")


def _watch(feed: Feed, seconds: int, warnings: HeldWarnings) -> None:
    """Watch for some seconds, and in any case until each source has been polled once."""
    stopping, began, progress = stop_on_signals(), time.monotonic(), Progress(seconds, "seconds watched")
    try:
        with in_background(feed) as running:
            while not (stopping.wait(0.2) or running.done()):
                warnings.view = view = feed.overview()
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


def report(target: Target, start: int | None, end: int | None, seconds: int | None, output: str) -> None:
    config, now = target.config(), int(time.time())
    kind = feed_kind(config, target.pools, watching=seconds is not None)
    if kind is PollingFeed and (start, end) != (None, None):
        raise SetupError("only the bus and recorded files have a past; to watch from now on, give --for")
    if kind is not PollingFeed and seconds:
        raise SetupError("--for is for sources that the report polls itself; give the period with --from and --to")
    if kind is PollingFeed:
        period = now - min((settings.interval for settings in config.pools.values()), default=0), LATEST_TIME
    elif kind is RecordedFeed:
        period = start or 0, LATEST_TIME if end is None else end
    else:
        end = now if end is None else min(end, now)
        period = end - _PERIOD if start is None else start, end
    if period[0] > period[1]:
        raise SetupError("--from is later than the end of the period")
    _check_output(target, Path(output))
    feed = kind(config, target.pools, period)
    with HeldWarnings() as warnings:
        if kind is PollingFeed:
            _watch(feed, seconds or _WATCHED, warnings)
        else:
            read_once(feed)
        last = feed.now() if end is None or kind is RecordedFeed else end
        warnings.view = view = feed.overview(last, since=period[0])
    need_something(view)
    notes = view.notes + [Note("warning", text) for text in warnings.unsaid()]  # a page's readers never see the log
    page = pool.report(target.title, feed.origin, msgspec.structs.replace(view, notes=notes), history(feed.book, last))
    write(Path(output), page)
    print_view(view, target.title, feed.origin)
    log.info("wrote %s", output)

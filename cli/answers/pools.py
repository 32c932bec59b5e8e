"""Decide where to learn of each pool: live where that can be done, and from the archive where it must."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING

from poolstream.cli.running.runtime import has_central, need_archive
from poolstream.cli.viewing.target import Target
from poolstream.core import raw
from poolstream.core.config import Config
from poolstream.core.errors import SetupError
from poolstream.sinks.archive import ARCHIVE
from poolstream.sinks.archive.config import archive_settings, needed_archive
from poolstream.views.jobs.why.asking import PoolWithJobs, Ways

if TYPE_CHECKING:
    from poolstream.sinks.archive.reading import Archive


def _live(config: Config, name: str) -> PoolWithJobs:
    from poolstream.cli.answers.live import LivePool

    return LivePool(name, config.pools[name])


@contextmanager
def pools_to_ask(
    target_name: str | None, only: tuple[str, ...], token_file: str | None, at: int | None
) -> Iterator[dict[str, Ways]]:
    """Yield the ways to learn of each pool, by its name. The archive is opened only if it is needed."""
    target = Target(target_name, only, catalogs=(), workflows=(), interval=None, token_file=token_file)
    config = target.config()
    has_archive = archive_settings(config) is not None
    if at is not None and not has_archive:
        raise SetupError("--at needs a config with [sinks.archive], or --jobs and --slots; a collector has no past")

    with ExitStack() as stack:

        @cache
        def archive() -> "Archive":
            need_archive("why, for a past moment,")
            from poolstream.sinks.archive.reading import open_archive

            return stack.enter_context(open_archive(needed_archive(config)))

        def archived(name: str) -> PoolWithJobs:
            opened = archive()
            from poolstream.views.jobs.why.archived import ArchivedPool

            return ArchivedPool(opened, name, config.pools.get(name), at, int(time.time()))

        live = [name for name, pool in config.pools.items() if pool.collectors and at is None]
        stored = []
        # A pool that has left the config is still in the archive, and a central config may name none.
        from_files = [name for name, pool in config.pools.items() if pool.files]
        if has_archive and (not live or set(only or from_files) - set(live)):
            stored = [day.pool for day in archive().source_days() if day.source in (raw.COLLECTOR, raw.QUEUE)]
        names = list(dict.fromkeys([*live, *stored]))
        for name in only:
            if name not in names:
                raise SetupError(f"--pool {name}: the pools that can be asked are {', '.join(names) or 'none'}")
        if not names:
            raise SetupError(f"{target.title} has no pool with collectors, nor an archive with one's polls")

        ways: dict[str, Ways] = {name: [] for name in only or names}
        for name in ways:
            if name in live:
                ways[name].append(partial(_live, config, name))
            if has_archive and has_central(ARCHIVE.libraries):
                ways[name].append(partial(archived, name))
        yield ways

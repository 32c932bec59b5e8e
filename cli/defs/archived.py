"""Snapshots from the archive, for the `defs` commands."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from poolstream.cli.archive.snapshots import SNAPSHOT_SOURCES, announce, chosen_pool, whole_polls, why_none
from poolstream.core import raw
from poolstream.core.config.loading import load_config
from poolstream.core.errors import Failure, SetupError
from poolstream.core.times import format_time
from poolstream.sinks.archive.config import needed_archive
from poolstream.sinks.archive.past import PastPoll
from poolstream.sinks.archive.reading import Archive, open_archive
from poolstream.streams.defs_tools.trials import SavedSnapshot


def _snapshot(polls: list[PastPoll], pool: str) -> SavedSnapshot:
    """Put some sources' polls together, at the time of the newest. A chunk at a time, since whole ads are large."""
    chunks: list[raw.Chunk] = []
    types: Counter[str] = Counter()
    attributes: dict[str, set[str]] = defaultdict(set)
    for poll in polls:
        for header, ads in poll.chunks():
            chunks += raw.chunks(header.ad_type, None, ads)
            types[header.ad_type] += len(ads)
            attributes[header.ad_type].update(*ads)
    moment = max(poll.time for poll in polls)
    parts = raw.snapshot(pool, raw.COLLECTOR, str(moment), moment, chunks, raw.Summary())
    return SavedSnapshot(f"the archive's {pool} at {format_time(moment)}", moment, parts, types, dict(attributes))


def _last_polls(archive: Archive, pool: str, moment: int) -> list[PastPoll]:
    polls: list[PastPoll] = []
    for source in SNAPSHOT_SOURCES:
        polls += islice(whole_polls(archive, pool, source, moment), 1)
    return polls


def _read(archive: Archive, pool: str, times: Sequence[int], count: int) -> list[SavedSnapshot]:
    snapshots: dict[int, SavedSnapshot] = {}
    moments = sorted(times) or [int(time.time())]
    while moments:
        moment = moments.pop()
        polls = _last_polls(archive, pool, moment)
        if not polls and (times or not snapshots):
            raise Failure(why_none(archive, pool, raw.COLLECTOR, moment))
        if not polls:
            break
        for poll in polls:
            announce(poll, pool, moment)
        snapshot = _snapshot(polls, pool)
        snapshots[snapshot.time] = snapshot
        if not times and len(snapshots) < count:
            moments.append(polls[0].time - 1)
    return [snapshots[moment] for moment in sorted(snapshots)]


def archived_snapshots(config_path: str, pool: str | None, times: Sequence[int], count: int) -> list[SavedSnapshot]:
    """Return the whole snapshot at each of the times, or else the last `count` of them, oldest first."""
    try:
        with open_archive(needed_archive(load_config(config_path))) as archive:
            return _read(archive, chosen_pool(archive, pool), times, count)
    except SetupError:
        raise
    except Failure as failure:  # its exit status would be that of a finding
        raise SetupError(str(failure)) from None

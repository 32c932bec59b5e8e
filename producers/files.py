"""Saved dumps as a source: each file is one snapshot."""

import glob
import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from threading import Event

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.catalog_records import RECORD_TYPES, once_each
from poolstream.core.config import Pool
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import CATALOG, COLLECTOR, HISTORY, QUEUE, Chunk, Summary
from poolstream.core.times import format_time
from poolstream.producers.checkpoints import Checkpoint
from poolstream.producers.poll import Poll, pack

log = logging.getLogger("poolstream")


def _named(time: int, chunks: list[Chunk], source: str) -> Poll:
    """The snapshot is named by its content, so that publishing it twice counts once."""
    name = hashlib.blake2b(b"".join(chunk.body for chunk in chunks), digest_size=16).hexdigest()
    return Poll(name, time, chunks, Summary(), source=source)


def saved_poll(found: list[ads.Ad], time: int, redacted: Sequence[str] = ()) -> Poll:
    """A saved file's ads are published whole."""
    listed = (ad for ad in found if str(ad.get("type")) in (*RECORD_TYPES, "catalog"))
    if any(ads.type_of(ad) in (*RECORD_TYPES, "") for ad in listed):  # a catalog lists much else too
        records = once_each([[record for record in found if str(record.get("type")) in RECORD_TYPES]])
        return _named(time, pack(records, None, redacted), CATALOG)
    for ad in found:
        if type(job := ads.lookup(ad, "GlobalJobId")) is str and ads.type_of(ad).lower().startswith("job"):
            ad.setdefault("ScheddName", job.partition("#")[0])
    chunks = pack(found, None, redacted)
    types = {chunk.ad_type.lower() for chunk in chunks}
    source = HISTORY if types == {"jobhistory"} else QUEUE if types & {"job", "autocluster"} else COLLECTOR
    return _named(time, chunks, source)


def find_files(patterns: Sequence[str], required: bool = True) -> list[str]:
    """Expand files, folders and globs."""
    files: list[Path] = []
    for pattern in patterns:
        named = [Path(pattern)] if Path(pattern).exists() else map(Path, glob.glob(pattern, recursive=True))
        inside = (file for path in named for file in (path.rglob("*") if path.is_dir() else [path]))
        found = [file for file in inside if file.is_file() and not file.name.startswith(".")]
        if required and not found:
            raise SetupError(f"{pattern}: no such files")
        files += found
    return sorted(set(map(str, files)))


def find_folders(pattern: str) -> list[Path]:
    named = [pattern] if os.path.isdir(pattern) else sorted(glob.glob(pattern))
    return [Path(name) for name in named if os.path.isdir(name)]


def _time_of(file: str) -> int | None:
    if found := read_ads(file, log.warning):
        return ads.newest_time(found) or int(Path(file).stat().st_mtime)
    log.warning("%s: holds no ads, and is left out", file)  # a dump that failed must not read as an empty pool
    return None


class FileSource:
    """The files that are there at the start, in the order of their times."""

    name, endless, perishable = COLLECTOR, False, False

    def __init__(self, pool: str, patterns: Sequence[str], redacted: Sequence[str] = ()) -> None:
        self.pool, self._files, self._redacted = pool, find_files(patterns), redacted

    def problem(self) -> None:
        return None

    def timeline(self) -> list[tuple[int, str]]:
        """Read every file, so that a damaged one is found before anything is sent, and order them by time."""
        times = [(time, file) for file in self._files if (time := _time_of(file)) is not None]
        if not times:
            raise Failure(f"{self.pool}: none of its files holds an ad")
        for (time, file), (same, other) in pairwise(sorted(times)):
            if time == same:
                log.warning(
                    "%s has the same time as %s; of two dumps of one kind, only the first gives points", other, file
                )
        return sorted(times)

    def poll(self, time: int, file: str) -> Poll:
        return saved_poll(read_ads(file, log.debug), time, self._redacted)

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        for time, file in self.timeline():
            if not stopping.is_set():
                yield self.poll(time, file)


class FollowedFiles:
    """Files as they appear, for a pool that can only hand over dumps. Its checkpoint is the last one's time."""

    name, endless, perishable = COLLECTOR, True, False

    def __init__(self, pool: str, settings: Pool, folder: Path) -> None:
        self.pool, self._settings = pool, settings
        self._checkpoint = Checkpoint(folder, pool, self.name, int)
        self._newest = self._checkpoint.load() or 0
        self._seen: dict[str, int] = {}  # each file's time of modification

    def problem(self) -> None:
        return None

    def _arrivals(self) -> list[tuple[int, str]]:
        arrivals, before, self._seen = [], self._seen, {}
        for file in find_files(self._settings.files, required=False):
            try:
                self._seen[file] = Path(file).stat().st_mtime_ns
                if self._seen[file] != before.get(file) and (time := _time_of(file)) is not None:
                    arrivals.append((time, file))
            except (Failure, OSError) as error:
                log.warning("%s; it is left out until it changes", error)
        return sorted(arrivals)

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        resumed = self._newest
        while not stopping.is_set():
            for time, file in self._arrivals():
                if time > self._newest and not stopping.is_set():
                    poll, self._newest = saved_poll(read_ads(file, log.debug), time, self._settings.redact), time
                    yield replace(poll, acknowledge=partial(self._checkpoint.save, time))
                elif resumed < time <= self._newest:
                    log.warning("%s: left out, as it is no newer than %s", file, format_time(self._newest))
            if once or stopping.wait(self._settings.interval):
                return

"""Saved dumps as a source: each file is one snapshot."""

import glob
import hashlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from threading import Event

from poolstream.core import ads
from poolstream.core.adfiles.reader import read_ads
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import Summary
from poolstream.core.times import format_time
from poolstream.producers.poll import COLLECTOR, Poll, pack

log = logging.getLogger("poolstream")


def saved_poll(found: list[ads.Ad], time: int, redacted: Sequence[str] = ()) -> Poll:
    """The snapshot is named by its content, so that publishing it twice counts once. Its ads are whole."""
    chunks = pack(found, None, redacted)
    name = hashlib.blake2b(b"".join(chunk.body for chunk in chunks), digest_size=16).hexdigest()
    return Poll(name, time, chunks, Summary())


def find_files(patterns: Sequence[str]) -> list[str]:
    """Expand files, folders and globs."""
    files: list[Path] = []
    for pattern in patterns:
        named = [Path(pattern)] if Path(pattern).exists() else map(Path, glob.glob(pattern, recursive=True))
        inside = (file for path in named for file in (path.rglob("*") if path.is_dir() else [path]))
        found = [file for file in inside if file.is_file() and not file.name.startswith(".")]
        if not found:
            raise SetupError(f"{pattern}: no such files")
        files += found
    return sorted(set(map(str, files)))


class FileSource:
    name, live = COLLECTOR, False

    def __init__(self, pool: str, patterns: Sequence[str], redacted: Sequence[str] = ()) -> None:
        self.pool, self._files, self._redacted = pool, find_files(patterns), redacted

    def problem(self) -> None:
        return None

    def timeline(self) -> list[tuple[int, str]]:
        """Read every file, so that a damaged one is found before anything is sent, and order them by time."""
        times: dict[int, str] = {}
        for file in self._files:
            found = read_ads(file, log.warning)
            if not found:  # a dump that failed, which must not read as an empty pool
                log.warning("%s: holds no ads, and is left out", file)
                continue
            time = ads.newest_time(found) or int(Path(file).stat().st_mtime)
            if time in times:
                log.warning("%s: left out, as %s has the same time, %s", file, times[time], format_time(time))
            times.setdefault(time, file)
        if not times:
            raise Failure(f"{self.pool}: none of its files holds an ad")
        return sorted(times.items())

    def poll(self, time: int, file: str) -> Poll:
        return saved_poll(read_ads(file, log.debug), time, self._redacted)

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        for time, file in self.timeline():
            if not stopping.is_set():
                yield self.poll(time, file)

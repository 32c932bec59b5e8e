"""Saved dumps as a source: each file is one snapshot."""

import glob
import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from threading import Event

from poolstream.core import ads
from poolstream.core.adfiles.reader import gather_ads, read_ads
from poolstream.core.ads.catalog_records import RECORD_TYPES, merge_listings
from poolstream.core.ads.types import ad_type_named
from poolstream.core.errors import Failure, SetupError
from poolstream.core.raw import CATALOG, COLLECTOR, EPOCHS, HISTORY, QUEUE, Chunk, Summary
from poolstream.producers.files.dump_time import dump_time
from poolstream.producers.files.saved_epochs import SavedEpochs, may_have_records
from poolstream.producers.poll import Poll, pack

log = logging.getLogger("poolstream")

_BATCH = 500  # ads
_SOURCES_BY_RANK = [CATALOG, QUEUE, COLLECTOR, HISTORY, EPOCHS]  # a file with ads of several is of the first
_IN_AN_OUTLINE = {
    *ads.TIME_ATTRIBUTES,
    *"lastheardfrom servertime name globaljobid mytype type jobstatus jobcount autoclusterid".split(),
}


def _named(time: int, chunks: list[Chunk], source: str) -> Poll:
    """The snapshot is named by its content, so that publishing it twice counts once."""
    name = hashlib.blake2b(b"".join(chunk.body for chunk in chunks), digest_size=16).hexdigest()
    return Poll(name, time, chunks, Summary(), source=source)


def _source_of(found: list[ads.Ad]) -> str:
    """Return the source that would have polled these ads."""
    listed = (ad for ad in found if str(ad.get("type")) in (*RECORD_TYPES, "catalog"))
    if any(ads.type_of(ad) in (*RECORD_TYPES, "") for ad in listed):  # a catalog lists much else too
        return CATALOG
    sources = {ad_type_named(name).source for name in set(map(ads.type_of, found))}
    if sources == {EPOCHS}:
        return EPOCHS
    if sources and sources <= {HISTORY, EPOCHS}:
        return HISTORY
    return QUEUE if QUEUE in sources else COLLECTOR


def saved_poll(found: list[ads.Ad], time: int, redacted: Sequence[str] = ()) -> Poll:
    """A saved file's ads are published whole."""
    found = SavedEpochs().joined(found)
    source = _source_of(found)
    if source == CATALOG:
        records = merge_listings([[record for record in found if str(record.get("type")) in RECORD_TYPES]])
        return _named(time, pack(records, None, redacted), CATALOG)
    for ad in found:
        job_id = ads.lookup(ad, "GlobalJobId")
        if type(job_id) is str and ads.type_of(ad).lower().startswith("job"):
            ad.setdefault("ScheddName", job_id.partition("#")[0])
    return _named(time, pack(found, None, redacted), source)


def _batches(found: Iterator[ads.Ad]) -> Iterator[list[ads.Ad]]:
    while batch := list(islice(found, _BATCH)):
        yield batch


def _poll_by_batches(found: Iterator[ads.Ad], time: int, redacted: Sequence[str]) -> Poll:
    """Like `saved_poll`, with only a batch of ads unpacked at a time. Records that must be joined are kept together."""
    polls = []
    to_join = []
    for batch in _batches(found):
        if may_have_records(batch) or _source_of(batch) == CATALOG:
            to_join += batch
        else:
            polls.append(saved_poll(batch, time, redacted))
    if to_join or not polls:
        polls.append(saved_poll(to_join, time, redacted))
    source = min((poll.source or COLLECTOR for poll in polls), key=_SOURCES_BY_RANK.index)
    if source == CATALOG:
        return polls[-1]
    by_type = defaultdict(list)
    for poll in polls:
        for chunk in poll.chunks:
            by_type[chunk.ad_type].append(chunk)
    return _named(time, list(chain.from_iterable(by_type.values())), source)


def _read_poll(file: str, time: int, redacted: Sequence[str]) -> Poll:
    return gather_ads(file, log.debug, lambda found: _poll_by_batches(found, time, redacted))


def _outlines(found: Iterator[ads.Ad]) -> list[ads.Ad]:
    """Keep of each ad what tells a dump's time and its kind."""
    outlines = []
    for batch in _batches(found):
        if may_have_records(batch):
            outlines += batch
            continue
        names = [name for name in set().union(*batch) if name.lower() in _IN_AN_OUTLINE]
        outlines += [{name: ad[name] for name in names if name in ad} for ad in batch]
    return outlines


def _files_matching(pattern: str) -> list[Path]:
    """Return the files that a name or a glob stands for, with all below any folder, but no hidden ones."""
    names = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)
    candidates: list[Path] = []
    for path in map(Path, names):
        if path.is_dir():
            candidates += path.rglob("*")
        else:
            candidates.append(path)
    return [file for file in candidates if file.is_file() and not file.name.startswith(".")]


def find_files(patterns: Sequence[str], required: bool = True) -> list[str]:
    """Expand files, folders and globs."""
    files: list[Path] = []
    for pattern in patterns:
        found = _files_matching(pattern)
        if required and not found:
            raise SetupError(f"{pattern}: no such files")
        files += found
    return sorted(set(map(str, files)))


def find_folders(pattern: str) -> list[Path]:
    named = [pattern] if os.path.isdir(pattern) else sorted(glob.glob(pattern))
    return [Path(name) for name in named if os.path.isdir(name)]


@dataclass(frozen=True, order=True)
class Dump:
    time: int
    file: str
    source: str


def inspect_dump(file: str) -> Dump | None:
    """Read a file for its time and its kind, without keeping its ads. Return None if it has none."""
    found = gather_ads(file, log.warning, _outlines)
    if not found:
        log.warning("%s: holds no ads, and is left out", file)  # a dump that failed must not read as an empty pool
        return None
    written = Path(file).stat().st_mtime
    made = dump_time(found, written, lambda problem: log.warning("%s: %s", file, problem))
    events = SavedEpochs().joined(found)
    return Dump(made, file, _source_of(events) if events else EPOCHS)


def read_dump(dump: Dump, redacted: Sequence[str]) -> Poll:
    return _read_poll(dump.file, dump.time, redacted)


class FileSource:
    """The files that are there at the start, in the order of their times."""

    name = COLLECTOR
    endless = False
    perishable = False

    def __init__(self, pool: str, patterns: Sequence[str], redacted: Sequence[str] = ()) -> None:
        self.pool = pool
        self._files = find_files(patterns)
        self._redacted = redacted
        self._epochs = SavedEpochs()
        self._epoch_files: list[str] = []

    def problem(self) -> None:
        return None

    def timeline(self) -> list[tuple[int, str]]:
        """Read every file, so that a damaged one is found before anything is sent, and order them by time."""
        inspected = [inspect_dump(file) for file in self._files]
        dumps = sorted(dump for dump in inspected if dump is not None)
        if not dumps:
            raise Failure(f"{self.pool}: none of its files holds an ad")
        for first, second in pairwise(sorted(dumps, key=lambda dump: dump.source)):
            if (first.source, first.time) == (second.source, second.time):
                problem = "of two dumps of one kind, only the first gives points"
                log.warning("%s has the same time as %s; %s", second.file, first.file, problem)
        self._epoch_files = [dump.file for dump in dumps if dump.source == EPOCHS]
        return [(dump.time, dump.file) for dump in dumps]

    def poll(self, time: int, file: str) -> Poll:
        """Call this in the order of the timeline."""
        if file not in self._epoch_files:
            return _read_poll(file, time, self._redacted)
        found = read_ads(file, log.debug)
        events = self._epochs.joined(found, is_last=file == self._epoch_files[-1])
        return replace(saved_poll(events, time, self._redacted), source=EPOCHS)

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        for time, file in self.timeline():
            if not stopping.is_set():
                yield self.poll(time, file)

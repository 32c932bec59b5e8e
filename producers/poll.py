"""What a source gives, and the one way from ads to chunks."""

import fnmatch
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from threading import Event
from typing import Protocol

import msgspec

from poolstream.core import ads, raw
from poolstream.producers.outbox.redaction import redact


@dataclass(frozen=True)
class Poll:
    snapshot: str
    time: int
    chunks: list[raw.Chunk]
    summary: raw.Summary
    # Called once the next stage has the poll for good. This is when a source may save its position.
    acknowledge: Callable[[], None] = lambda: None
    source: str | None = None  # where a saved file holds what another source would have polled
    link: raw.Link | None = None
    # A long poll comes in instalments, whose parts are numbered on. Only the last has a summary that counts.
    first_part: int = 0
    more: bool = False

    def parts(self, pool: str, source: str, **figures: int | float) -> list[raw.Part]:
        summary = msgspec.structs.replace(self.summary, figures=self.summary.figures | figures)
        source = self.source or source
        parts = raw.snapshot(pool, source, self.snapshot, self.time, self.chunks, summary, self.link, self.first_part)
        return parts[:-1] if self.more else parts


def with_the_rest(first: Poll, later: Iterator[Poll]) -> Poll:
    """Return a poll in one piece, taking what instalments it has from `later`."""
    chunks: list[raw.Chunk] = []
    for last in chain([first], later):
        chunks += [replace(chunk, body=bytes(chunk.body)) for chunk in last.chunks]
        if not last.more:
            break
    return replace(last, chunks=chunks, first_part=first.first_part)


class Source(Protocol):
    pool: str
    name: str
    endless: bool
    # A perishable poll can't wait, and is dropped when there is no room. Other sources wait, and lose nothing.
    perishable: bool

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        """Yield each poll when it is done, failed ones too, until `stopping` is set or there are no more."""

    def problem(self) -> str | None:
        """Say what is wrong with the polling itself. A pool that is down is news, not a problem."""


def fits(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.lower(), glob.lower()) for glob in globs)


def _by_type(some: list[ads.Ad]) -> dict[str, list[ads.Ad]]:
    named = list(map(dict.get, some, repeat("MyType")))
    if named.count("Machine") == len(some) > 0 and not any(map(dict.get, some, repeat("type"))):
        return {"Machine": some}
    by_type = defaultdict(list)
    for ad in some:
        by_type[ads.type_of(ad)].append(ad)
    return by_type


def pack(some: list[ads.Ad], projection: frozenset[str] | None, redacted: Sequence[str] = ()) -> list[raw.Chunk]:
    """Redact ads, in place, and pack them by type, in the order in which they came."""
    return [
        chunk
        for ad_type, alike in _by_type(some).items()
        for chunk in raw.chunks(ad_type, projection, alike, redact(alike, redacted))
    ]


def pack_jobs(
    jobs: list[ads.Ad],
    ad_type: str,
    schedd: str,
    projection: frozenset[str] | None,
    redacted: Sequence[str],
    keep_open: bool = False,
) -> list[raw.Chunk]:
    """Job ads don't say whose they are. Whatever a user put under ScheddName gives way to that."""
    names: set[str] = set().union(*jobs)
    spellings = [name for name in names if name.lower() == "scheddname"]
    for job in jobs:
        for name in spellings:
            job.pop(name, None)
        job["ScheddName"] = schedd
    return list(raw.chunks(ad_type, projection, jobs, redact(jobs, redacted, names | {"ScheddName"}), keep_open))

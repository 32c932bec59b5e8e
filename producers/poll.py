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
    """What a source found at one time: chunks of ads, and a summary of how it went."""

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
        """Return the poll's messages, with these figures added to its summary."""
        summary = msgspec.structs.replace(self.summary, figures=self.summary.figures | figures)
        source = self.source or source
        parts = raw.snapshot(pool, source, self.snapshot, self.time, self.chunks, summary, self.link, self.first_part)
        return parts[:-1] if self.more else parts


def join_instalments(first: Poll, later: Iterator[Poll]) -> Poll:
    """Return a poll in one piece, taking what instalments it has from `later`."""
    chunks: list[raw.Chunk] = []
    for last in chain([first], later):
        chunks += [replace(chunk, contents=None) for chunk in last.chunks]
        if not last.more:
            break
    return replace(last, chunks=chunks, first_part=first.first_part)


class Source(Protocol):
    """One thing that is polled in one pool. Most are built on TimedSource."""

    pool: str
    name: str
    endless: bool  # it goes on until it is stopped, unlike saved files
    # A perishable poll can't wait, and is dropped when there is no room. Other sources wait, and lose nothing.
    perishable: bool

    def polls(self, stopping: Event, once: bool) -> Iterator[Poll]:
        """Yield each poll when it is done, failed ones too, until `stopping` is set or there are no more."""

    def problem(self) -> str | None:
        """Say what is wrong with the polling itself. A pool that is down is news, not a problem."""


def matches_any(name: str, globs: Sequence[str]) -> bool:
    """Tell whether a name matches any of the globs, in any letter case."""
    return any(fnmatch.fnmatchcase(name.lower(), glob.lower()) for glob in globs)


def _by_type(some: list[ads.Ad]) -> dict[str, list[ads.Ad]]:
    # A shortcut for a pool's slots, which are most of all ads: `map` looks at them without a loop in Python.
    my_types = list(map(dict.get, some, repeat("MyType")))
    all_are_slots = bool(some) and my_types.count("Machine") == len(some)
    if all_are_slots and not any(map(dict.get, some, repeat("type"))):
        return {"Machine": some}
    by_type = defaultdict(list)
    for ad in some:
        by_type[ads.type_of(ad)].append(ad)
    return by_type


def _backfill_and_others(some: list[ads.Ad], names: set[str]) -> tuple[list[ads.Ad], list[ads.Ad]]:
    """The engine needs a host's backfill slots before its primary ones, to count their hardware once."""
    spellings = [name for name in names if name.lower() == "backfillslot"]
    if not spellings:
        return [], some
    backfill = []
    others = []
    for ad in some:
        if any(ad.get(spelling) is True for spelling in spellings):
            backfill.append(ad)
        else:
            others.append(ad)
    return backfill, others


def pack(some: list[ads.Ad], projection: frozenset[str] | None, redacted: Sequence[str] = ()) -> list[raw.Chunk]:
    """Redact ads, in place, and pack them by type, in the order in which they came, but backfill slots first."""
    chunks: list[raw.Chunk] = []
    for ad_type, alike in _by_type(some).items():
        names: set[str] = set().union(*alike)
        backfill, others = _backfill_and_others(alike, names)
        if backfill:
            packed = raw.chunks(ad_type, projection, backfill, redact(backfill, redacted, names))
            chunks += [replace(chunk, goes_first=True) for chunk in packed]
        if others:
            chunks += raw.chunks(ad_type, projection, others, redact(others, redacted, names))
    return chunks


def pack_jobs(
    jobs: list[ads.Ad],
    ad_type: str,
    schedd: str,
    projection: frozenset[str] | None,
    redacted: Sequence[str],
    with_contents: bool = False,
) -> list[raw.Chunk]:
    """Like `pack`, for one schedd's jobs. Each gets that schedd's name, in place of any ScheddName of the user's."""
    names: set[str] = set().union(*jobs)
    spellings = [name for name in names if name.lower() == "scheddname"]
    for job in jobs:
        for name in spellings:
            job.pop(name, None)
        job["ScheddName"] = schedd
    plain_json = redact(jobs, redacted, names | {"ScheddName"})
    return list(raw.chunks(ad_type, projection, jobs, plain_json, with_contents))

"""Take from one schedd's history the jobs that are newer than a checkpoint. An epoch history's records go alike.

A schedd gives its history newest first, always from the top. It does not say whether it found the job at which it was
told to stop, or gave up at its limit on the scan (HISTORY_HELPER_MAX_HISTORY). So the scan is stopped one job early,
and the checkpoint's own job must be seen to arrive. If it doesn't, there is a gap.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import msgspec

from poolstream.core.ads import Ad
from poolstream.core.points import Time
from poolstream.core.raw import Chunk
from poolstream.producers.htcondor.bindings import HistoryPage
from poolstream.producers.htcondor.sifting import Listed, Sifter

# Each query scans the history from the top, so a fixed number of them keeps the schedd's work linear.
_MOST_PAGES = 8
# A schedd counts the records that it can't parse too, and those never reach us.
_NEARLY = 0.99


class ScheddPosition(msgspec.Struct, frozen=True):
    last: str  # the GlobalJobId of the newest job that was delivered; empty if all are to be read again
    finished: Time
    before: str | None = None  # that of the job before it, at which the next scan stops
    oldest: Time = 0  # when the oldest job that was ever delivered had finished

    def rewound(self) -> "ScheddPosition":
        return ScheddPosition("", self.oldest, oldest=self.oldest)


class ScheddHistory(Protocol):
    """A schedd's history. Each query stops at the job `until`, and raises Failure if there is no answer."""

    page_size: int

    def newest(self, until: str | None, known: str | None) -> HistoryPage | None:
        """Return a page of the newest jobs, without the ad of the `known` one; or None if they can't be had so."""

    def names(self, until: str | None, among: Sequence[Listed] | None = None) -> list[Listed]:
        """List all jobs, or those of a range, newest first."""

    def fetch(self, until: str | None, jobs: Sequence[Listed]) -> HistoryPage:
        """Return the jobs of a range."""

    def scan_limit(self) -> int: ...


@dataclass
class Harvest:
    position: ScheddPosition | None = None
    chunks: list[Chunk] = field(default_factory=list)
    gaps: list[tuple[int, int]] = field(default_factory=list)
    skipped: list[Listed] = field(default_factory=list)  # they lie in a gap too
    records: list[Ad] = field(default_factory=list)

    def add(self, page: HistoryPage) -> None:
        self.chunks += page.chunks
        self.records += page.records


def _has(jobs: Sequence[Listed], name: str) -> bool:
    return any(job.name == name for job in jobs)


def _newer_than(jobs: Sequence[Listed], last: str | None) -> Sequence[Listed]:
    """A job can be recorded twice, and then its older record counts."""
    places = [index for index, job in enumerate(jobs) if job.name == last]
    if not places:
        return jobs
    return [job for job in jobs[: places[-1]] if job.name != last]


def _fetch_in_pages(
    history: ScheddHistory, until: str | None, wanted: Sequence[Listed], now: int, result: Harvest
) -> None:
    page_size = max(history.page_size, math.ceil(len(wanted) / _MOST_PAGES))
    sifter = Sifter(partial(history.fetch, until), partial(history.names, until))
    sifted = sifter.run(wanted, page_size)
    result.skipped = sifted.skipped
    arrived: set[str] = set()
    for page in sifted.answers:
        result.add(page)
        arrived.update(job.name for job in page.jobs)
    # Besides the skipped jobs, these are any that have left the history, or the scan's reach, since they were listed.
    missing = [job.time or now for job in wanted if job.name not in arrived]
    if missing:
        result.gaps.append((min(missing), max(missing)))


def _read(
    history: ScheddHistory, position: ScheddPosition | None, now: int, reread_last: bool, result: Harvest
) -> list[Listed]:
    """Put the new jobs' ads into `result`. Return the jobs that were seen, newest first."""
    last = position.last if position else None
    until = position.before if position else None
    page = history.newest(until, known=None if reread_last else last)
    if page is None:
        page = HistoryPage([], [])
    elif len(page.jobs) < history.page_size and (until is None or _has(page.jobs, last or "")):
        result.add(page)
        return page.jobs

    listed = history.names(until)
    if until is not None and not _has(listed, last or ""):  # the scan may have stopped at a job recorded twice
        until = None
        listed = history.names(until)
    result.add(page)
    delivered = {job.name for job in page.jobs}
    wanted = [job for job in _newer_than(listed, last) if job.name not in delivered]
    if reread_last:
        wanted += [job for job in listed if job.name == last]
    _fetch_in_pages(history, until, wanted, now, result)
    return listed


def _gap_before(
    history: ScheddHistory, seen: Sequence[Listed], position: ScheddPosition | None, now: int
) -> tuple[int, int] | None:
    """Return the time from which jobs may be missing, and the time of the oldest one that was seen."""
    reached = min((job.time for job in seen if job.time), default=now)
    if position is None:
        is_cut_short = bool(seen) and len(seen) >= _NEARLY * history.scan_limit()
        return (0, reached) if is_cut_short else None
    if not position.last:
        return (position.finished, reached) if reached > position.finished else None
    if _has(seen, position.last):
        return None
    return position.finished, max(position.finished, reached)


def _position_after(seen: Sequence[Listed], position: ScheddPosition | None) -> ScheddPosition | None:
    if not seen:
        return None
    newest = seen[0]
    if position and position.last == newest.name:
        return position
    before = next((job.name for job in seen if job.name != newest.name), None)
    oldest = position.oldest if position else min(job.time for job in seen)
    return ScheddPosition(newest.name, newest.time, before, oldest)


def harvest(history: ScheddHistory, position: ScheddPosition | None, now: int, reread_last: bool = False) -> Harvest:
    """`reread_last` also takes the position's own record, for a history in which a newer one can have its name."""
    result = Harvest()
    seen = _read(history, position, now, reread_last, result)
    if gap := _gap_before(history, seen, position, now):
        result.gaps.insert(0, gap)
    result.position = _position_after(seen, position)
    return result

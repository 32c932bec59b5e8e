"""All use of HTCondor's bindings to ask a daemon. These functions are for a child process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import classad2
import htcondor2

from poolstream.core import ads, raw
from poolstream.core.errors import Failure
from poolstream.producers.poll import pack, pack_jobs

_BATCH = 4000  # ads that are held as Python objects at a time


@dataclass(frozen=True)
class Query:
    table: str  # a member of htcondor2.AdType
    constraint: str
    projection: frozenset[str] | None
    metrics_only: bool = False


@dataclass(frozen=True)
class Schedd:
    name: str
    address: str
    version: str
    duty_cycle: float


@dataclass(frozen=True)
class HistoryPage:
    jobs: list[tuple[str, int]]  # each one's GlobalJobId and when it finished, newest first
    chunks: list[raw.Chunk]


def _json(ad: Any) -> bytes:
    try:
        return str.encode(ad.printJson())
    except UnicodeDecodeError as error:  # one stray byte must not cost the ad, let alone the poll
        return bytes(error.object).decode(errors="replace").encode()


def _batches(found: list[Any]) -> Iterator[list[ads.Ad]]:
    while found:
        try:
            data = ",".join(map(classad2.ClassAd.printJson, found[:_BATCH])).encode()
        except UnicodeDecodeError:
            data = b",".join(map(_json, found[:_BATCH]))
        some = ads.from_json(b"[%b]" % data)
        del found[:_BATCH]
        yield some


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except htcondor2.HTCondorException as error:
        raise Failure(str(error)) from None


def host_requires_authentication() -> bool:
    """Of its own clients, whatever the daemon would allow. Encryption takes it too, before HTCondor 24."""

    def level(what: str) -> str:
        return str(htcondor2.param.get(f"SEC_CLIENT_{what}") or htcondor2.param.get(f"SEC_DEFAULT_{what}"))

    return any(level(what).upper() == "REQUIRED" for what in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY"))


def _collector(address: str, token: str | None) -> Any:
    return htcondor2.Collector(address, htcondor2.SecurityContext(token) if token else None)


def query_collector(address: str, token: str | None, queries: list[Query], redacted: list[str]) -> list[raw.Chunk]:
    chunks = []
    with _explained():
        collector = _collector(address, token)
        for query in queries:
            found = collector.query(htcondor2.AdType[query.table], query.constraint, sorted(query.projection or ()))
            packed = (chunk for some in _batches(found) for chunk in pack(some, query.projection, redacted))
            chunks += [replace(chunk, metrics_only=query.metrics_only) for chunk in packed]
    if not chunks:  # it would read as a pool of no machines and no jobs
        raise Failure("it holds no ads, not even its own, as just after a start")
    return chunks


def locate_schedds(address: str, token: str | None) -> list[Schedd]:
    names = ["Name", "MyAddress", "CondorVersion", "RecentDaemonCoreDutyCycle"]
    with _explained():
        found = _collector(address, token).query(htcondor2.AdType.Schedd, projection=names)
    rows = ([ads.lookup(ad, name) for name in names] for some in _batches(found) for ad in some)
    return [
        Schedd(name, where, str(version or ""), duty if type(duty) in (int, float) else 0)
        for name, where, version, duty in rows
        if type(name) is str and type(where) is str
    ]


@contextmanager
def _schedd(schedd: Schedd, tokens: str | None) -> Iterator[Any]:
    """Unlike a collector, a schedd takes a token only from a folder."""
    with _explained():
        if tokens:
            htcondor2.param["SEC_TOKEN_DIRECTORY"] = htcondor2.param["SEC_TOKEN_SYSTEM_DIRECTORY"] = tokens
        yield htcondor2.Schedd(classad2.ClassAd({"MyAddress": schedd.address, "CondorVersion": schedd.version}))


def query_queue(
    schedd: Schedd, tokens: str | None, projection: frozenset[str] | None, redacted: list[str]
) -> list[raw.Chunk]:
    with _schedd(schedd, tokens) as daemon:
        found = daemon.query(projection=sorted(projection or ()))
    return [chunk for jobs in _batches(found) for chunk in pack_jobs(jobs, "Job", schedd.name, projection, redacted)]


def query_history(
    schedd: Schedd,
    tokens: str | None,
    most: int,
    projection: frozenset[str] | None,
    redacted: list[str],
    constraint: str,
    since: str | None,
    known: frozenset[str],
) -> HistoryPage:
    with _schedd(schedd, tokens) as daemon:
        found = daemon.history(f"isString(GlobalJobId) && ({constraint})", sorted(projection or ()), most, since)
    page = HistoryPage([], [])
    for jobs in _batches(found):
        names = [str(ads.lookup(job, "GlobalJobId")) for job in jobs]
        page.jobs.extend((name, ads.finish_time(job) or 0) for name, job in zip(names, jobs))
        fresh = [job for name, job in zip(names, jobs) if name not in known]
        page.chunks.extend(pack_jobs(fresh, "JobHistory", schedd.name, projection, redacted))
    return page

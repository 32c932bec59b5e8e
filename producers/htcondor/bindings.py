"""All use of HTCondor's bindings to ask a daemon. These functions are for a child process."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import classad2
import htcondor2

from poolstream.core import ads, raw
from poolstream.core.ads.types import JOB, JOB_HISTORY
from poolstream.core.errors import Failure
from poolstream.core.times import valid_time
from poolstream.producers.htcondor.epoch_records import ATTEMPT_RECORD, TRANSFER_RECORDS
from poolstream.producers.htcondor.sifting import Listed, Sifter, in_range, quoted
from poolstream.producers.poll import pack, pack_jobs

_SAMPLE = 16  # ads whose size tells how many make a batch
_LARGEST_BATCH = 4000  # ads, since later ones may be far larger than those before
_NAMES_OF_A_JOB = ["Owner", "GlobalJobId", "EnteredCurrentStatus"]
# An epoch record has no id. It goes by attributes that the job's owner can't set.
_NAMES_OF_AN_EPOCH = ["Owner", "ClusterId", "ProcId", "EpochWriteDate", "JobStatus"]
_EPOCH_NAME = 'strcat(ClusterId, ".", ProcId, "#", EpochWriteDate, isUndefined(JobStatus) ? "#files" : "")'


@dataclass(frozen=True)
class Query:
    table: str  # a member of htcondor2.AdType
    constraint: str
    projection: frozenset[str] | None
    metrics_only: bool = False
    sorted_by: str | None = None  # an attribute; without one, the ads stay in the daemon's order


@dataclass(frozen=True)
class Schedd:
    name: str
    address: str
    version: str
    duty_cycle: float
    jobs: int = 0  # in its queue, as it last told the collector


@dataclass
class CollectorAnswer:
    chunks: list[raw.Chunk] = field(default_factory=list)
    skipped: list[Listed] = field(default_factory=list)


@dataclass(frozen=True)
class HistoryQuery:
    constraint: str
    until: str | None  # the GlobalJobId at which the scan stops
    most: int = -1
    known: str | None = None  # a job whose ad is not wanted
    only: frozenset[str] | None = None  # the jobs whose ads are wanted

    def wants(self, name: str) -> bool:
        return name != self.known and (self.only is None or name in self.only)


@dataclass(frozen=True)
class HistoryPage:
    jobs: list[Listed]  # newest first
    chunks: list[raw.Chunk]
    records: list[ads.Ad] = field(default_factory=list)  # an epoch history's, which are not redacted yet


def _json(ad: Any) -> bytes:
    try:
        return str.encode(ad.printJson())
    except UnicodeDecodeError as error:  # one stray byte must not cost the ad, let alone the poll
        return bytes(error.object).decode(errors="replace").encode()


def _json_array(some: list[Any]) -> bytes:
    try:
        data = ",".join(map(classad2.ClassAd.printJson, some)).encode()
    except UnicodeDecodeError:
        data = b",".join(map(_json, some))
    return b"[%b]" % data


def _batches(found: list[Any]) -> Iterator[list[ads.Ad]]:
    """Turn the bindings' ads into ours, some at a time. `found` is emptied as it goes, to free their memory.

    A batch is about one chunk. It then stays in the processor's cache, and need not be encoded again to be split.
    """
    count = min(_SAMPLE, len(found))
    data = _json_array(found[:count])
    while found:
        count = min(_LARGEST_BATCH, max(1, count * raw.CHUNK_BYTES // len(data)))
        data = _json_array(found[:count])
        del found[:count]
        yield ads.from_json(data)


def _text_of(ad: Any, attribute: str) -> str:
    try:
        value = ad.get(attribute)
    except UnicodeDecodeError as error:
        return bytes(error.object).decode(errors="replace")
    return value if type(value) is str else ""


def _sort(found: list[Any], attribute: str | None) -> None:
    if attribute:
        found.sort(key=lambda ad: _text_of(ad, attribute))


@contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except htcondor2.HTCondorException as error:
        raise Failure(str(error)) from None


def host_requires_authentication() -> bool:
    """Tell whether this host's config makes its clients authenticate. Before HTCondor 24, encryption does too."""

    def level(what: str) -> str:
        return str(htcondor2.param.get(f"SEC_CLIENT_{what}") or htcondor2.param.get(f"SEC_DEFAULT_{what}"))

    return any(level(what).upper() == "REQUIRED" for what in ("AUTHENTICATION", "ENCRYPTION", "INTEGRITY"))


def _collector(address: str, token: str | None) -> Any:
    return htcondor2.Collector(address, htcondor2.SecurityContext(token) if token else None)


def _listed(ad: ads.Ad, owner_attribute: str, name_attribute: str) -> Listed:
    owner = ads.lookup(ad, owner_attribute)
    if type(owner) is not str or owner.startswith(ads.EXPRESSION):
        owner = ""
    time = valid_time(ads.lookup(ad, "EnteredCurrentStatus")) or ads.finish_time(ad) or 0
    return Listed(owner, str(ads.lookup(ad, name_attribute)), int(time))


def _all_listed(found: list[Any], owner_attribute: str, name_attribute: str) -> list[Listed]:
    listed = []
    for batch in _batches(found):
        listed += [_listed(ad, owner_attribute, name_attribute) for ad in batch]
    return listed


def _collector_chunks(collector: Any, query: Query, constraint: str, redacted: list[str]) -> list[raw.Chunk]:
    with _as_failure():
        found = collector.query(htcondor2.AdType[query.table], constraint, sorted(query.projection or ()))
    _sort(found, query.sorted_by)
    packed = []
    for batch in _batches(found):
        packed += pack(batch, query.projection, redacted)
    return [replace(chunk, metrics_only=query.metrics_only) for chunk in packed]


def _sift_collector(collector: Any, query: Query, redacted: list[str], answer: CollectorAnswer) -> None:
    """A slot's ad repeats some attributes of its job, so a user can make that unreadable too."""

    def constraint(among: Sequence[Listed]) -> str:
        within = in_range(among, "Machine", "Name") if among else "true"
        return f"({query.constraint or 'true'}) && {within}"

    def names(among: Sequence[Listed]) -> list[Listed]:
        with _as_failure():
            found = collector.query(htcondor2.AdType[query.table], constraint(among), ["Machine", "Name"])
        return _all_listed(found, "Machine", "Name")

    def fetch(among: Sequence[Listed]) -> list[raw.Chunk]:
        return _collector_chunks(collector, query, constraint(among), redacted)

    listed = names([])
    sifted = Sifter(fetch, names).run(listed, most_at_once=max(1, len(listed)))
    answer.skipped += sifted.skipped
    for chunks in sifted.answers:
        answer.chunks += chunks


def answer_queries(address: str, token: str | None, queries: list[Query], redacted: list[str]) -> list[CollectorAnswer]:
    """Return an answer for each query."""
    with _as_failure():
        collector = _collector(address, token)
    answers = []
    for query in queries:
        answer = CollectorAnswer()
        try:
            answer.chunks += _collector_chunks(collector, query, query.constraint, redacted)
        except Failure:
            _sift_collector(collector, query, redacted, answer)
        answers.append(answer)
    return answers


def query_collector(
    address: str, token: str | None, queries: list[Query], redacted: list[str]
) -> list[CollectorAnswer]:
    """Like `answer_queries`, where some ad must come."""
    answers = answer_queries(address, token, queries, redacted)
    if not any(answer.chunks for answer in answers):  # it would read as a pool of no machines and no jobs
        raise Failure("it holds no ads, not even its own, as just after a start")
    return answers


def hosts_of_slots(address: str, token: str | None) -> list[str]:
    """Return each slot's Machine."""
    with _as_failure():
        found = _collector(address, token).query(htcondor2.AdType.Startd, 'MyType == "Machine"', ["Machine"])
    return [_text_of(ad, "Machine") for ad in found]


def locate_schedds(address: str, token: str | None) -> list[Schedd]:
    names = ["Name", "MyAddress", "CondorVersion", "RecentDaemonCoreDutyCycle", "TotalJobAds"]
    with _as_failure():
        found = _collector(address, token).query(htcondor2.AdType.Schedd, projection=names)
    schedds = []
    for batch in _batches(found):
        for ad in batch:
            name, schedd_address, version, duty_cycle, jobs = (ads.lookup(ad, attribute) for attribute in names)
            if type(duty_cycle) not in (int, float):
                duty_cycle = 0
            if type(jobs) is not int:
                jobs = 0
            if type(name) is str and type(schedd_address) is str:
                schedds.append(Schedd(name, schedd_address, str(version or ""), duty_cycle, jobs))
    return schedds


def _location(schedd: Schedd, tokens: str | None) -> Any:
    """Unlike a collector, a schedd takes a token only from a folder."""
    if tokens:
        htcondor2.param["SEC_TOKEN_DIRECTORY"] = tokens
        htcondor2.param["SEC_TOKEN_SYSTEM_DIRECTORY"] = tokens
    return classad2.ClassAd({"MyAddress": schedd.address, "CondorVersion": schedd.version})


def jobs_in_range(jobs: Sequence[Listed]) -> str:
    return in_range(jobs, "Owner", "GlobalJobId")


def _queue(schedd: Schedd, tokens: str | None, constraint: str, names: list[str]) -> list[Any]:
    with _as_failure():
        return list(htcondor2.Schedd(_location(schedd, tokens)).query(constraint, names))


def query_queue(
    schedd: Schedd, tokens: str | None, constraint: str, projection: frozenset[str] | None, redacted: list[str]
) -> list[raw.Chunk]:
    found = _queue(schedd, tokens, constraint, sorted(projection or ()))
    chunks = []
    for jobs in _batches(found):
        chunks += pack_jobs(jobs, JOB.name, schedd.name, projection, redacted)
    return chunks


def query_queue_in_order(
    schedd: Schedd, tokens: str | None, constraint: str, projection: frozenset[str] | None, redacted: list[str]
) -> list[raw.Chunk]:
    """Like `query_queue`, in the order of GlobalJobId, for a queue that is whole at some polls and not at others.

    Jobs that have finished come in chunks that are `metrics_only`. Their documents are the history's to give, but the
    engine would make one of a whole ad.
    """
    found = _queue(schedd, tokens, constraint, sorted(projection or ()))
    _sort(found, "GlobalJobId")
    chunks = []
    for jobs in _batches(found):
        finished = [job for job in jobs if ads.lookup(job, "JobStatus") in ads.FINISHED_STATUSES]
        others = [job for job in jobs if ads.lookup(job, "JobStatus") not in ads.FINISHED_STATUSES]
        chunks += pack_jobs(others, JOB.name, schedd.name, projection, redacted)
        for chunk in pack_jobs(finished, JOB.name, schedd.name, projection, redacted):
            chunks.append(replace(chunk, metrics_only=True))
    return chunks


def queue_ads(schedd: Schedd, tokens: str | None, constraint: str, names: list[str]) -> Iterator[ads.Ad]:
    """Yield jobs that are not redacted, and so must not be published."""
    for jobs in _batches(_queue(schedd, tokens, constraint, names)):
        yield from jobs


def list_queue(schedd: Schedd, tokens: str | None, constraint: str) -> list[Listed]:
    return _all_listed(_queue(schedd, tokens, constraint, ["Owner", "GlobalJobId"]), "Owner", "GlobalJobId")


def _history(schedd: Schedd, tokens: str | None, query: HistoryQuery, names: list[str]) -> list[Any]:
    constraint = f"isString(GlobalJobId) && ({query.constraint})"
    since = f"GlobalJobId =?= {quoted(query.until)}" if query.until else None
    with _as_failure():
        return list(htcondor2.Schedd(_location(schedd, tokens)).history(constraint, names, query.most, since))


def query_history(
    schedd: Schedd, tokens: str | None, query: HistoryQuery, projection: frozenset[str] | None, redacted: list[str]
) -> HistoryPage:
    page = HistoryPage([], [])
    for jobs in _batches(_history(schedd, tokens, query, sorted(projection or ()))):
        listed = [_listed(job, "Owner", "GlobalJobId") for job in jobs]
        page.jobs.extend(listed)
        wanted = [job for job, entry in zip(jobs, listed) if query.wants(entry.name)]
        page.chunks.extend(pack_jobs(wanted, JOB_HISTORY.name, schedd.name, projection, redacted))
    return page


def list_history(schedd: Schedd, tokens: str | None, constraint: str, until: str | None) -> list[Listed]:
    found = _history(schedd, tokens, HistoryQuery(constraint, until), _NAMES_OF_A_JOB)
    return _all_listed(found, "Owner", "GlobalJobId")


def epochs_in_range(records: Sequence[Listed]) -> str:
    return in_range(records, "Owner", _EPOCH_NAME)


def _listed_epoch(record: ads.Ad) -> Listed:
    """The name is what _EPOCH_NAME gives."""
    owner, cluster, proc, written, status = (ads.lookup(record, name) for name in _NAMES_OF_AN_EPOCH)
    name = f"{cluster}.{proc}#{written}"
    if status is None:
        name += "#files"
    return Listed(owner if type(owner) is str else "", name, int(valid_time(written) or 0))


def _epochs(schedd: Schedd, tokens: str | None, query: HistoryQuery, names: list[str]) -> Iterator[ads.Ad]:
    constraint = f"isInteger(ClusterId) && isInteger(ProcId) && isInteger(EpochWriteDate) && ({query.constraint})"
    since = f"{_EPOCH_NAME} =?= {quoted(query.until)}" if query.until else None
    with _as_failure():
        daemon = htcondor2.Schedd(_location(schedd, tokens))
        found = daemon.jobEpochHistory(
            constraint, names, query.most, since, ad_type=[ATTEMPT_RECORD, *TRANSFER_RECORDS]
        )
    for records in _batches(found):
        yield from records


def query_epochs(
    schedd: Schedd, tokens: str | None, query: HistoryQuery, projection: frozenset[str] | None, redacted: list[str]
) -> HistoryPage:
    """Return the records as they are. They are joined first, and redacted then."""
    page = HistoryPage([], [])
    for record in _epochs(schedd, tokens, query, sorted(projection or ())):
        listed = _listed_epoch(record)
        page.jobs.append(listed)
        if query.wants(listed.name):
            page.records.append(record)
    return page


def list_epochs(schedd: Schedd, tokens: str | None, constraint: str, until: str | None) -> list[Listed]:
    return list(map(_listed_epoch, _epochs(schedd, tokens, HistoryQuery(constraint, until), _NAMES_OF_AN_EPOCH)))


def keeps_epochs(schedd: Schedd, tokens: str | None) -> bool:
    with _as_failure():
        setting = htcondor2.RemoteParam(_location(schedd, tokens)).get("JOB_EPOCH_HISTORY")
    return setting not in (None, "", "Not defined")


def history_scan_limit(schedd: Schedd, tokens: str | None) -> int:
    """Return how many records of its history a schedd reads for one query, at most."""
    with _as_failure():
        setting = htcondor2.RemoteParam(_location(schedd, tokens))["HISTORY_HELPER_MAX_HISTORY"]
    limit = int(classad2.ExprTree(setting).eval())
    return limit if limit > 0 else sys.maxsize

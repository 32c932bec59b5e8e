"""Find a job in the archive, and gather all that it has of it."""

from collections import Counter
from dataclasses import dataclass, field

from poolstream.core.ads import Ad, lookup
from poolstream.core.ads.types import JOB
from poolstream.core.errors import Failure
from poolstream.core.raw import EPOCHS, HISTORY, QUEUE
from poolstream.sinks.archive.past import PastPoll, polls_that_may_name
from poolstream.sinks.archive.results.documents import ATTEMPTS, GAPS, JOBS, TRANSFERS, WORKFLOW_JOBS
from poolstream.views.jobs.naming import Candidate, JobName, choose_jobs
from poolstream.views.jobs.records import Records, Row
from poolstream.views.jobs.why.jobs import candidate_of

_DAYS_SEARCHED = 31  # of the queues, for a job that is in neither their last poll nor a history
_MOST_TRANSFERS = 1000
_NAMING = "GlobalJobId, ScheddName, Owner, QDate, pool"


class UnknownJob(Failure):
    """The archive has nothing of it."""


@dataclass
class Sighting:
    """Where a job was last seen. With neither `finished` nor `queued`, only attempts of it are known."""

    status: str = ""
    finished: int | None = None
    queued: Ad | None = None
    polled: int = 0
    has_left: bool = False  # a later poll of its queue lacks it


@dataclass
class JobEvidence:
    job: Candidate
    ad: Row  # as a document has it
    seen: Sighting
    attempts: list[Row]
    transfers: list[Row]
    gaps: list[Row]
    node: Row | None  # its try in a workflow that is followed
    has_epochs: bool
    cluster: Counter[str] = field(default_factory=Counter)  # if a whole cluster was named: its jobs by status


def _in_poll(records: Records, pool: str, poll: PastPoll, fragment: str) -> dict[Candidate, Sighting]:
    ads = list(poll.named(JOB.name, fragment, records.maker.needs("job")))
    found = {}
    for ad, row in zip(ads, records.maker.rows(ads, "job", poll.time)):
        found[candidate_of(ad, pool)] = Sighting(row.get("status", ""), queued=ad, polled=poll.time)
    return found


def _in_last_queues(records: Records, fragment: str) -> dict[Candidate, Sighting]:
    found = {}
    for pool in records.pools_with(QUEUE):
        for poll, schedds in records.last_queues(pool):
            for job, seen in _in_poll(records, pool, poll, fragment).items():
                if schedds is None or lookup(seen.queued or {}, "ScheddName") in schedds:
                    found[job] = seen
    return found


def _in_earlier_queues(records: Records, name: JobName, fragment: str) -> dict[Candidate, Sighting]:
    for pool in records.pools_with(QUEUE):
        for poll in polls_that_may_name(records.archive, pool, QUEUE, fragment, _DAYS_SEARCHED):
            found = {job: seen for job, seen in _in_poll(records, pool, poll, fragment).items() if name.fits(job)}
            for seen in found.values():
                seen.has_left = True
            if found:
                return found
    return {}


def sightings_of(records: Records, name: JobName) -> dict[Candidate, Sighting]:
    """A finished job's document comes before its queue, and that before its attempts."""
    fragment = f"#{name.cluster}.{'' if name.proc is None else name.proc}"
    since = max(0, name.submitted - 86400) if name.submitted else 0  # a clock may have been set back
    is_named = "contains(GlobalJobId, $fragment)"
    by_id: dict[str, tuple[Candidate, Sighting]] = {}

    def add(found: dict[Candidate, Sighting]) -> None:
        for job, seen in found.items():
            if name.fits(job):
                by_id.setdefault(job.global_id, (job, seen))

    query = f"SELECT {_NAMING}, time, status FROM {records.view(JOBS, since)} WHERE {is_named}"
    finished = records.rows(query, fragment=fragment)
    add({candidate_of(row, row["pool"]): Sighting(row.get("status", ""), row["time"]) for row in finished})
    if not (by_id and name.submitted and name.proc is not None):
        add(_in_last_queues(records, fragment))
    if not by_id:
        add(_in_earlier_queues(records, name, fragment))
    if not by_id:
        query = f"SELECT DISTINCT {_NAMING} FROM {records.view(ATTEMPTS, since)} WHERE {is_named}"
        add({candidate_of(row, row["pool"]): Sighting() for row in records.rows(query, fragment=fragment)})
    return dict(by_id.values())


def _why_unknown(records: Records, name: JobName) -> str:
    if not (records.pools_with(QUEUE) or records.pools_with(HISTORY)):
        return f"the archive has no job {name}, nor any other; a pool's `schedds` table polls its jobs"
    return f"the archive has no job {name}; one that is newer than the last poll of its queue is known only to `why`"


def _node(records: Records, job: Candidate, ad: Row) -> Row | None:
    if "DAGNodeName" not in ad or not job.submitted:
        return None
    query = f"""SELECT workflow, root, label, try_number FROM {records.view(WORKFLOW_JOBS)}
        WHERE job = $node AND split_part(condor_id, '.', 1) = $cluster
            AND $submitted BETWEEN started - 600 AND coalesce(ended, $submitted) + 600 LIMIT 1"""
    rows = records.rows(query, node=ad["DAGNodeName"], cluster=str(job.cluster), submitted=job.submitted)
    return rows[0] if rows else None


def _evidence(records: Records, job: Candidate, seen: Sighting) -> JobEvidence:
    since = max(0, (job.submitted or 0) - 86400)
    period = (since, seen.finished + 86400) if seen.finished else (since,)
    of_the_job = "WHERE GlobalJobId = $id"
    attempts = records.rows(f"FROM {records.view(ATTEMPTS, *period)} {of_the_job} ORDER BY start", id=job.global_id)
    if seen.finished is not None:
        ad, *_ = records.rows(
            f"FROM {records.view(JOBS, seen.finished, seen.finished + 1)} {of_the_job}", id=job.global_id
        )
    elif seen.queued is not None:
        [ad] = records.maker.rows([seen.queued], "job", seen.polled)
    else:
        ad = {name: attempts[-1][name] for name in ("Owner", "group", "JobBatchName") if name in attempts[-1]}
    query = f"FROM {records.view(TRANSFERS, *period)} {of_the_job} ORDER BY time, start LIMIT {_MOST_TRANSFERS}"
    transfers = records.rows(query, id=job.global_id)
    query = f'FROM {records.view(GAPS)} WHERE ScheddName = $schedd AND "To" >= $start AND "From" <= $end'
    gaps = records.rows(query, schedd=job.schedd, start=job.submitted or 0, end=seen.finished or 2**40)
    has_epochs = job.pool in records.pools_with(EPOCHS)
    return JobEvidence(job, ad, seen, attempts, transfers, gaps, _node(records, job, ad), has_epochs)


def find_job(records: Records, name: JobName) -> JobEvidence:
    """Of a cluster, the first job is taken. Raise UnknownJob or AmbiguousJob."""
    sightings = sightings_of(records, name)
    jobs = choose_jobs(name, sightings)
    if not jobs:
        raise UnknownJob(_why_unknown(records, name))
    evidence = _evidence(records, jobs[0], sightings[jobs[0]])
    if len(jobs) > 1:
        evidence.cluster = Counter(sightings[job].status or "unknown" for job in jobs)
    return evidence

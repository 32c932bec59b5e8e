"""What a job's ad says of who and where it is, and which jobs a question is about."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from poolstream.core.ads import Ad, lookup
from poolstream.core.times import valid_time
from poolstream.views.jobs.naming import Candidate, JobName
from poolstream.views.jobs.why.attributes import number_of, text_of

Autocluster = tuple[str, str, str, float]  # a schedd, an owner, an accounting group and an AutoClusterId

IDLE = 1
HELD = 5
STATUSES = {IDLE: "idle", 2: "running", 3: "removed", 4: "completed", HELD: "held", 6: "finishing", 7: "suspended"}
# These are enough to choose jobs, to sort them into kinds, and to find what the negotiator said of them.
BRIEF_ATTRIBUTES = frozenset(
    """MyType GlobalJobId ScheddName ClusterId ProcId Owner User AcctGroup AcctGroupUser AccountingGroup QDate JobStatus
    JobUniverse AutoClusterId HoldReason HoldReasonCode HoldReasonSubCode RemoteHost LastRejMatchReason
    LastRejMatchTime LastMatchTime EnteredCurrentStatus JobCoolDownExpiration DeferralTime ServerTime JobBatchName
    RequestCpus""".split()
)
_ID_WITHIN = re.compile(r"#(\d{1,10})\.(\d{1,10})\b", re.ASCII)


def status_of(job: Ad) -> int:
    """An ad that has not been submitted, as from `condor_submit -dry-run`, may have none."""
    return int(number_of(job, "JobStatus") or IDLE)


def schedd_of(job: Ad) -> str:
    return text_of(job, "ScheddName") or text_of(job, "GlobalJobId").partition("#")[0]


def _id_of(job: Ad) -> tuple[int, int]:
    """A projected ad may have its id only within its GlobalJobId."""
    cluster = lookup(job, "ClusterId")
    proc = lookup(job, "ProcId")
    if type(cluster) is int and type(proc) is int:
        return cluster, proc
    within = _ID_WITHIN.search(text_of(job, "GlobalJobId"))
    if within:
        return int(within[1]), int(within[2])
    return (cluster if type(cluster) is int else 0), 0


def candidate_of(job: Ad, pool: str) -> Candidate:
    schedd = schedd_of(job)
    cluster, proc = _id_of(job)
    global_id = text_of(job, "GlobalJobId") or f"{schedd}#{cluster}.{proc}"
    return Candidate(pool, schedd, cluster, proc, global_id, text_of(job, "Owner"), valid_time(lookup(job, "QDate")))


def submitter_of(job: Ad) -> str:
    """Return the name that the negotiator charges a job to."""
    user = text_of(job, "User") or text_of(job, "Owner")
    group = text_of(job, "AccountingGroup")
    if not group:
        return user
    _, at, domain = user.rpartition("@")
    return f"{group}@{domain}" if at else group


def autocluster_of(job: Ad) -> Autocluster | None:
    """Return what the jobs have in common that the negotiator takes for alike, or None if the schedd has not said."""
    number = number_of(job, "AutoClusterId")
    if number is None or number < 0:
        return None
    return schedd_of(job), text_of(job, "Owner"), text_of(job, "AccountingGroup"), number


def refused_by_autocluster(jobs: Iterable[Ad]) -> dict[Autocluster | None, list[Ad]]:
    """Return those of some jobs that the negotiator has refused, by their autoclusters."""
    refused: dict[Autocluster | None, list[Ad]] = {}
    for job in jobs:
        autocluster = autocluster_of(job) if lookup(job, "LastRejMatchTime") else None
        if autocluster:
            refused.setdefault(autocluster, []).append(job)
    return refused


def alike_jobs(jobs: Iterable[Ad]) -> list[list[Ad]]:
    """Sort jobs into kinds, of which one job can stand for all. The largest kind is first."""
    kinds: dict[object, list[Ad]] = {}
    for job in jobs:
        status = status_of(job)
        autocluster = autocluster_of(job)
        key: object = text_of(job, "GlobalJobId")
        if status == IDLE and autocluster:
            key = autocluster, number_of(job, "JobCoolDownExpiration"), number_of(job, "DeferralTime")
        elif status == HELD:
            cluster, _ = _id_of(job)
            key = schedd_of(job), cluster, number_of(job, "HoldReasonCode"), text_of(job, "HoldReason")
        kinds.setdefault(key, []).append(job)
    return sorted(kinds.values(), key=len, reverse=True)


@dataclass(frozen=True)
class Question:
    """Which jobs are asked about: the named ones, or else the waiting jobs of a user, of a group, or of anyone."""

    name: JobName | None = None
    user: str | None = None
    group: str | None = None
    schedd: str | None = None

    @property
    def subject(self) -> str:
        """Say whose jobs they are, in words that can follow "jobs"."""
        if self.name:
            return f"of cluster {self.name.cluster}"
        parts = []
        if self.user:
            parts.append(f"of {self.user}")
        if self.group:
            parts.append(f"in group {self.group}")
        return " ".join(parts)

    def covers_owner_of(self, job: Ad) -> bool:
        if self.user:
            users = [text_of(job, attribute).lower() for attribute in ("Owner", "User", "AcctGroupUser")]
            if self.user.lower() not in users:
                return False
        if self.group:
            groups = [f"{text_of(job, 'AcctGroup')}.", text_of(job, "AccountingGroup")]
            return any(group.lower().startswith(f"{self.group.lower()}.") for group in groups)
        return True

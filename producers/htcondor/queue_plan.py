"""Decide which of a queue's jobs are fetched whole. This is for a child process.

The queries of a plan divide the jobs by their ids, which never change. So a job that stays in the queue is in exactly
one answer, even if it starts or is held between two of them.
"""

import heapq
from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from poolstream.core import ads
from poolstream.core.times import valid_time
from poolstream.producers.htcondor.bindings import Schedd, queue_ads
from poolstream.producers.htcondor.whole import page_constraints

SORTED_BY = "GlobalJobId"
PAGE_JOBS = 4000
MOST_SAMPLES = 4000  # users can give each job an autocluster of its own
_IDLE = 1
_NAMES = [SORTED_BY, "ClusterId", "ProcId", "JobStatus", "User", "AccountingGroup", "AutoClusterId", "LastRejMatchTime"]


@dataclass(frozen=True)
class QueuePlan:
    samples: str | None  # a constraint for one idle job of each submitter and autocluster, unless none is idle
    pages: list[str]  # constraints that divide the other jobs, if those are to be whole too

    @property
    def others(self) -> str:
        return f"!({self.samples})" if self.samples else "true"


@dataclass(frozen=True, order=True)
class _Candidate:
    """The least is the best. In each cycle the negotiator gives its reason to just one job of a group."""

    minus_rejection_time: float
    cluster: int
    process: int


def _group(job: ads.Ad) -> Hashable:
    submitter = ads.lookup(job, "AccountingGroup") or ads.lookup(job, "User")
    return str(submitter), str(ads.lookup(job, "AutoClusterId"))


def _candidate(job: ads.Ad) -> _Candidate | None:
    cluster = ads.lookup(job, "ClusterId")
    process = ads.lookup(job, "ProcId")
    if ads.lookup(job, "JobStatus") != _IDLE or type(cluster) is not int or type(process) is not int:
        return None
    rejected = ads.lookup(job, "LastRejMatchTime")
    return _Candidate(-rejected if valid_time(rejected) else 0, cluster, process)


def _is_one_of(jobs: list[_Candidate]) -> str:
    """A record is a hash table to the schedd. With `member`, it would compare each of its jobs with each of these."""
    record = "; ".join(f"'{job.cluster}.{job.process}' = true" for job in jobs)
    return f'[{record}][strcat(ClusterId, ".", ProcId)] =?= true'


def plan_for(jobs: Iterable[ads.Ad], all_whole: bool) -> QueuePlan:
    best: dict[Hashable, _Candidate] = {}
    names = []
    for job in jobs:
        names.append(str(ads.lookup(job, SORTED_BY)))
        if candidate := _candidate(job):
            group = _group(job)
            best[group] = min(candidate, best.get(group, candidate))
    samples = heapq.nsmallest(MOST_SAMPLES, best.values())
    pages = page_constraints(SORTED_BY, names, PAGE_JOBS) if all_whole else []
    return QueuePlan(_is_one_of(samples) if samples else None, pages)


def plan_queue(schedd: Schedd, tokens: str | None, all_whole: bool) -> QueuePlan:
    constraint = "true" if all_whole else f"JobStatus == {_IDLE}"
    return plan_for(queue_ads(schedd, tokens, constraint, _NAMES), all_whole)

"""Find the jobs that are meant, in files, live pools or the archive, and explain them."""

from collections.abc import Callable
from typing import Protocol

from poolstream.core.ads import Ad
from poolstream.core.errors import Failure, SetupError
from poolstream.core.times import format_time
from poolstream.views.jobs.naming import Candidate, choose_jobs, is_schedd
from poolstream.views.jobs.why.answer import Explanation
from poolstream.views.jobs.why.evidence import Evidence, JobKind
from poolstream.views.jobs.why.explaining import combined, explain
from poolstream.views.jobs.why.jobs import HELD, IDLE, Question, candidate_of, status_of


class NoSuchQueue(Failure):
    """No queue could be read, or none had the job that was named."""


class PoolWithJobs(Evidence, Protocol):
    def jobs(self, question: Question) -> list[Ad]:
        """Return the queued jobs that a question may be about, with at least their brief attributes."""

    def kinds(self, jobs: list[Ad]) -> list[JobKind]:
        """Sort some of those into kinds, and find a whole ad for each."""


# The ways to learn of one pool. The first that works is taken, and each is opened only when its turn comes.
Ways = list[Callable[[], PoolWithJobs]]


def find(question: Question, pools: dict[str, Ways]) -> tuple[dict[Candidate, Ad], list[PoolWithJobs], list[str]]:
    """Return the jobs that may be meant, the pools that answered, and what is unknown because others did not."""
    found: dict[Candidate, Ad] = {}
    answered = []
    failures = []
    for name, ways in pools.items():
        for open_pool in ways:
            try:
                pool = open_pool()
                found |= {candidate_of(job, name): job for job in pool.jobs(question)}
            except SetupError:
                raise
            except Failure as failure:
                failures.append(f"{name}: {failure}" if name else str(failure))
            else:
                answered.append(pool)
                break
    if not answered:
        raise NoSuchQueue("; ".join(failures))
    return found, answered, [f"What could not be asked of {failure}." for failure in failures]


def _choose(question: Question, found: dict[Candidate, Ad]) -> list[Candidate]:
    if question.name:
        return choose_jobs(question.name, found)
    chosen: dict[tuple[str, str], Candidate] = {}
    for job, ad in found.items():
        if question.schedd and not is_schedd(question.schedd, job.schedd):
            continue
        if (question.user or question.group) and status_of(ad) not in (IDLE, HELD):
            continue
        if question.covers_owner_of(ad):
            chosen.setdefault((job.global_id, job.id), job)  # a schedd that flocks is in several pools
    return sorted(chosen.values(), key=lambda job: (job.schedd, job.cluster, job.proc))


def explain_found(
    question: Question, found: dict[Candidate, Ad], pools: list[PoolWithJobs], failures: list[str]
) -> Explanation:
    chosen = _choose(question, found)
    if question.name and not chosen:
        gaps = [unknown for pool in pools for unknown in pool.unknowns] + failures
        detail = f" Not known: {' '.join(gaps)}" if gaps else " It may have left before, or come later."
        read_at = max((reading.time for pool in pools for reading in pool.readings), default=None)
        when = f" at {format_time(read_at)}" if read_at else ""
        raise NoSuchQueue(f"no queue had a job {question.name}{when}.{detail}")

    parts = []
    for pool in pools:
        jobs = [found[job] for job in chosen if job.pool == pool.pool]
        parts.append(explain(pool.kinds(jobs), pool))
    return combined(parts, failures)


def answer(question: Question, ways: dict[str, Ways]) -> Explanation:
    return explain_found(question, *find(question, ways))

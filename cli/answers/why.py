"""`poolstream why`: find the jobs that are meant, in files, live pools or the archive, and explain them."""

from typing import Protocol

from poolstream.core.ads import Ad
from poolstream.core.errors import Failure, SetupError
from poolstream.views.jobs.naming import Candidate, choose_jobs, is_schedd
from poolstream.views.jobs.why.answer import Explanation
from poolstream.views.jobs.why.evidence import Evidence, JobKind
from poolstream.views.jobs.why.explaining import combined, explain
from poolstream.views.jobs.why.jobs import HELD, IDLE, Question, candidate_of, status_of


class PoolWithJobs(Evidence, Protocol):
    def jobs(self, question: Question) -> list[Ad]:
        """Return the queued jobs that a question may be about, with at least their brief attributes."""

    def kinds(self, jobs: list[Ad]) -> list[JobKind]:
        """Sort some of those into kinds, and find a whole ad for each."""


def pools_of(name: str | None, only: tuple[str, ...], token_file: str | None, at: int | None) -> list[PoolWithJobs]:
    """Return the pools to ask: live where that can be done, and in the archive where it must."""
    from poolstream.cli.answers.live import LivePool
    from poolstream.cli.viewing.target import Target

    target = Target(name, only, catalogs=(), workflows=(), interval=None, token_file=token_file)
    if at is not None:
        raise SetupError("--at needs a config with [sinks.archive], or --jobs and --slots; a collector has no past")
    config = target.config()
    for name in target.pools:
        if name not in config.pools:
            raise SetupError(f"--pool {name}: the config's pools are {', '.join(config.pools)}")
    names = target.pools or config.pools
    pools: list[PoolWithJobs] = [LivePool(name, config.pools[name]) for name in names if config.pools[name].collectors]
    if not pools:
        raise SetupError(f"{target.title} has no pool with collectors to ask; for saved ads, give --jobs and --slots")
    return pools


def _find(question: Question, pools: list[PoolWithJobs]) -> tuple[dict[Candidate, Ad], list[str]]:
    """Return the jobs that may be meant, and the pools that failed. Those must not keep the others from answering."""
    found: dict[Candidate, Ad] = {}
    failures = []
    for pool in pools:
        try:
            found |= {candidate_of(job, pool.pool): job for job in pool.jobs(question)}
        except SetupError:
            raise
        except Failure as failure:
            failures.append(f"{pool.pool}: {failure}")
    if len(failures) == len(pools):
        raise Failure("; ".join(failures))
    return found, [f"The jobs of {failure}." for failure in failures]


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


def answer(question: Question, pools: list[PoolWithJobs]) -> Explanation:
    found, failures = _find(question, pools)
    chosen = _choose(question, found)
    if question.name and not chosen:
        gaps = [unknown for pool in pools for unknown in pool.unknowns] + failures
        detail = f" Not known: {' '.join(gaps)}" if gaps else " It may have finished, or been removed."
        raise Failure(f"no queue has a job {question.name}.{detail}")

    parts = []
    for pool in pools:
        jobs = [found[job] for job in chosen if job.pool == pool.pool]
        parts.append(explain(pool.kinds(jobs), pool))
    return combined(parts, failures)

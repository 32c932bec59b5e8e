"""How people name a job, and which job they mean."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from poolstream.core.errors import SetupError
from poolstream.core.text import printable
from poolstream.core.times import format_time

_ID = r"(?P<cluster>\d{1,10})(?:\.(?P<proc>\d{1,10})?)?"
_LOCAL_ID = re.compile(_ID, re.ASCII)
# A schedd with GLOBAL_JOB_ID_WITH_TIME = false leaves the time out, and so do people.
_GLOBAL_ID = re.compile(rf"(?P<schedd>[^#\s]+)#{_ID}(?:#(?P<submitted>\d{{1,12}}))?", re.ASCII)
_MOST_LISTED = 20


@dataclass(frozen=True)
class Candidate:
    """A job that was found, by all that can tell it from another."""

    pool: str
    schedd: str
    cluster: int
    proc: int
    global_id: str
    owner: str = ""
    submitted: int | None = None

    @property
    def id(self) -> str:
        return f"{self.cluster}.{self.proc}"


@dataclass(frozen=True)
class JobName:
    """A job or a whole cluster, as someone typed it. What they left out is None."""

    cluster: int
    proc: int | None = None
    schedd: str | None = None
    submitted: int | None = None

    def __str__(self) -> str:
        local = str(self.cluster) if self.proc is None else f"{self.cluster}.{self.proc}"
        return f"{local} of {self.schedd}" if self.schedd else local

    def fits(self, job: Candidate) -> bool:
        if job.cluster != self.cluster or self.proc not in (None, job.proc):
            return False
        if self.submitted is not None and not job.global_id.endswith(f"#{self.submitted}"):
            return False
        if self.schedd is None:
            return True
        # A site can give a schedd's files another name than the one in its GlobalJobIds.
        return is_schedd(self.schedd, job.schedd) or is_schedd(self.schedd, job.global_id.partition("#")[0])


class AmbiguousJob(SetupError):
    """A name fits jobs in several places. `candidates` has one job of each."""

    def __init__(self, name: JobName, candidates: list[Candidate]) -> None:
        lines = [f"{name} fits jobs in {len(candidates)} places; {_way_to_choose(candidates)}:"]
        lines += [f"  {_described(job)}" for job in candidates[:_MOST_LISTED]]
        if len(candidates) > _MOST_LISTED:
            lines.append(f"  and {len(candidates) - _MOST_LISTED} more")
        super().__init__(*map(printable, lines))
        self.candidates = candidates


def _way_to_choose(candidates: list[Candidate]) -> str:
    if len({job.schedd for job in candidates}) == len(candidates):
        return "add --schedd NAME, or give the GlobalJobId"
    if len({job.pool for job in candidates}) == len(candidates):
        return "add --pool NAME"
    return "give the GlobalJobId"


def _described(job: Candidate) -> str:
    facts = [f"pool {job.pool}"] if job.pool else []
    if job.owner:
        facts.append(job.owner)
    if job.submitted:
        facts.append(format_time(job.submitted))
    return f"{job.global_id}  {', '.join(facts)}".rstrip()


def is_schedd(typed: str, schedd: str) -> bool:
    """Tell whether someone means this schedd. They may leave out its domain, or what follows its `@`."""
    typed = typed.lower()
    schedd = schedd.lower()
    return schedd == typed or schedd.startswith((f"{typed}.", f"{typed}@"))


def parse_job_name(text: str, schedd: str | None = None) -> JobName:
    """Read `12.0`, `12` or a GlobalJobId, with the value of --schedd. Raise SetupError for anything else."""
    # Text that is pasted from a ticket brings quotes, odd spaces and the end of its sentence.
    bare = unicodedata.normalize("NFKC", text).strip().strip("\"'\u201c\u201d\u2018\u2019,:").removesuffix(".")
    match = _LOCAL_ID.fullmatch(bare) or _GLOBAL_ID.fullmatch(bare)
    if match is None:
        raise SetupError(f"{text[:100]!r} is not a job: give 12.0, a cluster such as 12, or a GlobalJobId")
    parts = match.groupdict()
    own_schedd = parts.get("schedd")
    if own_schedd and schedd and not is_schedd(schedd, own_schedd):
        raise SetupError(printable(f"--schedd {schedd} contradicts the job's name, which has {own_schedd}"))
    proc = int(parts["proc"]) if parts["proc"] else None
    submitted = int(parts["submitted"]) if parts.get("submitted") else None
    return JobName(int(parts["cluster"]), proc, own_schedd or schedd, submitted)


def choose_jobs(name: JobName, found: Iterable[Candidate]) -> list[Candidate]:
    """Return the job or the cluster's jobs that the name means, in order, or none. Raise AmbiguousJob if in doubt."""
    fitting = {(job.pool, job.global_id, job.proc): job for job in found if name.fits(job)}
    jobs = sorted(fitting.values(), key=lambda job: (job.pool, job.schedd, job.proc, job.global_id))
    named_in_full = [job for job in jobs if job.schedd.lower() == (name.schedd or "").lower()]
    jobs = named_in_full or jobs

    first_by_place: dict[tuple[str, str], Candidate] = {}
    for job in jobs:
        first_by_place.setdefault((job.pool, job.schedd), job)
    if len(first_by_place) > 1:
        raise AmbiguousJob(name, list(first_by_place.values()))

    # A schedd whose queue was wiped gives out its ids again.
    for job, following in pairwise(jobs):
        if job.proc == following.proc:
            raise AmbiguousJob(name, [other for other in jobs if other.proc == job.proc])
    return jobs

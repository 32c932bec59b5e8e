"""What `why` finds out. Its texts hold users' text as it is, so whatever shows them must make them safe."""

from dataclasses import dataclass
from enum import StrEnum

from poolstream.views.jobs.naming import Candidate


class Cause(StrEnum):
    NOT_WAITING = "not_waiting"
    HELD = "held"
    REQUIREMENTS = "requirements"
    SLOT_POLICY = "slot_policy"
    NO_SLOTS = "no_slots"
    TOO_COSTLY = "too_costly"
    DEFERRED = "deferred"
    SCHEDD_LIMIT = "schedd_limit"
    CONCURRENCY_LIMIT = "concurrency_limit"
    GROUP_QUOTA = "group_quota"
    USER_CEILING = "user_ceiling"
    PRIORITY = "priority"
    BUSY = "busy"
    NEEDS_DRAINING = "needs_draining"
    DRAINING = "draining"
    OFFLINE = "offline"
    NEGOTIATOR = "negotiator"
    UNKNOWN = "unknown"


class Certainty(StrEnum):
    SETTLED = "settled"
    LIKELY = "likely"
    UNSETTLED = "unsettled"


@dataclass(frozen=True)
class Finding:
    """One thing that keeps a job from running. `reason` can follow "because", and `advice` is whole sentences."""

    cause: Cause
    reason: str
    advice: str = ""
    certainty: Certainty = Certainty.SETTLED


@dataclass(frozen=True)
class ClauseCount:
    """How many slots, as they are now, satisfy one clause of a job's Requirements. None is unknown."""

    clause: str
    all: int | None
    considered: int | None


@dataclass(frozen=True)
class Counts:
    """Slots, counted as `condor_q -better-analyze` does. Dynamic slots are not considered."""

    considered: int
    rejected_by_job: int
    reject_job: int
    match: int
    match_if_drained: int
    busy: int  # of `match`
    undecided: int  # the evaluation was given up, so they are in none of the above
    clauses: tuple[ClauseCount, ...]


@dataclass(frozen=True)
class Blocker:
    """A clause of the job that rules out every slot, alone or with the answer's other blockers."""

    clause: str
    job_values: dict[str, str]  # the job's attributes that it reads, as written
    asked: int | float | None = None
    nearest: int | float | None = None  # the closest that any slot has
    would_match: int | float | None = None  # the closest with which the whole match succeeds
    missing_attribute: str | None = None
    likely_spelling: str | None = None


@dataclass(frozen=True)
class PolicyRefusal:
    """A clause of the slots' own policy, and how many of the slots that the job accepts refuse it by that."""

    attribute: str  # where the clause is written, such as Start
    clause: str
    slots: int
    example: str  # one of them
    job_values: dict[str, str]


@dataclass(frozen=True)
class Answer:
    """Why some alike jobs are not running. The first job is the one that was examined."""

    jobs: tuple[Candidate, ...]
    status: str
    findings: tuple[Finding, ...]  # the first is the verdict's
    counts: Counts | None = None
    blockers: tuple[Blocker, ...] = ()
    policy: tuple[PolicyRefusal, ...] = ()
    facts: tuple[str, ...] = ()  # what the negotiator and the schedd say
    unknowns: tuple[str, ...] = ()  # what could not be known, and what would have told it

    def verdict(self, job: Candidate) -> str:
        """Return what can be pasted into a reply about one of the jobs."""
        finding = self.findings[0]
        opening = f"Job {job.id} is {self.status}"
        if finding.cause in (Cause.HELD, Cause.NOT_WAITING):
            sentence = f"{opening}: {finding.reason}."
        elif finding.certainty is Certainty.SETTLED:
            sentence = f"{opening} because {finding.reason}."
        elif finding.certainty is Certainty.LIKELY:
            sentence = f"{opening}, probably because {finding.reason}."
        else:
            sentence = f"{opening}, and the evidence does not settle why: {finding.reason}."
        return f"{sentence} {finding.advice}".rstrip()


@dataclass(frozen=True)
class Reading:
    """Some of the evidence, and when it was true."""

    pool: str
    what: str
    time: int
    is_decisive: bool = True  # if it is old, so is the verdict


@dataclass(frozen=True)
class Explanation:
    """The answers to one question."""

    at: int
    slots: int  # dynamic ones too
    answers: tuple[Answer, ...]
    readings: tuple[Reading, ...] = ()
    unknowns: tuple[str, ...] = ()  # of all the answers

    @property
    def job_count(self) -> int:
        return sum(len(answer.jobs) for answer in self.answers)

    def by_cause(self) -> dict[Cause, list[Answer]]:
        """Return the answers for each cause, those with the most jobs first."""
        grouped: dict[Cause, list[Answer]] = {}
        for answer in sorted(self.answers, key=lambda answer: -len(answer.jobs)):
            grouped.setdefault(answer.findings[0].cause, []).append(answer)
        order = sorted(grouped, key=lambda cause: -sum(len(answer.jobs) for answer in grouped[cause]))
        return {cause: grouped[cause] for cause in order}

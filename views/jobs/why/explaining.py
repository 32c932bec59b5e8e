"""Answer why jobs are not running, from the evidence of one pool. Nothing here reads a clock, a file or the network."""

from dataclasses import replace
from functools import cache

from poolstream.core.ads import Ad, lookup
from poolstream.core.times import format_time, valid_time
from poolstream.views.jobs.why import limits, mismatch
from poolstream.views.jobs.why.answer import Answer, Cause, Certainty, Explanation, Finding
from poolstream.views.jobs.why.attributes import number_of, several, shortened, text_of
from poolstream.views.jobs.why.central import CentralAds, last_rejection
from poolstream.views.jobs.why.evidence import Evidence, JobKind
from poolstream.views.jobs.why.holds import hold_finding
from poolstream.views.jobs.why.jobs import HELD, IDLE, STATUSES, candidate_of, schedd_of, status_of
from poolstream.views.jobs.why.matching import Matcher, Matching
from poolstream.views.jobs.why.needs import slots_for
from poolstream.views.jobs.why.occupancy import Occupants
from poolstream.views.jobs.why.slots import STEPS_FOR_ONE_VALUE, Job
from poolstream.views.jobs.why.waiting import WaitAnalysis

_GRID_UNIVERSE = 9
_STALE_SECONDS = 1800  # twice the whole_interval that `init` writes
_COSTLIEST_JOBS = 20  # one question may cost as much as this many jobs that each reach their limit
_DEFERRAL_LEAD = 600  # by default, a deferred job is matched this long before its time


def _universe(job: Ad) -> int:
    return int(number_of(job, "JobUniverse") or 0)


def _uses_slots(job: Ad) -> bool:
    return _universe(job) not in (_GRID_UNIVERSE, *limits.LOCAL_POLICIES)


def _unsettled(reason: str, advice: str = "") -> Finding:
    return Finding(Cause.UNKNOWN, reason, advice, Certainty.UNSETTLED)


def _from_status(job: Ad, now: int) -> Finding | None:
    """Return what keeps a job from running whatever the slots, or that it is not waiting at all."""
    status = status_of(job)
    if status == HELD:
        return hold_finding(job)
    if status != IDLE:
        host = shortened(text_of(job, "RemoteHost"))
        return Finding(Cause.NOT_WAITING, f"it has the slot {host}" if host else "it is not waiting for a slot")
    cool_down = valid_time(lookup(job, "JobCoolDownExpiration"))
    if cool_down and cool_down > now:
        return Finding(
            Cause.DEFERRED, f"the schedd lets it cool down after a failed run, until {format_time(cool_down)}"
        )
    deferral = valid_time(number_of(job, "DeferralTime", now))
    if deferral and deferral - max(_DEFERRAL_LEAD, number_of(job, "DeferralPrepTime") or 0) > now:
        return Finding(Cause.DEFERRED, f"its deferral_time or cron schedule starts it at {format_time(deferral)}")
    return None


class _Examiner:
    def __init__(self, evidence: Evidence, slots: list[Ad] | None) -> None:
        self._evidence = evidence
        self._central = CentralAds(evidence)
        self._slot_attributes = cache(evidence.slot_attributes)
        self._has_slots = slots is not None
        self._matcher = Matcher(slots or [], evidence.time)
        self._occupants = Occupants(self._matcher)
        self._steps_left = _COSTLIEST_JOBS * self._matcher.steps_for_a_job

    def answer(self, kind: JobKind) -> Answer:
        ad = kind.whole or kind.jobs[0]
        jobs = tuple(candidate_of(job, self._evidence.pool) for job in kind.jobs)
        answer = Answer(jobs, STATUSES.get(status_of(ad), "in an unknown state"), (), unknowns=kind.unknowns)
        if not _uses_slots(ad):
            answer = replace(answer, findings=(self._without_slots(ad),))
        elif kind.whole is None:
            answer = replace(answer, findings=(_unsettled("its whole ad, with its Requirements, is not at hand"),))
        elif not self._has_slots:
            answer = replace(answer, findings=(_unsettled("the slots' whole ads are not at hand"),))
        elif self._steps_left <= 0:
            reason = "the other jobs used up the limit on work for one question"
            answer = replace(answer, findings=(_unsettled(reason, "Ask about it by itself."),))
        else:
            job = Job(kind.whole, self._matcher.steps_for_a_job)
            answer = self._with_slots(answer, kind, self._matcher.match(job))
            self._steps_left -= self._matcher.steps_for_a_job - job.steps_left

        overriding = _from_status(ad, self._evidence.time)
        if overriding is None:
            return answer
        # Of a held job it is worth knowing that it would not match after its release.
        lasting = [finding for finding in answer.findings if finding.cause in (Cause.REQUIREMENTS, Cause.SLOT_POLICY)]
        if overriding.cause is Cause.NOT_WAITING:
            lasting = []
        return replace(answer, findings=(overriding, *lasting), facts=(), unknowns=kind.unknowns)

    def _without_slots(self, job: Ad) -> Finding:
        universe = _universe(job)
        if universe == _GRID_UNIVERSE:
            status = shortened(text_of(job, "GridJobStatus")) or "not known"
            return _unsettled(f"it is a grid job, which uses no slot here, and its remote status is {status}")
        schedd = self._central.schedd(schedd_of(job))
        if schedd is None:
            reason = "it runs on the access point, and there is no Scheduler ad for that"
            return _unsettled(reason, self._evidence.how_to_get("Scheduler"))
        refusal = limits.local_policy(Job(job, STEPS_FOR_ONE_VALUE), universe, schedd, self._evidence.time)
        advice = "Check its own Requirements, and the schedd's MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER."
        return refusal or _unsettled("it runs on the access point, whose policy allows it", advice)

    def _with_slots(self, answer: Answer, kind: JobKind, matching: Matching) -> Answer:
        job = matching.job.ad
        refusals = mismatch.policy_refusals(self._matcher, matching)
        answer = replace(answer, counts=self._matcher.counts(matching), policy=tuple(refusals))
        rejection = last_rejection([job, *kind.jobs, *kind.peers], self._evidence.time)
        facts = []
        if rejection:
            said = f'{format_time(rejection.time)}: "{shortened(rejection.reason)}"'
            facts.append(f"The negotiator last refused such a job at {said}.")
        if not matching.matches_any:
            blockers, findings = mismatch.mismatch_findings(self._matcher, matching, refusals, self._slot_attributes)
            return replace(answer, findings=tuple(findings), blockers=tuple(blockers), facts=tuple(facts))

        analysis = WaitAnalysis(job, self._central, rejection, self._occupants.occupancy(matching, job))
        findings = analysis.findings(self._matcher)
        if matching.undecided:
            findings = [_less_sure(finding) for finding in findings]
            findings.append(mismatch.undecided_finding(matching))
        facts += analysis.facts()
        draining = mismatch.draining_slots(self._matcher, matching)
        if draining:
            facts.append(f"Being drained: {several(len(draining), 'more slot')} that it could use.")
        unknowns = (*answer.unknowns, *analysis.unknowns())
        return replace(answer, findings=tuple(findings), facts=tuple(facts), unknowns=unknowns)


def _less_sure(finding: Finding) -> Finding:
    """One of the slots that could not be judged may be free."""
    if finding.cause in (Cause.BUSY, Cause.NEEDS_DRAINING, Cause.OFFLINE):
        return replace(finding, certainty=Certainty.LIKELY)
    return finding


def _from_old_evidence(answer: Answer, since: int) -> Answer:
    """The verdict must say so itself, since it is pasted without the rest."""
    first, *others = answer.findings
    advice = f"{first.advice} This rests on ads from {format_time(since)}, which may have been out of date.".lstrip()
    certainty = Certainty.LIKELY if first.certainty is Certainty.SETTLED else first.certainty
    return replace(answer, findings=(replace(first, advice=advice, certainty=certainty), *others))


def explain(kinds: list[JobKind], evidence: Evidence) -> Explanation:
    """Say why each kind of job is not running."""
    to_match = [kind.whole for kind in kinds if kind.whole and _uses_slots(kind.whole)]
    slots = slots_for(to_match, evidence) if to_match else None
    examiner = _Examiner(evidence, slots)
    answers = tuple(map(examiner.answer, kinds))
    oldest = min((reading.time for reading in evidence.readings if reading.is_decisive), default=evidence.time)
    if evidence.asked_about - oldest > _STALE_SECONDS:
        answers = tuple(_from_old_evidence(answer, oldest) for answer in answers)
    return Explanation(evidence.time, len(slots or ()), answers, tuple(evidence.readings), tuple(evidence.unknowns))


def combined(explanations: list[Explanation], unknowns: list[str]) -> Explanation:
    """Join the explanations of several pools."""
    return Explanation(
        at=max(part.at for part in explanations),
        slots=sum(part.slots for part in explanations),
        answers=tuple(answer for part in explanations for answer in part.answers),
        readings=tuple(reading for part in explanations for reading in part.readings),
        unknowns=(*unknowns, *(unknown for part in explanations for unknown in part.unknowns)),
    )

"""An explanation as text: the verdict, and then the evidence."""

import re
from collections import Counter

from poolstream.core.times import format_time
from poolstream.views.jobs.layout import bullets, paragraph, section
from poolstream.views.jobs.naming import Candidate
from poolstream.views.jobs.why.answer import Answer, Cause, Certainty, Counts, Explanation, Finding, Reading
from poolstream.views.jobs.why.attributes import listed, several, shortened

_MOST_CLAUSES = 20
_MOST_REFUSALS = 5
_MOST_REASONS = 12  # under one cause
_LONGEST_CLAUSE = 400
_TITLES = {
    Cause.NOT_WAITING: "not waiting",
    Cause.HELD: "held",
    Cause.REQUIREMENTS: "no slot meets the requirements",
    Cause.SLOT_POLICY: "refused by the slots' policy",
    Cause.NO_SLOTS: "no slots",
    Cause.TOO_COSTLY: "too costly to analyse",
    Cause.DEFERRED: "deferred",
    Cause.SCHEDD_LIMIT: "the schedd's limit",
    Cause.CONCURRENCY_LIMIT: "a concurrency limit",
    Cause.GROUP_QUOTA: "the group's quota",
    Cause.USER_CEILING: "the user's ceiling",
    Cause.PRIORITY: "the user's priority",
    Cause.BUSY: "busy slots",
    Cause.NEEDS_DRAINING: "no room until a slot drains",
    Cause.DRAINING: "slots being drained",
    Cause.OFFLINE: "offline slots",
    Cause.NEGOTIATOR: "waiting for the negotiator",
    Cause.UNKNOWN: "cause not settled",
}


def _sentences(finding: Finding) -> str:
    """Write a finding by itself. It may begin with a name, whose letter case must stay."""
    doubt = "probably " if finding.certainty is Certainty.LIKELY else ""
    return f"{doubt}{finding.reason}. {finding.advice}".rstrip()


def _counted(number: int | None, text: str) -> list[str]:
    shown = "?" if number is None else f"{number:,}"
    return paragraph(text, f"{shown:>8}  ")


def _values(values: dict[str, str]) -> str:
    return "; ".join(f"{name} = {value}" for name, value in values.items())


def _slot_lines(counts: Counts, slots: int) -> list[str]:
    lines = _counted(counts.rejected_by_job, "rejected by the job's requirements")
    lines += _counted(counts.reject_job, "refuse the job by their own policy")
    lines += _counted(counts.match, f"match, of which {counts.busy:,} busy" if counts.busy else "match")
    lines += _counted(counts.match_if_drained, "would match if drained")
    if counts.undecided:
        lines += _counted(counts.undecided, "could not be judged")
    title = f"Of {several(counts.considered, 'slot')}"
    if slots > counts.considered:
        title += f", not counting {slots - counts.considered:,} dynamic"
    return section(f"{title}:", lines)


def _clause_lines(answer: Answer, counts: Counts) -> list[str]:
    blockers = {blocker.clause: blocker for blocker in answer.blockers}
    clauses = list(counts.clauses)
    if len(clauses) > _MOST_CLAUSES:
        clauses.sort(key=lambda count: (count.clause not in blockers, count.considered or 0))
    lines = []
    for count in clauses[:_MOST_CLAUSES]:
        text = shortened(count.clause, _LONGEST_CLAUSE)
        if count.clause in blockers:
            text += f" <- {_values(blockers[count.clause].job_values) or 'this one'}"
        lines += _counted(count.considered, text)
    if len(clauses) > _MOST_CLAUSES:
        lines += paragraph(f"and {len(clauses) - _MOST_CLAUSES:,} more, which --format json lists", " " * 10)
    return section("Slots that satisfy each clause of its Requirements, as they are now:", lines)


def _policy_lines(answer: Answer) -> list[str]:
    lines = []
    for refusal in answer.policy[:_MOST_REFUSALS]:
        lines += _counted(refusal.slots, f"{refusal.attribute}: {shortened(refusal.clause, _LONGEST_CLAUSE)}")
        detail = f"as on {shortened(refusal.example)}"
        if refusal.job_values:
            detail += f"; the job has {_values(refusal.job_values)}"
        lines += paragraph(detail, " " * 12)
    return section("Slots that it would accept, and that refuse it by a clause of their own:", lines)


def _age(reading: Reading, at: int) -> str:
    seconds = at - reading.time
    if seconds <= 0:
        return ""
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return f", {several(seconds // size, unit)} earlier"
    return f", {several(seconds, 'second')} earlier"


def _closing(explanation: Explanation) -> list[str]:
    of_answers = [unknown for answer in explanation.answers for unknown in answer.unknowns]
    unknowns = list(dict.fromkeys([*explanation.unknowns, *of_answers]))
    lines = section("Not known:", bullets(unknowns[:_MOST_CLAUSES]))
    readings = [
        f"{reading.pool}: {reading.what}, from {format_time(reading.time)}{_age(reading, explanation.at)}"
        for reading in explanation.readings
    ]
    as_of = f"As of {format_time(explanation.at)}"
    return lines + (section(f"{as_of}, by this evidence:", bullets(readings)) or ["", f"{as_of}."])


def _one_job(explanation: Explanation) -> list[str]:
    [answer] = explanation.answers
    lines = paragraph(answer.verdict(answer.jobs[0]))
    lines += section("Also in its way:", bullets([_sentences(finding) for finding in answer.findings[1:]]))
    if answer.counts and answer.findings[0].cause is not Cause.NOT_WAITING:
        lines += _slot_lines(answer.counts, explanation.slots)
        lines += _clause_lines(answer, answer.counts)
        lines += _policy_lines(answer)
    return lines + section("In the pool:", bullets(list(answer.facts)))


def _jobs_by_reason(answers: list[Answer]) -> list[tuple[str, list[Candidate]]]:
    """Hold reasons that differ only in the slot that they name are one, in the words of the first."""
    alike: dict[str, tuple[str, list[Candidate]]] = {}
    for answer in answers:
        text = _sentences(answer.findings[0])
        _, jobs = alike.setdefault(re.sub(r"slot\w+@\S+", "", text), (text, []))
        jobs += answer.jobs
    return sorted(alike.values(), key=lambda pair: -len(pair[1]))


def _reason_lines(answers: list[Answer], names: dict[Candidate, str]) -> list[str]:
    ranked = _jobs_by_reason(answers)
    lines = []
    for text, jobs in ranked[:_MOST_REASONS]:
        lines += _counted(len(jobs), f"{listed([names[job] for job in jobs])}: {text}")
    others = [names[job] for _, jobs in ranked[_MOST_REASONS:] for job in jobs]
    if others:
        lines += _counted(len(others), f"{listed(others)}: for other such reasons, which --format json lists.")
    return lines


def _verdict_on_many(explanation: Explanation, subject: str) -> str:
    statuses = Counter(answer.status for answer in explanation.answers for _ in answer.jobs)
    totals = {cause: sum(len(answer.jobs) for answer in answers) for cause, answers in explanation.by_cause().items()}
    states = listed([f"{count:,} {status}" for status, count in statuses.most_common()])
    verdict = " ".join(filter(None, ["Jobs", subject])) + f": {states}."
    causes = [f"{_TITLES[cause]} ({total:,})" for cause, total in totals.items() if cause is not Cause.NOT_WAITING]
    if causes:
        verdict += f" By cause: {', '.join(causes)}."
    return verdict


def _summary(explanation: Explanation, subject: str) -> list[str]:
    jobs = [job for answer in explanation.answers for job in answer.jobs]
    has_one_schedd = len({job.schedd for job in jobs}) == 1
    names = {job: job.id if has_one_schedd else f"{job.schedd}#{job.id}" for job in jobs}
    lines = paragraph(_verdict_on_many(explanation, subject))
    for cause, answers in explanation.by_cause().items():
        if cause is not Cause.NOT_WAITING:
            title = _TITLES[cause][0].upper() + _TITLES[cause][1:]
            lines += section(f"{title}:", _reason_lines(answers, names))
    return lines


def in_brief(explanation: Explanation, subject: str) -> tuple[str, list[tuple[str, str, list[Candidate]]]]:
    """Return the verdict, and each reason: its cause, its words and its jobs."""
    if not explanation.answers:
        return _none(subject), []
    reasons = []
    for cause, answers in explanation.by_cause().items():
        reasons += [(_TITLES[cause], text, jobs) for text, jobs in _jobs_by_reason(answers)]
    if explanation.job_count == 1:
        return explanation.answers[0].verdict(explanation.answers[0].jobs[0]), reasons
    return _verdict_on_many(explanation, subject), reasons


def _none(subject: str) -> str:
    return " ".join(filter(None, ["There are no idle or held jobs", subject])) + "."


def as_text(explanation: Explanation, subject: str = "") -> str:
    """One job is explained in full, and more are summed up by cause. `subject` says whose they are."""
    if not explanation.answers:
        lines = paragraph(_none(subject))
    elif explanation.job_count == 1:
        lines = _one_job(explanation)
    else:
        lines = _summary(explanation, subject)
    return "\n".join(lines + _closing(explanation)) + "\n"

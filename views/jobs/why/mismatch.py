"""Why no slot matches a job: its own Requirements, or the policy of the slots that it would accept."""

from collections.abc import Callable

from poolstream.views.jobs.why.answer import Blocker, Cause, Certainty, Finding, PolicyRefusal
from poolstream.views.jobs.why.attributes import every_slot, listed, several, shortened
from poolstream.views.jobs.why.blockers import BlockerSearch, job_values
from poolstream.views.jobs.why.clauses import as_in_submit_file
from poolstream.views.jobs.why.matching import Matcher, Matching
from poolstream.views.jobs.why.slots import UNKNOWABLE_CALL

_MOST_REFUSALS = 10


def _accepted(matching: Matching) -> set[int]:
    """Return the slots that satisfy the job's Requirements, emptied if need be."""
    return matching.at_best.difference(*(outcome.failed for _, outcome in matching.clauses if outcome.failed))


def policy_refusals(matcher: Matcher, matching: Matching) -> list[PolicyRefusal]:
    """Return the clauses by which slots refuse a job that would accept them, the one with most slots first."""
    accepted = _accepted(matching)
    refusing = [(clause, outcome, outcome.failed & accepted) for clause, outcome in matching.policy.items()]
    refusing.sort(key=lambda found: -len(found[2]))
    refusals = []
    for clause, outcome, rows in refusing[:_MOST_REFUSALS]:
        if rows:
            example = str(matcher.table.column("Name")[min(rows)])
            values = job_values(matching.job, outcome, clause.text, matcher.table.spelling)
            refusals.append(PolicyRefusal(clause.attribute, as_in_submit_file(clause.text), len(rows), example, values))
    return refusals


def draining_slots(matcher: Matcher, matching: Matching) -> set[int]:
    """Return the slots that the job would accept, and that are being drained."""
    draining = matcher.table.column("Draining")
    return {row for row in _accepted(matching) if draining[row] is True}


def undecided_finding(matching: Matching) -> Finding:
    suspects = [text for text, outcome in matching.clauses if outcome.undecided]
    # Once the job's steps are spent, all that follows is undecided too. The slots' side comes first.
    of_slots = [clause.text for clause, outcome in matching.policy.items() if outcome.undecided]
    clause = (of_slots or suspects or ["WithinResourceLimits"])[0]
    whose = "its requirement" if suspects and not of_slots else "the slots' clause"
    quoted = f"{whose} `{shortened(as_in_submit_file(clause))}`"
    slots = several(len(matching.undecided), "slot")
    call = UNKNOWABLE_CALL.search(clause)
    if call:
        reason = f"{quoted} calls {call[1]}(), whose value only the negotiator knows, so {slots} can't be judged"
        return Finding(Cause.UNKNOWN, reason, certainty=Certainty.UNSETTLED)
    reason = f"the limit on work for one job was reached at {quoted}, so {slots} can't be judged"
    advice = "Simplify the job's expressions: the negotiator has to evaluate them too."
    return Finding(Cause.TOO_COSTLY, reason, advice, Certainty.UNSETTLED)


def _policy_finding(accepted: int, refusals: list[PolicyRefusal]) -> Finding:
    first = refusals[0]
    slots = f"all {accepted:,} slots that it could use refuse it"
    if accepted == 1:
        slots = "the one slot that it could use refuses it"
    clause = f"`{shortened(first.clause)}` in {first.attribute}"
    if first.clause == "false":
        clause = f"{first.attribute} = false"
    reason = f"{slots}, by {clause}"
    if first.slots < accepted:
        reason = f"{slots}, {first.slots:,} of them by {clause}"
    set_values = [f"{name} = {value}" for name, value in first.job_values.items() if value != "undefined"]
    unset = [f"no {name}" for name, value in first.job_values.items() if value == "undefined"]
    advice = "That does not depend on the job, so it must wait for them, or accept other slots."
    if first.job_values:
        advice = f"The job has {listed(set_values + unset)}."
    return Finding(Cause.SLOT_POLICY, reason, advice)


def mismatch_findings(
    matcher: Matcher, matching: Matching, refusals: list[PolicyRefusal], slot_attributes: Callable[[], set[str]]
) -> tuple[list[Blocker], list[Finding]]:
    """For a job that no slot matches, even when emptied."""
    if not matcher.considered:
        return [], [Finding(Cause.NO_SLOTS, "the pool has no slots")]
    accepted = _accepted(matching)
    if not accepted:
        return BlockerSearch(matcher, matching, slot_attributes).run()
    if matching.undecided or not refusals:
        return [], [undecided_finding(matching)]
    draining = draining_slots(matcher, matching)
    if not draining:
        return [], [_policy_finding(len(accepted), refusals)]
    advice = "It may start when the draining ends; condor_drain -cancel ends it now."
    if draining == accepted:
        reason = f"{every_slot(len(accepted), 'that it could use')} being drained"
        return [], [Finding(Cause.DRAINING, reason, advice)]
    reason = f"draining has closed {len(draining):,} of the {len(accepted):,} slots that it could use"
    return [], [
        Finding(Cause.DRAINING, f"{reason}, and the others refuse it", advice, Certainty.LIKELY),
        _policy_finding(len(accepted), refusals),
    ]

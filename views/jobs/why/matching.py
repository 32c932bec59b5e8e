"""Match a job with a pool's slots, by the rules of HTCondor 25's `condor_q -better-analyze`."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from poolstream.core.ads import Ad, lookup
from poolstream.metric_defs.expressions.operators import truth
from poolstream.views.jobs.why.answer import ClauseCount, Counts
from poolstream.views.jobs.why.clauses import as_exclusion, as_in_submit_file, attribute_in
from poolstream.views.jobs.why.emptying import emptied
from poolstream.views.jobs.why.policy import LIMITS, PolicyClause, clauses_of, policy_clauses
from poolstream.views.jobs.why.slots import UNDECIDED, Job, Side, SlotTable

# What one job may cost. A step is about the time of one operator.
_STEPS_FOR_A_JOB = 4_000_000
_STEPS_FOR_A_ROW = 1_000
_STEPS_TO_KEEP_A_ROW = 10  # bounds the memory too


@dataclass
class Outcome:
    """The rows for which a condition is not true, and the names (in lower case) that it looked for."""

    job_reads: set[str]
    slot_reads: set[str]
    failed: set[int] = field(default_factory=set)  # false, undefined or an error
    false: set[int] = field(default_factory=set)
    undecided: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class Matching:
    """How a job and each considered slot get on. The sets hold rows of the matcher's table."""

    job: Job
    clauses: list[tuple[str, Outcome]]  # of the job's Requirements
    policy: dict[PolicyClause, Outcome]
    # Each slot, or its emptied copy where the job does not fit it now.
    at_best: set[int] = field(default_factory=set)
    rejected_by_job: set[int] = field(default_factory=set)
    reject_job: set[int] = field(default_factory=set)
    match: set[int] = field(default_factory=set)
    match_if_drained: set[int] = field(default_factory=set)
    undecided: set[int] = field(default_factory=set)

    @property
    def matches_any(self) -> bool:
        return bool(self.match or self.match_if_drained)


def _union(sets: Iterable[set[int]]) -> set[int]:
    return set().union(*sets)


class Matcher:
    """A pool's slots. Its table has them all, and then an emptied copy of each partitionable one."""

    def __init__(self, slots: list[Ad], now: int) -> None:
        self.slot_count = len(slots)
        self.considered = {row for row, slot in enumerate(slots) if truth(lookup(slot, "DynamicSlot")) is not True}
        partitionable = [
            row for row in sorted(self.considered) if truth(lookup(slots[row], "PartitionableSlot")) is True
        ]
        self.copy_of = {row: len(slots) + number for number, row in enumerate(partitionable)}
        self.original_of = {copy: row for row, copy in self.copy_of.items()}
        self.table = SlotTable(slots + [emptied(slots[row]) for row in partitionable], now)
        self._policy = policy_clauses(self.table, [*sorted(self.considered), *self.original_of])
        self.steps_for_a_job = _STEPS_FOR_A_JOB + _STEPS_FOR_A_ROW * len(self.table.ads)
        # Many jobs are much alike. These are by the condition, by the job's names that it read, and by their values.
        self._outcomes: dict[object, dict[tuple[str, ...], dict[str, Outcome]]] = {}

    def _outcome(self, key: object, text: str, side: Side, job: Job, rows: Iterable[int]) -> Outcome:
        """`key` stands for the text, the side and the rows."""

        def values_of(names: tuple[str, ...]) -> str:
            return repr([(job.held(name), name in job.spellings) for name in names])

        known = self._outcomes.setdefault(key, {})
        for names, by_values in known.items():
            earlier = by_values.get(values_of(names))
            if earlier is not None:
                return earlier

        evaluation = self.table.evaluate(text, side, job, rows)
        outcome = Outcome(evaluation.job_reads, evaluation.slot_reads)
        for value, group in evaluation.values:
            if value is UNDECIDED:
                outcome.undecided.update(group)
            elif truth(value) is not True:
                outcome.failed.update(group)
                if truth(value) is False:
                    outcome.false.update(group)
        job.steps_left -= _STEPS_TO_KEEP_A_ROW * (len(outcome.failed) + len(outcome.undecided))
        if not outcome.undecided:
            names = tuple(sorted(outcome.job_reads))
            known.setdefault(names, {})[values_of(names)] = outcome
        return outcome

    def _job_clause(self, text: str, job: Job) -> Outcome:
        """Users exclude hundreds of hosts, with a clause for each. Such a clause is tried only where it can fail."""
        exclusion = as_exclusion(text)
        if exclusion:
            reference, string = exclusion
            name = attribute_in(reference, "TARGET")
            if name and not job.spelling(reference):
                rows = self.table.rows_that_may_equal(name, string)
                return self._outcome((text, name), text, Side.JOB, job, rows)
        return self._outcome(text, text, Side.JOB, job, range(len(self.table.ads)))

    def _job_clauses(self, job: Job) -> list[tuple[str, Outcome]]:
        not_tried = Outcome(set(), set(), undecided=set(range(len(self.table.ads))))
        clauses = []
        for text in clauses_of(job.held("Requirements")):
            if job.is_spent:
                clauses.append((text, not_tried))
            else:
                clauses.append((text, self._job_clause(text, job)))
        return clauses

    def match(self, job: Job) -> Matching:
        job.steps_left -= len(self.table.ads)
        limits = self._outcome(Side.SLOT, f"MY.{LIMITS}", Side.SLOT, job, [*self.copy_of, *self.original_of])
        policy = {
            clause: self._outcome(clause, clause.text, Side.SLOT, job, rows) for clause, rows in self._policy.items()
        }
        clauses = self._job_clauses(job)

        distinct = {id(outcome): outcome for _, outcome in clauses}.values()
        fails_job = _union(outcome.failed for outcome in distinct)
        unsure_of_job = _union(outcome.undecided for outcome in distinct)
        fails_policy = _union(outcome.failed for outcome in policy.values())
        unsure_of_policy = _union(outcome.undecided for outcome in policy.values())
        not_matching = fails_job | unsure_of_job | fails_policy | unsure_of_policy

        matching = Matching(job, clauses, policy)
        for row in self.considered:
            judged = best = row
            if row in limits.false and row in not_matching:
                best = self.copy_of[row]
                if best not in limits.false:  # HTCondor 23 keeps the copy even if the job does not fit that
                    judged = best
            matching.at_best.add(best)
            if row not in not_matching:
                matching.match.add(row)
            elif judged not in not_matching:
                matching.match_if_drained.add(row)
            elif row in limits.undecided:
                matching.undecided.add(row)
            elif judged in fails_job:
                matching.rejected_by_job.add(row)
            elif judged in fails_policy and judged not in unsure_of_job:
                matching.reject_job.add(row)
            else:
                matching.undecided.add(row)
        return matching

    def busy(self, matching: Matching) -> set[int]:
        users = self.table.column("RemoteUser")
        return {row for row in matching.match if type(users[row]) is str}

    def counts(self, matching: Matching) -> Counts:
        clauses = []
        for text, outcome in matching.clauses:
            of_all = of_considered = None
            if not outcome.undecided:
                of_all = self.slot_count - len(outcome.failed.difference(self.original_of))
                of_considered = len(self.considered) - len(outcome.failed & self.considered)
            clauses.append(ClauseCount(as_in_submit_file(text), of_all, of_considered))
        return Counts(
            considered=len(self.considered),
            rejected_by_job=len(matching.rejected_by_job),
            reject_job=len(matching.reject_job),
            match=len(matching.match),
            match_if_drained=len(matching.match_if_drained),
            busy=len(self.busy(matching)),
            undecided=len(matching.undecided),
            clauses=tuple(clauses),
        )

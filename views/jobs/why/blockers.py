"""Which of a job's own clauses rule out every slot, and what would get past them."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, islice

from poolstream.core.errors import nearest
from poolstream.views.jobs.why.answer import Blocker, Cause, Finding
from poolstream.views.jobs.why.attributes import figure, is_number, listed, several, shortened, written
from poolstream.views.jobs.why.clauses import as_in_submit_file, attribute_in, names_in
from poolstream.views.jobs.why.matching import Matcher, Matching, Outcome
from poolstream.views.jobs.why.nearest import Demand, demand_of, request_that_matches, unmet_gpu_demand
from poolstream.views.jobs.why.slots import Job

_MOST_SETS_TRIED = 20_000
_MOST_DESCRIBED = 4
_MOST_VALUES = 6
_LONGEST_NAME = 100  # for which a spelling is sought
# For each resource, its unit and the submit command that asks for it.
_RESOURCES = {
    "cpus": ("core", "request_cpus"),
    "gpus": ("GPU", "request_gpus"),
    "memory": ("MB of memory", "request_memory"),
    "disk": ("KB of disk", "request_disk"),
}

Clause = tuple[str, Outcome]


def job_values(job: Job, outcome: Outcome, text: str, slot_has: Callable[[str], object]) -> dict[str, str]:
    """Return the job's attributes that a clause read, with those that it sought in vain in either ad."""
    spelled = {name.lower(): name for name in names_in(text)}
    values = {}
    for name in sorted(outcome.job_reads):
        spelling = job.spelling(name)
        if spelling:
            values[spelling] = written(job.held(name))
        elif name in spelled and not (name in outcome.slot_reads and slot_has(name)):
            values[spelled[name]] = "undefined"
    return dict(islice(values.items(), _MOST_VALUES))


def _smallest_set(clauses: list[Clause], rows: set[int]) -> list[Clause]:
    """Return the fewest clauses that between them fail every row. Among very many, a set with none to spare."""
    # Rows that fail the same clauses are one case. In a mask, each clause has a bit.
    masks = dict.fromkeys(rows, 0)
    for number, (_, outcome) in enumerate(clauses):
        for row in outcome.failed & rows:
            masks[row] |= 1 << number
    cases = set(masks.values())
    numbers = range(len(clauses))

    def rules_out_all(mask: int) -> bool:
        return all(case & mask for case in cases)

    chosen = (1 << len(clauses)) - 1
    for number in reversed(numbers):
        is_needed = 1 << number in cases  # some row fails it alone
        if not is_needed and rules_out_all(chosen & ~(1 << number)):
            chosen &= ~(1 << number)
    smaller = (some for size in range(2, chosen.bit_count()) for some in combinations(numbers, size))
    for some in islice(smaller, _MOST_SETS_TRIED):
        mask = sum(1 << number for number in some)
        if rules_out_all(mask):
            chosen = mask
            break
    return [clauses[number] for number in numbers if chosen >> number & 1]


def _amount(number: float, resource: str) -> str:
    unit, _ = _RESOURCES[resource]
    return several(number, unit) if resource in ("cpus", "gpus") else f"{figure(number)} {unit}"


def _quoted(clause: str) -> str:
    return f"`{shortened(as_in_submit_file(clause))}`"


def _no_such_gpu(blocker: Blocker, name: str, demand: Demand) -> tuple[Blocker, Finding]:
    best = max(demand.numbers)
    reason = f"it needs a GPU with {name} {demand.operator} {figure(demand.asked)}, and the best has {figure(best)}"
    finding = Finding(Cause.REQUIREMENTS, reason, "Lower that in require_gpus.")
    return replace(blocker, asked=demand.asked, nearest=best), finding


class BlockerSearch:
    """For a job whose Requirements no slot satisfies, even when emptied."""

    def __init__(self, matcher: Matcher, matching: Matching, slot_attributes: Callable[[], set[str]]) -> None:
        self._matcher = matcher
        self._job = matching.job
        self._rows = matching.at_best
        self._has_undecided = any(outcome.undecided for _, outcome in matching.clauses)
        self._policy = list(matching.policy.values())
        self._slot_attributes = slot_attributes
        distinct = dict(matching.clauses).items()
        self._failing = [(text, outcome) for text, outcome in distinct if not outcome.failed.isdisjoint(self._rows)]

    def run(self) -> tuple[list[Blocker], list[Finding]]:
        if self._job.held("Requirements") is None:
            return [], [Finding(Cause.REQUIREMENTS, "its ad has no Requirements, which no slot can satisfy")]
        alone = [clause for clause in self._failing if self._rows <= clause[1].failed]
        if not alone:
            return self._together(_smallest_set(self._failing, self._rows))
        described = [self._alone(*clause) for clause in alone[:_MOST_DESCRIBED]]
        blockers = [blocker for blocker, _ in described]
        blockers += [self._blocker(*clause) for clause in alone[_MOST_DESCRIBED:]]
        findings = [finding for _, finding in described]
        if len(alone) > 1:
            others = several(len(alone) - 1, "other clause")
            if self._has_undecided:
                others = f"at least {others}"
            advice = f"{findings[0].advice} It has {others} that no slot satisfies either.".lstrip()
            findings[0] = replace(findings[0], advice=advice)
        return blockers, findings

    def _blocker(self, text: str, outcome: Outcome) -> Blocker:
        return Blocker(as_in_submit_file(text), job_values(self._job, outcome, text, self._matcher.table.spelling))

    def _passing_the_rest(self, text: str) -> set[int]:
        return self._rows.difference(*(outcome.failed for other, outcome in self._failing if other != text))

    def _with_numbers(self, text: str, blocker: Blocker, demand: Demand) -> tuple[Blocker, str]:
        """Add the nearest offer and the nearest request that matches, and return advice on that."""
        blocker = replace(blocker, asked=demand.asked, nearest=demand.numbers[0])
        attribute = attribute_in(demand.request, "MY") or ""
        whatever_it_asks = [outcome for outcome in self._policy if attribute.lower() not in outcome.job_reads]
        rows = self._passing_the_rest(text).difference(*(outcome.failed for outcome in whatever_it_asks))
        otherwise_fit = demand_of(text, self._matcher, self._job, rows) if rows else None
        found = otherwise_fit and request_that_matches(otherwise_fit, self._matcher, self._job)
        if not found:
            return blocker, ""
        number, slots = found
        setting = f"{attribute} = {written(number)}"
        resource = attribute.lower().removeprefix("request")
        if resource in _RESOURCES:
            setting = f"{_RESOURCES[resource][1]} = {int(number)}"
        advice = f"With {setting}, {several(slots, 'slot')} could run it"
        if number != blocker.nearest:
            advice += "; the slots that come nearer don't match it for other reasons"
        return replace(blocker, would_match=number), f"{advice}."

    def _together(self, clauses: list[Clause]) -> tuple[list[Blocker], list[Finding]]:
        blockers = [self._blocker(*clause) for clause in clauses]
        advice = []
        for number, (text, _) in enumerate(clauses[:_MOST_DESCRIBED]):
            rows = self._passing_the_rest(text)
            demand = demand_of(text, self._matcher, self._job, rows) if rows else None
            if demand and demand.numbers:
                blockers[number], sentence = self._with_numbers(text, blockers[number], demand)
                advice.append(sentence)
        reason = f"no slot satisfies {listed([_quoted(text) for text, _ in clauses])} together"
        each = "Each of them fits some slots, so relax one."
        return blockers, [Finding(Cause.REQUIREMENTS, reason, " ".join(filter(None, advice)) or each)]

    def _alone(self, text: str, outcome: Outcome) -> tuple[Blocker, Finding]:
        blocker = self._blocker(text, outcome)
        values = listed([f"{name} = {value}" for name, value in blocker.job_values.items()])
        general = f"no slot satisfies its requirement {_quoted(text)}"

        missing = self._missing_attribute(text, outcome)
        if missing:
            return self._misspelt(blocker, missing, general)
        if not outcome.slot_reads:
            reason = f"its requirement {_quoted(text)} fails whatever the slot"
            return blocker, Finding(Cause.REQUIREMENTS, reason, f"The job has {values}." if values else "")
        gpus = unmet_gpu_demand(self._matcher, self._job, self._rows) if "requiregpus" in outcome.job_reads else None
        if gpus:
            return _no_such_gpu(blocker, *gpus)
        demand = demand_of(text, self._matcher, self._job, self._rows)
        if demand and demand.offered and "requiregpus" not in outcome.job_reads:
            return self._compared(text, blocker, demand, general)
        return blocker, Finding(Cause.REQUIREMENTS, general, f"The job has {values}." if values else "")

    def _missing_attribute(self, text: str, outcome: Outcome) -> str | None:
        """Return a name that the clause sought in the slots, that none has, and that is not the job's either."""
        for name in names_in(text):
            was_sought = name.lower() in outcome.slot_reads
            is_the_jobs = name.lower() in outcome.job_reads and self._job.spelling(name)
            if was_sought and not is_the_jobs and not self._matcher.table.spelling(name):
                return name
        return None

    def _misspelt(self, blocker: Blocker, name: str, general: str) -> tuple[Blocker, Finding]:
        spelling = None
        if len(name) <= _LONGEST_NAME:
            spelling = nearest(name, self._slot_attributes(), 0.8) or nearest(name, self._job.ad, 0.8)
        advice = "Correct the name, or drop the clause."
        if spelling and spelling.lower() == name.lower():
            advice = f"The job has one, which is MY.{spelling}."
        elif spelling:
            advice = f"The likely spelling is {spelling}."
        reason = f"no slot has the attribute {shortened(name)}, which it requires"
        if not attribute_in(blocker.clause, "TARGET"):
            reason = f"{general}: none has the attribute {shortened(name)}"
        blocker = replace(blocker, missing_attribute=name, likely_spelling=spelling)
        return blocker, Finding(Cause.REQUIREMENTS, reason, advice)

    def _compared(self, text: str, blocker: Blocker, demand: Demand, general: str) -> tuple[Blocker, Finding]:
        offer = attribute_in(demand.offer, "TARGET") or _quoted(demand.offer)
        commonest = listed([written(value) for value, _ in demand.offered.most_common()])
        if demand.asked is None:
            reason = f"{general}: {_quoted(demand.request)} is undefined"
            return blocker, Finding(Cause.REQUIREMENTS, reason, "Set it in the job, or drop the clause.")
        if type(demand.asked) is str and all(map(is_number, demand.offered)):
            reason = f"{general}: {offer} is a number, and is compared with a string"
            return blocker, Finding(Cause.REQUIREMENTS, reason, f"Leave out the quotes. The slots have {commonest}.")
        if is_number(demand.asked) and all(type(value) is str for value in demand.offered):
            reason = f"{general}: {offer} is a string, and is compared with a number"
            return blocker, Finding(Cause.REQUIREMENTS, reason, f"The slots have {commonest}.")
        if not demand.numbers:
            advice = f"The slots have {commonest}."
            if type(demand.asked) is str and len(demand.asked) <= _LONGEST_NAME:
                close = nearest(demand.asked, [value for value in demand.offered if type(value) is str], 0.8)
                if close and close != demand.asked:
                    advice = f"The nearest {offer} that a slot has is {written(close)}."
            return blocker, Finding(Cause.REQUIREMENTS, general, advice)

        blocker, advice = self._with_numbers(text, blocker, demand)
        resource = offer.lower()
        if resource in _RESOURCES and demand.operator == ">=":
            largest = _amount(demand.numbers[0], resource)
            reason = f"it asks for {_amount(demand.asked, resource)}, and the largest slot has {largest}"
        else:
            reason = f"{general}: the nearest to {figure(demand.asked)} that any has is {figure(demand.numbers[0])}"
        return blocker, Finding(Cause.REQUIREMENTS, reason, advice)

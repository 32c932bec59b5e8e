"""For a clause that compares and fails: what the slots have instead, and the nearest request that would match."""

from collections import Counter
from dataclasses import dataclass

from poolstream.metric_defs.expressions.values import Value
from poolstream.views.jobs.why.attributes import is_expression, is_number
from poolstream.views.jobs.why.clauses import Comparison, as_comparison, attribute_in, names_in, split_clauses
from poolstream.views.jobs.why.matching import Matcher
from poolstream.views.jobs.why.slots import UNDECIDED, Job, Side

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MOST_TRIALS = 6


@dataclass(frozen=True)
class Demand:
    """A comparison, turned round if need be so that it reads: what the slot has, an operator, what the job asks."""

    offer: str
    operator: str
    request: str
    asked: Value
    offered: Counter[Value]  # how many slots have each number or string

    @property
    def numbers(self) -> list[int | float]:
        """The offered numbers, the nearest to the asked one first."""
        if not is_number(self.asked):
            return []
        return sorted(filter(is_number, self.offered), key=lambda number: (abs(number - self.asked), number))


def _demand(comparison: Comparison, matcher: Matcher, job: Job, rows: set[int]) -> Demand | None:
    left = matcher.table.evaluate(comparison.left, Side.JOB, job, rows)
    right = matcher.table.evaluate(comparison.right, Side.JOB, job, rows)
    if left.slot_reads and not right.slot_reads:
        offers, requests = left, right
    elif right.slot_reads and not left.slot_reads:
        offers, requests = right, left
        operator = _MIRRORED.get(comparison.operator, comparison.operator)
        comparison = Comparison(comparison.right, operator, comparison.left)
    else:
        return None
    asked, _ = requests.values[0]
    if asked is UNDECIDED or any(value is UNDECIDED for value, _ in offers.values):
        return None
    offered: Counter[Value] = Counter()
    for value, group in offers.values:
        if is_number(value) or type(value) in (str, bool):
            offered[value] += len(group)
    return Demand(comparison.left, comparison.operator, comparison.right, asked, offered)


def demand_of(clause: str, matcher: Matcher, job: Job, rows: set[int]) -> Demand | None:
    """Return what a clause demands of some slots, if it compares something of theirs with something of the job's."""
    comparison = as_comparison(clause)
    return _demand(comparison, matcher, job, rows) if comparison else None


def unmet_gpu_demand(matcher: Matcher, job: Job, rows: set[int]) -> tuple[str, Demand] | None:
    """Return a property of a GPU, such as Capability, and a minimum for it in require_gpus that no GPU reaches."""
    required = job.held("RequireGPUs")
    if not is_expression(required):
        return None
    for clause in split_clauses(required[1:]):
        comparison = as_comparison(clause)
        if comparison is None or comparison.operator not in (">=", ">") or len(names_in(comparison.left)) != 1:
            continue
        best = f"max(evalInEachContext({comparison.left}, TARGET.AvailableGPUs))"
        demand = _demand(Comparison(best, comparison.operator, comparison.right), matcher, job, rows)
        if demand and demand.numbers and max(demand.numbers) < demand.asked:
            return comparison.left, demand
    return None


def request_that_matches(demand: Demand, matcher: Matcher, job: Job) -> tuple[int | float, int] | None:
    """Try the nearest offers as the job's request. Return the first with which slots match, and how many do.

    A slot's policy reads the request too, so that the nearest offer may still be refused.
    """
    attribute = job.spelling(attribute_in(demand.request, "MY") or "")
    if attribute is None or demand.operator in ("<", ">"):
        return None
    for number in demand.numbers[:_MOST_TRIALS]:
        if number <= 0:
            continue
        trial = Job(job.ad | {attribute: number}, job.steps_left)
        matching = matcher.match(trial)
        job.steps_left = trial.steps_left
        if matching.matches_any:
            return number, len(matching.match) + len(matching.match_if_drained)
    return None

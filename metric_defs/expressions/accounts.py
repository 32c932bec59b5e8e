"""Evaluate the ads' own expressions: each attribute once, and within its ad's budget.

Whether an attribute fits depends on its ad and on the names that the definitions read. It depends neither on the other
ads nor on which attribute is asked for first, so a rebuild, which asks for fewer, gets the same values.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from poolstream.core.ads import EXPRESSION
from poolstream.metric_defs.expressions import budgets
from poolstream.metric_defs.expressions.budgets import Budget
from poolstream.metric_defs.expressions.evaluator import own_value
from poolstream.metric_defs.expressions.values import Context, LimitExceeded, Scope, Value

_OVER_BUDGET = object()  # stands for a value
_STEPS_PER_TRY = 40  # what it takes to begin an evaluation, and to give it up
_FEWEST_STEPS = 2 * _STEPS_PER_TRY  # that are worth a try


def _takes_work(held: Any) -> bool:
    return type(held) is list or (type(held) is str and held.startswith(EXPRESSION))


class _Account:
    """Some attributes of one ad, which share a budget.

    Half of it is dealt out in equal shares, so that a costly attribute can't starve a cheap one. That is nearly always
    enough. If it is not, all the attributes are evaluated, and what they leave goes to those that need more.
    """

    __slots__ = ("_ad", "_budget", "_left", "_now", "_parsed", "_sharers", "_spellings", "_values", "most_steps")

    def __init__(self, scope: Scope, sharers: list[str], budget: Budget) -> None:
        # Keeping the scope would make a cycle through its context, which only the garbage collector could free.
        self._ad = scope.ad
        self._spellings = scope.spellings
        self._now = scope.context.now
        self._sharers = sharers
        self._budget = budget
        self._left = budget.steps
        self._parsed: set[str] = set()
        self._values: dict[str, Value] = {}
        self.most_steps = 0  # the most steps that an attribute has asked for

    def value(self, spelling: str) -> Value:
        if spelling in self._values:
            return self._values[spelling]
        if len(self._sharers) == 1:
            self._try(spelling, self._left, set())
            return self._values[spelling]
        share = self._budget.steps // 2 // len(self._sharers)
        self._try(spelling, share, set())
        if self._values[spelling] is _OVER_BUDGET:
            self._settle(share)
        return self._values[spelling]

    def _settle(self, share: int) -> None:
        """Evaluate all the attributes, and give the steps that are left to those that were over their share."""
        self.most_steps = self._budget.steps
        for spelling in self._sharers:
            if spelling not in self._values:
                self._try(spelling, share, set())
        # From here on the order is fixed, so a text need be paid for only once.
        waiting = self._waiting()
        share = self._left // len(waiting)
        if share >= _FEWEST_STEPS:
            for spelling in waiting:
                self._try(spelling, share, self._parsed)
        for spelling in self._waiting():
            if self._left < _FEWEST_STEPS:
                break
            self._try(spelling, self._left, self._parsed)

    def _waiting(self) -> list[str]:
        return [spelling for spelling in self._sharers if self._values[spelling] is _OVER_BUDGET]

    def _try(self, spelling: str, steps: int, parsed: set[str]) -> None:
        self._values[spelling] = _OVER_BUDGET
        if steps < _FEWEST_STEPS:
            return
        context = Context(self._now, self._budget, steps, parsed)
        context.steps = _STEPS_PER_TRY
        try:
            self._values[spelling] = own_value(Scope(self._ad, self._spellings, None, context), spelling)
        except (LimitExceeded, RecursionError):
            self.most_steps = self._budget.steps
        self._left -= context.steps
        self._parsed |= parsed
        self.most_steps = max(self.most_steps, context.steps, _FEWEST_STEPS)


class DaemonAccounts:
    """For a table of ads that are not jobs. Each attribute has a budget of its own."""

    budget = budgets.DAEMON  # for an expression that is no attribute of the ad itself, as in a record

    def __init__(self) -> None:
        # An account keeps its ad alive, so the ad's id stays its own.
        self._accounts: dict[tuple[int, str], _Account] = {}
        # Whether, so far, each value would have been the same in any ad that has the attributes which it read.
        self.ads_are_alike = True

    def value(self, scope: Scope, spelling: str) -> Value:
        """Return the value of an ad's expression or list. Raise LimitExceeded if it is over the budget."""
        key = id(scope.ad), spelling
        if key not in self._accounts:
            self._open(scope, spelling)
        account = self._accounts[key]
        value = account.value(spelling)
        if value is _OVER_BUDGET:
            self.ads_are_alike = False
            raise LimitExceeded
        if account.most_steps > self._smallest_share:
            self.ads_are_alike = False
        return value

    @cached_property
    def _smallest_share(self) -> int:
        return self.budget.steps

    def _open(self, scope: Scope, spelling: str) -> None:
        budget = budgets.COPIED_FROM_JOB if spelling.lower() in budgets.COPIED_ATTRIBUTES else self.budget
        self._accounts[id(scope.ad), spelling] = _Account(scope, [spelling], budget)

    def for_copies(self) -> "DaemonAccounts":
        """Return empty accounts, for the same ads with a further name."""
        return DaemonAccounts()


class JobAccounts(DaemonAccounts):
    """For a table of jobs, where the attributes that are read share their job's budget."""

    budget = budgets.JOB

    def __init__(self, named: frozenset[str], find_sharers: Callable[[], list[str]]) -> None:
        """`named` has the attributes that definitions and documents name, in lower case.

        `find_sharers` returns the spellings of those that are not plain in all the jobs, in a fixed order.
        """
        super().__init__()
        self._named = named
        self._find_sharers = find_sharers

    def _budget_for(self, spelling: str) -> Budget:
        name = spelling.lower()
        if name not in self._named:
            return budgets.JOB_UNNAMED
        return budgets.JOB_POLICY if name in budgets.POLICY_ATTRIBUTES else budgets.JOB

    @cached_property
    def _sharing(self) -> dict[Budget, list[str]]:
        sharing: dict[Budget, list[str]] = {budgets.JOB: [], budgets.JOB_POLICY: []}
        for spelling in self._find_sharers():
            sharing[self._budget_for(spelling)].append(spelling)
        return sharing

    @cached_property
    def _smallest_share(self) -> int:
        return min(budget.steps // 2 // max(1, len(spellings)) for budget, spellings in self._sharing.items())

    def _open(self, scope: Scope, spelling: str) -> None:
        job = scope.ad
        budget = self._budget_for(spelling)
        if budget is budgets.JOB_UNNAMED:
            self.ads_are_alike = False  # nothing is known of the other jobs' shares
            candidates = [other for other in sorted(job) if other.lower() not in self._named]
        else:
            candidates = self._sharing[budget]
        sharers = [other for other in candidates if _takes_work(job.get(other))]
        account = _Account(scope, sharers, budget)
        for sharer in sharers:
            self._accounts[id(job), sharer] = account

    def for_copies(self) -> "JobAccounts":
        return JobAccounts(self._named, self._find_sharers)

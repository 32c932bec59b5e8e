"""ClassAd values in Python: None is `undefined`, ERROR is `error`, and a list is a list of values."""

from dataclasses import dataclass
from typing import Any, Protocol

from poolstream.core.ads import Ad
from poolstream.metric_defs.expressions import budgets
from poolstream.metric_defs.expressions.budgets import Budget

Value = Any

# What a definition may spend on one value. An ad's own expressions have far less: see `budgets`.
MAX_STEPS = 200_000
MAX_TEXT = 1_000_000  # characters in a string that an expression builds
MAX_REFERENCE_DEPTH = 1000  # summed over the expressions that are being evaluated inside one another


class LimitExceeded(Exception):
    """An evaluation was given up. Its value is `error`."""


class CircularMatch(LimitExceeded):
    """An attribute refers to itself. That is `undefined` in one ad, but fails a whole match."""


@dataclass(frozen=True, slots=True)
class Moment:
    """An absolute or relative time, as the library writes it. Only the library computes with these."""

    source: str


class Accounts(Protocol):
    """Where a definition gets the values of the ads' own expressions."""

    budget: Budget

    def value(self, scope: "Scope", spelling: str) -> Value: ...


class Context:
    """What all of one evaluation shares. It has a `budget` if it is of an ad's own expression, not a definition's."""

    __slots__ = ("accounts", "active", "budget", "depth", "limit", "now", "parsed", "steps")

    def __init__(
        self, now: int, budget: Budget | None = None, limit: int = MAX_STEPS, parsed: set[str] | None = None
    ) -> None:
        self.now = now
        self.budget = budget
        self.limit = limit
        self.parsed = set() if parsed is None else parsed  # the texts that are paid for
        self.accounts: Accounts | None = None
        self.steps = 0
        self.depth = 0
        self.active: set[tuple[int, str]] = set()  # the attributes under evaluation

    def spend(self, steps: int) -> None:
        """Call this before the work. What is refused is not counted, and so is left for other attributes."""
        if self.steps + steps > self.limit:
            raise LimitExceeded
        self.steps += steps

    def spend_on_parsing(self, source: str) -> None:
        steps_per_token = (self.budget or budgets.JOB).steps_per_token
        self.spend(len(source) * steps_per_token // budgets.CHARACTERS_PER_TOKEN)
        affordable = (self.limit - self.steps) // steps_per_token
        self.spend(budgets.tokens_to_parse(source, affordable) * steps_per_token)


Spellings = dict[str, tuple[str, ...]]


def spellings_of(names: Any) -> Spellings:
    """Map each name in lower case to the ways it is written."""
    found: Spellings = {}
    for name in sorted(names):
        found[name.lower()] = (*found.get(name.lower(), ()), name)
    return found


class Scope:
    """An ad, or a record inside one, as a value and as a place to look names up."""

    __slots__ = ("ad", "context", "parent", "spellings", "target")

    def __init__(self, ad: Ad, spellings: Spellings, parent: "Scope | None", context: Context) -> None:
        self.ad = ad
        self.spellings = spellings
        self.parent = parent
        self.context = context
        self.target: Scope | None = None  # in a match, the other ad

    def nested(self, record: Ad) -> "Scope":
        self.context.spend(4 + len(record))
        return Scope(record, spellings_of(record), self, self.context)

    def under(self, context: Context) -> "Scope":
        """Return the same scope for another evaluation."""
        parent = self.parent.under(context) if self.parent else None
        return Scope(self.ad, self.spellings, parent, context)

    def root(self) -> "Scope":
        scope = self
        while scope.parent:
            self.context.spend(1)
            scope = scope.parent
        return scope

    def spelling(self, name: str) -> str | None:
        for spelling in self.spellings.get(name, ()):
            if spelling in self.ad:
                return spelling
        return None

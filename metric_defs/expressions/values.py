"""ClassAd values in Python: None is `undefined`, ERROR is `error`, and a list is a list of values."""

from dataclasses import dataclass
from typing import Any

from poolstream.core.ads import Ad

Value = Any

# What one evaluation may spend. A step is a node of an ad's expression, or some bytes handed to a function.
MAX_STEPS = 200_000
MAX_TEXT = 1_000_000  # characters in a string that an expression builds
MAX_REFERENCE_DEPTH = 1000  # summed over the expressions that are being evaluated inside one another


class LimitExceeded(Exception):
    """An evaluation was given up. Its value is `error`."""


@dataclass(frozen=True, slots=True)
class Moment:
    """An absolute or relative time, as the library writes it. Only the library computes with these."""

    source: str


class Context:
    """What all of one evaluation shares."""

    __slots__ = ("active", "depth", "now", "steps")

    def __init__(self, now: int) -> None:
        self.now = now
        self.steps = 0
        self.depth = 0
        self.active: set[tuple[int, str]] = set()  # the attributes under evaluation

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise LimitExceeded


Spellings = dict[str, tuple[str, ...]]


def spellings_of(names: Any) -> Spellings:
    """Map each name in lower case to the ways it is written."""
    found: Spellings = {}
    for name in sorted(names):
        found[name.lower()] = (*found.get(name.lower(), ()), name)
    return found


class Scope:
    """An ad, or a record inside one, as a value and as a place to look names up."""

    __slots__ = ("ad", "context", "parent", "spellings")

    def __init__(self, ad: Ad, spellings: Spellings, parent: "Scope | None", context: Context) -> None:
        self.ad = ad
        self.spellings = spellings
        self.parent = parent
        self.context = context

    def nested(self, record: Ad) -> "Scope":
        self.context.spend(len(record))
        return Scope(record, spellings_of(record), self, self.context)

    def root(self) -> "Scope":
        scope = self
        while scope.parent:
            scope = scope.parent
        return scope

    def spelling(self, name: str) -> str | None:
        for spelling in self.spellings.get(name, ()):
            if spelling in self.ad:
                return spelling
        return None

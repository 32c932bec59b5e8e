"""Evaluate an expression between a job and many slots: once for each distinct set of the values that it reads."""

import enum
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Final

from poolstream.core.ads import EXPRESSION, Ad
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions import budgets
from poolstream.metric_defs.expressions.evaluator import resolve
from poolstream.metric_defs.expressions.values import (
    CircularMatch,
    Context,
    LimitExceeded,
    Scope,
    Spellings,
    Value,
    spellings_of,
)

STEPS_FOR_ONE_VALUE = 50_000
_MOST_GIVEN_UP = 10  # evaluations for one job, after which the rest are not tried
_STEPS_TO_BEGIN = 30  # an evaluation
# Their values depend on chance, or on the config of the daemon that evaluates them.
UNKNOWABLE_CALL = re.compile(r"\b(random|userMap|userHome)\s*\(", re.IGNORECASE)


class Undecided(enum.Enum):
    UNDECIDED = "undecided"


UNDECIDED: Final = Undecided.UNDECIDED  # stands for a value whose evaluation was given up


class Side(enum.Enum):
    """Whose expression it is, and so which ad is MY."""

    JOB = "job"
    SLOT = "slot"


class _WatchedSpellings(dict[str, tuple[str, ...]]):
    """Notes each name that the evaluator looks for in an ad, whether or not it is there."""

    def __init__(self, spellings: Spellings) -> None:
        super().__init__(spellings)
        self.read: set[str] = set()

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return super().get(name, default)


class Job:
    """A job under examination, and the steps that may still be spent on it."""

    def __init__(self, ad: Ad, steps: int) -> None:
        self.ad = ad
        self.spellings = _WatchedSpellings(spellings_of(ad))
        self.steps_left = steps
        self.given_up = 0
        self.parsed: set[str] = set()

    @property
    def is_spent(self) -> bool:
        return self.steps_left <= 0 or self.given_up >= _MOST_GIVEN_UP

    def spelling(self, name: str) -> str | None:
        return self.spellings[name.lower()][0] if name.lower() in self.spellings else None

    def held(self, name: str) -> Any:
        return self.ad.get(self.spelling(name) or name)


@dataclass
class Evaluation:
    """An expression's values, each with the rows that have it, and the names (in lower case) that it looked for."""

    values: list[tuple[Value, list[int]]] = field(default_factory=list)
    job_reads: set[str] = field(default_factory=set)
    slot_reads: set[str] = field(default_factory=set)


class SlotTable:
    """Ads that a job may be matched with. A row is an ad's place among them."""

    def __init__(self, ads: list[Ad], now: int) -> None:
        self.ads = ads
        self.now = now
        self._spellings = _WatchedSpellings(spellings_of(set().union(*ads)))
        self._columns: dict[str, list[Any]] = {}
        self._keys: dict[str, list[str]] = {}
        self._by_string: dict[str, dict[str | None, list[int]]] = {}

    def spelling(self, name: str) -> str | None:
        """Return how some ad spells a name, if any has it."""
        return self._spellings[name.lower()][-1] if name.lower() in self._spellings else None

    def column(self, name: str) -> list[Any]:
        """Return what each row holds for an attribute, unevaluated."""
        name = name.lower()
        if name not in self._columns:
            column: list[Any] = [None] * len(self.ads)
            for spelling in dict.get(self._spellings, name, ()):
                column = [ad.get(spelling, earlier) for ad, earlier in zip(self.ads, column)]
            self._columns[name] = column
        return self._columns[name]

    def rows_that_may_equal(self, name: str, string: str) -> list[int]:
        """Leave out the rows whose attribute is plainly another string, in any letter case."""
        if name not in self._by_string:
            by_string: dict[str | None, list[int]] = {}
            for row, held in enumerate(self.column(name)):
                is_plain = type(held) is str and not held.startswith(EXPRESSION)
                by_string.setdefault(held.lower() if is_plain else None, []).append(row)
            self._by_string[name] = by_string
        by_string = self._by_string[name]
        return by_string.get(string.lower(), []) + by_string.get(None, [])

    def _key_column(self, name: str) -> list[str]:
        """Equal keys mean equal values. As they are, 1 equals true, and a list can't be a key."""
        if name not in self._keys:
            spellings = self._spellings[name]
            keys = list(map(repr, self.column(name)))
            for row in range(len(keys)):
                # Where it is absent, and not just undefined, a bare name is sought in the other ad.
                if keys[row] == "None" and self.ads[row].keys().isdisjoint(spellings):
                    keys[row] = ""
            self._keys[name] = keys
        return self._keys[name]

    def grouped(self, rows: list[int], names: Iterable[str]) -> list[list[int]]:
        """Group rows by what they hold for some names, given in lower case. The order of rows is kept."""
        groups = [rows] if rows else []
        for name in sorted(self._spellings.keys() & names):
            keys = self._key_column(name)
            smaller: list[list[int]] = []
            for group in groups:
                by_key: dict[str, list[int]] = {}
                for row in group:
                    by_key.setdefault(keys[row], []).append(row)
                smaller += by_key.values()
            groups = smaller
        return groups

    def evaluate(self, text: str, side: Side, job: Job, rows: Iterable[int]) -> Evaluation:
        """Evaluate for the first row, and see what that read. Rows that hold the same there have the same value."""
        evaluation = Evaluation()
        source = EXPRESSION + text
        job.spellings.read = evaluation.job_reads
        waiting: list[tuple[list[int], set[str]]] = [(sorted(rows), set())]  # with the names that they agree on
        while waiting:
            group, agreed = waiting.pop()
            if not group:
                continue
            value = self._value(source, side, job, group[0])
            read = self._spellings.read
            if len(group) > 1 and not read <= agreed:
                job.steps_left -= len(group) * len(read - agreed) // 2
                group, *others = self.grouped(group, read - agreed)
                agreed = agreed | read
                waiting += [(other, agreed) for other in others]
            evaluation.values.append((value, group))
            evaluation.slot_reads |= read
        job.spellings.read = set()
        return evaluation

    def _value(self, source: str, side: Side, job: Job, row: int) -> Value:
        self._spellings.read = set()
        if job.is_spent:
            return UNDECIDED
        context = Context(self.now, budgets.DAEMON, STEPS_FOR_ONE_VALUE, job.parsed)
        of_job = Scope(job.ad, job.spellings, None, context)
        of_slot = Scope(self.ads[row], self._spellings, None, context)
        of_job.target = of_slot
        of_slot.target = of_job
        try:
            value = resolve(source, of_job if side is Side.JOB else of_slot)
        except CircularMatch:
            value = ERROR
        except (LimitExceeded, RecursionError):
            job.steps_left -= STEPS_FOR_ONE_VALUE
            job.given_up += 1
            return UNDECIDED
        finally:
            of_slot.target = None  # a cycle would wait for the garbage collector
        job.steps_left -= _STEPS_TO_BEGIN + context.steps
        if value is ERROR and UNKNOWABLE_CALL.search(source):
            return UNDECIDED
        return value

"""Many ads evaluated together, a column at a time, so that what definitions share is computed once."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any

from poolstream.core.ads import EXPRESSION, Ad
from poolstream.core.classad_syntax import ERROR
from poolstream.metric_defs.expressions.evaluator import Evaluator, look_up
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.values import Context, LimitExceeded, Scope, Spellings, Value, spellings_of

_NONE = type(None)
_PLAIN = frozenset({int, float, bool, str, _NONE})


class AdTable:
    """Some ads of a chunk. `rows` has their places in it. The lists that it returns must not be changed."""

    def __init__(self, ads: list[Ad], rows: Sequence[int], spellings: Spellings, now: int, drops: Counter[str]) -> None:
        self.ads, self.rows, self.spellings, self.now, self.drops = ads, rows, spellings, now, drops
        self._attributes: dict[str, list[Value]] = {}
        self._values: dict[str, list[Value]] = {}
        self._strings: dict[str, list[Value]] = {}
        self._selections: dict[str, AdTable] = {}
        # The attributes whose values can key a dict: all plain, and no 1 beside a 1.0 or a true.
        self._keyable: set[str] = set()

    @classmethod
    def of(cls, ads: list[Ad], now: int, drops: Counter[str]) -> "AdTable":
        return cls(ads, range(len(ads)), spellings_of(set().union(*ads)), now, drops)

    def __len__(self) -> int:
        return len(self.ads)

    def keeping(self, wanted: Sequence[bool]) -> "AdTable":
        if all(wanted):
            return self
        ads, rows = list(compress(self.ads, wanted)), list(compress(self.rows, wanted))
        return AdTable(ads, rows, self.spellings, self.now, self.drops)

    def where(self, condition: Expression) -> "AdTable":
        """Keep the ads for which `condition` is true; a number won't do."""
        if condition.key not in self._selections:
            kept = self.keeping([value is True for value in self.values(condition)])
            if kept is self:
                return self  # remembering it would make a cycle, which only the garbage collector could free
            self._selections[condition.key] = kept
        return self._selections[condition.key]

    def with_alias(self, alias: str, spelling: str) -> "AdTable":
        return AdTable(self.ads, self.rows, self.spellings | {alias: (spelling,)}, self.now, self.drops)

    def for_each(self, items: Expression, alias: str) -> "AdTable":
        """Repeat each ad for each plain element of a list, which it then has under `alias`."""
        lists = zip(self.ads, self.rows, self.values(items))
        pairs = [
            (ad | {alias: item}, row)
            for ad, row, some in lists
            if type(some) is list
            for item in some
            if type(item) in _PLAIN
        ]
        spellings = self.spellings | {alias: (alias,)}
        return AdTable([ad for ad, _ in pairs], [row for _, row in pairs], spellings, self.now, self.drops)

    def attribute(self, name: str) -> list[Value]:
        """Return each ad's value for a name, given in lower case."""
        if name not in self._attributes:
            self._attributes[name] = self._read(name)
        return self._attributes[name]

    def values(self, expression: Expression) -> list[Value]:
        if expression.attribute:
            return self.attribute(expression.attribute)
        if expression.key not in self._values:
            self._values[expression.key] = self._compute(expression)
        return self._values[expression.key]

    def strings(self, name: str) -> list[Value]:
        """Like `attribute`, with "" for whatever is no string."""
        if name not in self._strings:
            self._strings[name] = only_strings(self.attribute(name), "")
        return self._strings[name]

    def constant(self, expression: Expression) -> Value:
        """Evaluate an expression that reads no attribute, though perhaps the time."""
        return expression.literal or self._evaluate(expression.evaluate, [{}])[0]

    def attribute_at(self, index: int, name: str) -> Value:
        return self._evaluate(lambda scope: look_up(scope, name), [self.ads[index]])[0]

    def _read(self, name: str) -> list[Value]:
        spellings = self.spellings.get(name, ())
        if name == "currenttime" or not spellings:
            self._keyable.add(name)
            return [self.now if name == "currenttime" else None] * len(self)
        held: list[Any] = list(map(dict.get, self.ads, repeat(spellings[0])))
        for spelling in spellings[1:]:
            held = [ad.get(spelling) if value is None else value for ad, value in zip(self.ads, held)]
        kinds = set(map(type, held))
        if not _all_plain(held, kinds):
            return self._evaluate(lambda scope: look_up(scope, name), self.ads)
        if len(kinds & {int, float, bool}) < 2:
            self._keyable.add(name)
        return held

    def _compute(self, expression: Expression) -> list[Value]:
        if expression.is_constant:
            return [self.constant(expression)] * len(self)
        columns = [self.attribute(name) for name in expression.attributes if name in self.spellings]
        if expression.reads_any or not self._keyable.issuperset(expression.attributes & self.spellings.keys()):
            return self._evaluate(expression.evaluate, self.ads)
        # Most expressions read a few attributes with few values, such as State: one ad can stand for its like.
        keys = columns[0] if len(columns) == 1 else list(zip(*columns)) if columns else [()] * len(self)
        examples = dict(zip(keys, self.ads))
        results = dict(zip(examples, self._evaluate(expression.evaluate, list(examples.values()))))
        return list(map(results.__getitem__, keys))

    def _evaluate(self, evaluate: Evaluator, ads: list[Ad]) -> list[Value]:
        context, values = Context(self.now), []
        for ad in ads:
            context.steps = 0
            try:
                values.append(evaluate(Scope(ad, self.spellings, None, context)))
            except (LimitExceeded, RecursionError):
                self.drops["expression_limit"] += 1
                values.append(ERROR)
                context = Context(self.now)
        return values


def only_strings(column: list[Value], otherwise: str | None = None) -> list[Value]:
    return column if set(map(type, column)) == {str} else [v if type(v) is str else otherwise for v in column]


def _all_plain(held: list[Any], kinds: set[type]) -> bool:
    """Whether these are their own values: no expression, list or record, and no integer beyond 64 bits."""
    if not kinds <= _PLAIN:
        return False
    if str in kinds and EXPRESSION in "".join(held if len(kinds) == 1 else [v for v in held if type(v) is str]):
        return False
    return int not in kinds or bool(max(held if len(kinds) == 1 else [v for v in held if type(v) is int]) < 2**63)

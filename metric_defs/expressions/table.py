"""Many ads evaluated together, a column at a time, so that what ads or definitions share is computed once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any

from poolstream.core.ads import EXPRESSION, Ad, name_of
from poolstream.core.ads.flat import column_of, names_in, select_ads
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions import columns
from poolstream.metric_defs.expressions.accounts import DaemonAccounts, JobAccounts
from poolstream.metric_defs.expressions.columns import Column
from poolstream.metric_defs.expressions.evaluator import Evaluator, look_up
from poolstream.metric_defs.expressions.expression import Expression, parse_ad_expression
from poolstream.metric_defs.expressions.typed_columns import (
    PLAIN,
    has_minus_zero,
    is_uniform,
    kinds_of,
    longest,
    of_kinds,
    part_of,
    repeated,
    those_of,
    typed_column,
    where_true,
)
from poolstream.metric_defs.expressions.values import Context, LimitExceeded, Scope, Spellings, Value, spellings_of

FEW_ADS = 24  # for fewer, setting up columns costs more than it saves
_FEW_SOURCES = 32
_CHARACTERS_PER_AD = 1
_FEW_KEYS = 4
_LONGEST_KEPT = 200  # characters of what an expression remembers
_NUMBERS = frozenset({int, float, bool})


class _SharedLimits:
    """Shared by a table and those cut from it."""

    def __init__(self, accounts: DaemonAccounts, over_limit: set[str]) -> None:
        self.accounts = accounts
        self.over_limit = over_limit
        self.were_hit = False
        self.named: dict[int, Ad] = {}  # by id, the ads that are in `over_limit`

    def for_copies(self) -> "_SharedLimits":
        return _SharedLimits(self.accounts.for_copies(), self.over_limit)


class AdTable:
    """Some ads of a chunk. `rows` has their places in it. The lists that it returns must not be changed."""

    def __init__(
        self,
        ads: Sequence[Ad],
        rows: Sequence[int],
        spellings: Spellings,
        now: int,
        drops: Counter[str],
        limits: _SharedLimits | None = None,
    ) -> None:
        self.ads = ads
        self.rows = rows
        self.spellings = spellings
        self.now = now
        self.drops = drops
        self._columns: dict[Hashable, Column] = {}
        self._plain_columns: dict[str, Column | None] = {}
        # The columns of the table that this was cut from. Holding that table would make a cycle, which only the
        # garbage collector could free.
        self._wider: tuple[dict[Hashable, Column], Sequence[bool]] = ({}, ())
        self._selections: dict[str, AdTable] = {}
        self._groupings: dict[Hashable, dict[Any, Sequence[int]]] = {}
        self._limits = limits or _SharedLimits(DaemonAccounts(), set())

    @classmethod
    def of(cls, ads: Sequence[Ad], now: int, drops: Counter[str], over_limit: set[str] | None = None) -> "AdTable":
        """`over_limit` gets the name of each ad for which an evaluation is given up."""
        limits = _SharedLimits(DaemonAccounts(), set() if over_limit is None else over_limit)
        return cls(ads, range(len(ads)), spellings_of(names_in(ads)), now, drops, limits)

    @classmethod
    def of_jobs(
        cls, jobs: Sequence[Ad], now: int, drops: Counter[str], over_limit: set[str], named: frozenset[str]
    ) -> "AdTable":
        """Like `of`. `named` has the attributes that definitions and documents name, which share a job's budget."""
        spellings = spellings_of(names_in(jobs))
        # The accounts look through a twin, since the table itself would make a cycle. No column is read twice.
        twin = cls(jobs, range(len(jobs)), spellings, now, drops)
        limits = _SharedLimits(JobAccounts(named, partial(twin._not_plain, named)), over_limit)
        table = cls(jobs, range(len(jobs)), spellings, now, drops, limits)
        table._plain_columns = twin._plain_columns
        return table

    def _not_plain(self, names: frozenset[str]) -> list[str]:
        """Return the spellings of those names under which some ad has more than a plain value."""
        found: list[str] = []
        for name in sorted(self.spellings.keys() & names):
            if len(self.spellings[name]) > 1 or self._plain_column(name) is None:
                found += self.spellings[name]
        return found

    def __len__(self) -> int:
        return len(self.rows)

    def keeping(self, wanted: Sequence[bool]) -> "AdTable":
        """Return a table of the wanted ads, which reuses the columns that this one has computed."""
        if all(wanted):
            return self
        ads = select_ads(self.ads, wanted)
        rows = list(compress(self.rows, wanted))
        kept = AdTable(ads, rows, self.spellings, self.now, self.drops, self._limits)
        kept._wider = (self._columns, wanted)
        return kept

    def where(self, condition: Expression) -> "AdTable":
        """Keep the ads for which `condition` is true; a number won't do."""
        if condition.identity not in self._selections:
            kept = self.keeping(where_true(self.values(condition)))
            if kept is self:
                return self
            self._selections[condition.identity] = kept
        return self._selections[condition.identity]

    def with_alias(self, alias: str, spelling: str) -> "AdTable":
        """Return the same ads, in which `alias` is a further name for the attribute `spelling`."""
        spellings = self.spellings | {alias: (spelling,)}
        return AdTable(self.ads, self.rows, spellings, self.now, self.drops, self._limits.for_copies())

    def for_each(self, items: Expression, alias: str) -> "AdTable":
        """Repeat each ad for each plain element of a list, which it then has under `alias`."""
        ads = []
        rows = []
        for ad, row, elements in zip(self.ads, self.rows, self.values(items)):
            if type(elements) is not list:
                continue
            for element in elements:
                if type(element) in PLAIN:
                    ads.append(ad | {alias: element})
                    rows.append(row)
        spellings = self.spellings | {alias: (alias,)}
        return AdTable(ads, rows, spellings, self.now, self.drops, self._limits.for_copies())

    def once(self, key: Hashable, compute: Callable[..., Column], *arguments: Any) -> Column:
        """Return the column that `key` stands for, computing it if need be."""
        column = self._columns.get(key)
        if column is None:
            wider, wanted = self._wider
            column = part_of(wider[key], wanted) if key in wider else compute(*arguments)
            self._columns[key] = column
        return column

    def attribute(self, name: str) -> Column:
        """Return each ad's value for a name, given in lower case."""
        return self.once(name, self._read, name)

    def strings(self, name: str) -> Column:
        """Like `attribute`, with "" for whatever is no string."""
        return self.once(("string", name), lambda: only_strings(self.attribute(name), ""))

    def values(self, expression: Expression) -> Column:
        if expression.attribute:
            return self.attribute(expression.attribute)
        return self.once(("value", expression.identity), self._compute, expression)

    def operand(self, expression: Expression) -> Column:
        """Like `values`, for a part of an expression. A limit ends the whole of that, so here it raises."""
        if expression.attribute:
            column = self.attribute(expression.attribute)
        else:
            column = self.once(("value", expression.identity), self._by_columns, expression)
        if self._limits.were_hit:
            raise LimitExceeded
        return column

    def constant(self, expression: Expression) -> Value:
        """Evaluate an expression that reads no attribute, though perhaps the time."""
        if expression.literal:
            return expression.literal
        return self._evaluate(expression.evaluate, [{}])[0]

    def attribute_at(self, index: int, name: str) -> Value:
        return self._evaluate(lambda scope: look_up(scope, name), [self.ads[index]])[0]

    def groups(self, name: Hashable, keys: Callable[[], list[Column]]) -> dict[Any, Sequence[int]]:
        """Return the indices that have each tuple of values in some columns, in the order of the first of each."""
        if name not in self._groupings:
            self._groupings[name] = _grouped(keys(), len(self))
        return self._groupings[name]

    def _held(self, name: str) -> list[Any]:
        """Return what each ad holds under any spelling of a name, unevaluated."""
        if name == "currenttime":
            return repeated(self.now, len(self))
        spellings = self.spellings.get(name)
        if not spellings:
            return repeated(None, len(self))
        held = column_of(self.ads, spellings[0])
        for spelling in spellings[1:]:
            held = [other if value is None else value for value, other in zip(held, column_of(self.ads, spelling))]
        return typed_column(held)

    def _plain_column(self, name: str) -> Column | None:
        """Return what the ads hold under a name, if all of it is plain."""
        if name not in self._plain_columns:
            held = self._held(name)
            self._plain_columns[name] = held if _all_plain(held) else None
        return self._plain_columns[name]

    def _read(self, name: str) -> Column:
        plain = self._plain_column(name)
        if plain is not None:
            return plain

        def evaluate(scope: Scope) -> Value:
            return look_up(scope, name)

        keys = self._keys_of_alike_ads(name)
        if keys is not None:
            counted = self.drops["expression_limit"]
            column = self._by_example(evaluate, keys, {})
            if self._limits.accounts.ads_are_alike:
                return column
            self.drops["expression_limit"] = counted  # an example met its budget, so each ad is evaluated after all
        return self._evaluate(evaluate, self.ads)

    def _keys_of_alike_ads(self, name: str) -> list[Any] | None:
        """Return keys that are equal where an attribute's expression must give equal values, if that can be told.

        Glideins all have the same few expressions, and those mostly read the same values.
        """
        if len(self) < FEW_ADS or not self._limits.accounts.ads_are_alike:
            return None
        held = self._held(name)
        names_read = _read_by(held)
        if names_read is None:
            return None
        inputs: list[Any] = [self._plain_column(other) for other in names_read if other in self.spellings]
        if None in inputs:
            return None
        return _keys([held, *inputs])

    def _compute(self, expression: Expression) -> Column:
        if not self._limits.were_hit:
            counted = self.drops["expression_limit"]
            try:
                return self._by_columns(expression)
            except LimitExceeded:
                self.drops["expression_limit"] = counted
        return self._by_ads(expression)

    def _by_columns(self, expression: Expression) -> Column:
        if expression.is_constant:
            return repeated(self.constant(expression), len(self))
        if len(self) < FEW_ADS or not expression.operands:
            return self._by_ads(expression)
        if len(expression.attributes) == 1:
            [name] = expression.attributes
            if _has_few_values(self.attribute(name)):
                return self._by_ads(expression)
        return columns.evaluate(expression, self)

    def _by_ads(self, expression: Expression) -> Column:
        """Most expressions read a few attributes with few values, such as State: one ad can stand for its like."""
        if not expression.by_value:
            return self._evaluate(expression.evaluate, self.ads)
        inputs = [self.attribute(name) for name in expression.attributes]
        if self.ads and all(map(is_uniform, inputs)):
            return repeated(self._evaluate(expression.evaluate, self.ads[:1])[0], len(self))
        keys = _keys(inputs)
        if not keys:
            return self._evaluate(expression.evaluate, self.ads)
        remembers = expression.is_worth_remembering and _are_short_strings(inputs)
        return self._by_example(expression.evaluate, keys, expression.memory() if remembers else {})

    def _by_example(self, evaluate: Evaluator, keys: list[Any], known: dict[Any, Value]) -> Column:
        """Evaluate one ad for each key that is not `known`, and give its value to all the ads with that key."""
        examples = _examples(keys)
        fresh = [key for key in examples if key not in known] if known else examples
        fresh_ads = [self.ads[examples[key]] for key in fresh]
        results = dict(zip(fresh, self._evaluate(evaluate, fresh_ads)))
        known.update(results)
        values = map(known.__getitem__, keys)
        column = of_kinds(values, kinds_of(list(results.values()))) if len(fresh) == len(examples) else list(values)
        for key, result in results.items():  # an error may be a limit, which is counted each time
            if type(result) not in PLAIN or (type(result) is str and len(result) > _LONGEST_KEPT):
                del known[key]
        return column

    def _evaluate(self, evaluate: Evaluator, ads: Iterable[Ad]) -> Column:
        values = []
        context = Context(self.now)
        context.accounts = self._limits.accounts
        for ad in ads:
            context.steps = 0
            try:
                values.append(evaluate(Scope(ad, self.spellings, None, context)))
            except (LimitExceeded, RecursionError):
                self._give_up_on(ad)
                values.append(ERROR)
                context.depth = 0
                context.active.clear()
        return values

    def _give_up_on(self, ad: Ad) -> None:
        limits = self._limits
        self.drops["expression_limit"] += 1
        limits.were_hit = True
        if id(ad) not in limits.named:
            limits.named[id(ad)] = ad
            limits.over_limit.add(name_of(ad))


def only_strings(column: Column, otherwise: str | None = None) -> Column:
    """Return the column with `otherwise` in place of each value that is no string."""
    if kinds_of(column) == {str}:
        return column
    return [value if type(value) is str else otherwise for value in column]


def _has_few_values(column: Column) -> bool:
    """Judge by the first rows whether a column mostly repeats itself."""
    if is_uniform(column):
        return True
    keys = _keys([column[:FEW_ADS]])
    return keys is not None and 0 < len(set(keys)) < FEW_ADS // 2


def _are_short_strings(inputs: list[Column]) -> bool:
    if not all(kinds_of(column) == {str} for column in inputs):
        return False
    return sum(map(longest, inputs)) <= _LONGEST_KEPT


def _all_plain(held: list[Any]) -> bool:
    """Whether these are their own values: no expression, list or record, and no integer beyond 64 bits."""
    kinds = kinds_of(held)
    if not kinds <= PLAIN:
        return False
    if is_uniform(held):
        held = held[:1]
    if EXPRESSION in "".join(those_of(str, held, kinds)):
        return False
    return bool(max(those_of(int, held, kinds), default=0) < 2**63)


def _read_by(held: list[Any]) -> set[str] | None:
    """Return the attributes that the expressions in a column read, if they are few and that is known."""
    if not kinds_of(held) <= PLAIN:
        return None
    sources = [value[1:] for value in set(held) if type(value) is str and value.startswith(EXPRESSION)]
    if sum(map(len, sources)) > _CHARACTERS_PER_AD * len(held):  # no ad's budget pays for this parsing
        return None
    if len(sources) > _FEW_SOURCES:
        return None
    names: set[str] = set()
    for source in sources:
        expression = parse_ad_expression(source)
        if expression is None or not expression.by_value:
            return None
        names |= expression.attributes
    return names


def _keys(inputs: list[Column]) -> list[Any] | None:
    """Return a key for each row that tells its values apart, or None if some can't key a dict."""
    parts = []
    for column in inputs:
        kinds = kinds_of(column)
        if not kinds <= PLAIN or has_minus_zero(column):
            return None
        parts.append(column)
        if len(kinds & _NUMBERS) > 1:  # to a dict, 1 is 1.0 and true
            parts.append(list(map(type, column)))
    return parts[0] if len(parts) == 1 else list(zip(*parts))


def _examples(keys: list[Any]) -> dict[Any, int]:
    """Return a row for each key."""
    if len(set(keys[:FEW_ADS])) <= _FEW_KEYS:  # searching for a few keys is quicker than numbering every row
        distinct = dict.fromkeys(keys)
        if len(distinct) <= _FEW_KEYS:
            return {key: keys.index(key) for key in distinct}
    return dict(zip(keys, range(len(keys))))


def _grouped(keys: list[Column], size: int) -> dict[Any, Sequence[int]]:
    if all(is_uniform(column) or column.count(column[0]) == size for column in keys):
        return {tuple(column[0] for column in keys): range(size)}
    groups: dict[Any, Any] = defaultdict(list)
    if len(keys) == 1:  # this saves making a tuple for each row
        for index, value in enumerate(keys[0]):
            groups[value].append(index)
        return {(value,): indices for value, indices in groups.items()}
    for index, key in enumerate(zip(*keys)):
        groups[key].append(index)
    return groups

"""Columns that know what they hold. Nearly every use of a column asks, and most columns are used many times."""

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from itertools import compress, repeat
from math import copysign
from typing import Any

from poolstream.metric_defs.expressions.values import Value

PLAIN = frozenset({int, float, bool, str, type(None)})


class Surveyed(list[Value]):
    """It must not be changed. If `is_uniform`, all its values are equal and of one plain type."""

    __slots__ = ("is_uniform", "kinds", "longest")
    is_uniform: bool
    kinds: AbstractSet[type]
    longest: int | None


def surveyed(values: Iterable[Value]) -> Surveyed:
    column = Surveyed(values)
    column.kinds, column.longest = set(map(type, column)), None
    may_be_uniform = len(column.kinds) == 1 and column.kinds <= PLAIN and column[0] == column[-1]
    column.is_uniform = may_be_uniform and column.count(column[0]) == len(column) and not has_minus_zero(column)
    return column


def has_minus_zero(column: list[Value]) -> bool:
    """It equals 0.0, but `string()` and `pow()` tell them apart."""
    zeros = filter((0.0).__eq__, those_of(float, column, kinds_of(column)))
    return -1 in map(copysign, repeat(1), zeros)


def those_of(kind: type, column: list[Any], kinds: AbstractSet[type]) -> list[Any]:
    """Return the values of one type, from a column that has these `kinds`."""
    if kind not in kinds:
        return []
    return column if len(kinds) == 1 else [value for value in column if type(value) is kind]


def of_kinds(values: Iterable[Value], kinds: AbstractSet[type], uniform: bool = False) -> Surveyed:
    """For values, at least one, of which these facts are known already."""
    column = Surveyed(values)
    column.kinds, column.is_uniform, column.longest = kinds, uniform, None
    return column


def part_of(column: list[Value], wanted: Iterable[bool]) -> list[Value]:
    if type(column) is Surveyed and len(column.kinds) == 1:
        return of_kinds(compress(column, wanted), column.kinds, column.is_uniform) or []
    return list(compress(column, wanted))


def merged(keys: list[Value], parts: dict[Value, list[Value]]) -> Surveyed:
    """Take for each key the next value of its part, all of which get used. A key with no part stands for itself."""
    sources = {key: iter(parts[key]) if key in parts else repeat(key) for key in set(keys)}
    kinds = set[type]().union(*(kinds_of(parts.get(key, [key])) for key in sources))
    return of_kinds(map(next, map(sources.__getitem__, keys)), kinds)


def where_true(column: list[Value]) -> list[bool]:
    return column if type(column) is Surveyed and column.kinds == {bool} else [value is True for value in column]


def repeated(value: Value, count: int) -> Surveyed:
    column = surveyed([value] if count else [])
    column *= count
    return column


def kinds_of(column: list[Any]) -> AbstractSet[type]:
    return column.kinds if type(column) is Surveyed else set(map(type, column))


def is_uniform(column: list[Any]) -> bool:
    """False may be wrong, and only costs time."""
    return type(column) is Surveyed and column.is_uniform


def longest(texts: list[str]) -> int:
    if type(texts) is not Surveyed:
        return max(map(len, texts), default=0)
    if texts.longest is None:
        texts.longest = max(map(len, texts[:1] if texts.is_uniform else texts), default=0)
    return texts.longest

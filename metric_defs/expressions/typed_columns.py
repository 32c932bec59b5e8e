"""Columns that know what they hold. Nearly every use of a column asks, and most columns are used many times."""

from collections.abc import Iterable, Iterator
from collections.abc import Set as AbstractSet
from itertools import compress, repeat
from math import copysign
from typing import Any

from poolstream.metric_defs.expressions.values import Value

PLAIN = frozenset({int, float, bool, str, type(None)})


class TypedColumn(list[Value]):
    """A column that knows its values' types, and so must not be changed.

    If `is_uniform`, all its values are equal and of one plain type.
    """

    __slots__ = ("is_uniform", "kinds", "longest")
    is_uniform: bool
    kinds: AbstractSet[type]
    longest: int | None


def typed_column(values: Iterable[Value]) -> TypedColumn:
    """Make a column, and find out what it holds."""
    column = TypedColumn(values)
    column.kinds = set(map(type, column))
    column.longest = None
    may_be_uniform = len(column.kinds) == 1 and column.kinds <= PLAIN and column[0] == column[-1]
    column.is_uniform = may_be_uniform and column.count(column[0]) == len(column) and not has_minus_zero(column)
    return column


def has_minus_zero(column: list[Value]) -> bool:
    """Whether a column holds -0.0, which equals 0.0 although `string()` and `pow()` tell them apart."""
    # Built-in functions keep both loops out of Python's bytecode; this runs for every column of reals.
    zeros = filter((0.0).__eq__, those_of(float, column, kinds_of(column)))
    return -1 in map(copysign, repeat(1), zeros)


def those_of(kind: type, column: list[Any], kinds: AbstractSet[type]) -> list[Any]:
    """Return the values of one type, from a column that has these `kinds`."""
    if kind not in kinds:
        return []
    return column if len(kinds) == 1 else [value for value in column if type(value) is kind]


def of_kinds(values: Iterable[Value], kinds: AbstractSet[type], uniform: bool = False) -> TypedColumn:
    """Make a column of at least one value, whose types are known already."""
    column = TypedColumn(values)
    column.kinds = kinds
    column.is_uniform = uniform
    column.longest = None
    return column


def part_of(column: list[Value], wanted: Iterable[bool]) -> list[Value]:
    """Return the wanted rows of a column."""
    if type(column) is TypedColumn and len(column.kinds) == 1:
        part = of_kinds(compress(column, wanted), column.kinds, column.is_uniform)
        return part if part else []  # an empty column has no kinds, and is not uniform
    return list(compress(column, wanted))


def merged(keys: list[Value], parts: dict[Value, list[Value]]) -> TypedColumn:
    """Take for each key the next value of its part, all of which get used. A key with no part stands for itself."""
    sources: dict[Value, Iterator[Value]] = {}
    kinds: set[type] = set()
    for key in set(keys):
        if key in parts:
            sources[key] = iter(parts[key])
            kinds.update(kinds_of(parts[key]))
        else:
            sources[key] = repeat(key)
            kinds.add(type(key))
    source_of_each_row = map(sources.__getitem__, keys)
    return of_kinds(map(next, source_of_each_row), kinds)


def where_true(column: list[Value]) -> list[bool]:
    if type(column) is TypedColumn and column.kinds == {bool}:
        return column
    return [value is True for value in column]


def repeated(value: Value, count: int) -> TypedColumn:
    column = typed_column([value] if count else [])
    column *= count
    return column


def kinds_of(column: list[Any]) -> AbstractSet[type]:
    return column.kinds if type(column) is TypedColumn else set(map(type, column))


def is_uniform(column: list[Any]) -> bool:
    """Whether all values are known to be the same. A uniform column may go unnoticed, which only costs time."""
    return type(column) is TypedColumn and column.is_uniform


def longest(texts: list[str]) -> int:
    if type(texts) is not TypedColumn:
        return max(map(len, texts), default=0)
    if texts.longest is None:
        texts.longest = max(map(len, texts[:1] if texts.is_uniform else texts), default=0)
    return texts.longest

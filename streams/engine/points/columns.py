"""Check the values that a definition has read, a column at a time."""

import math
from collections import Counter
from collections.abc import Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from operator import itemgetter
from types import NoneType
from typing import Any

from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions.typed_columns import kinds_of, longest
from poolstream.streams.engine.points.metric_texts import MAX_TEXT

_FEW = 8  # for more indices than this, an itemgetter is quicker than a loop


@dataclass(slots=True)
class Columns:
    """The places in the chunk, the machines and the values of some ads, as parallel lists."""

    rows: list[int]
    machines: list[str]
    values: list[Any]

    @classmethod
    def empty(cls) -> "Columns":
        return cls([], [], [])


def picked(column: Sequence[Any], indices: Sequence[int]) -> Any:
    """Return the values at some ascending indices. For all of them, that is the column itself and not a copy."""
    if len(indices) == len(column):
        return column
    if len(indices) > _FEW:
        return list(itemgetter(*indices)(column))
    return [column[index] for index in indices]


def finite_number_types(values: list[Any]) -> AbstractSet[type]:
    """Return the values' types if all are finite numbers, and otherwise an empty set."""
    kinds = kinds_of(values)
    if not kinds <= {int, float}:
        return set()
    if float in kinds and not math.isfinite(sum(values)):
        return set()
    return kinds


def _all_named(machines: list[str]) -> bool:
    return kinds_of(machines) == {str} and longest(machines) <= MAX_TEXT


def _drop_reason(machine: str | None, value: Any, fitting: frozenset[type]) -> str | None:
    if machine is None:
        return "bad_keyword"
    if len(machine) > MAX_TEXT:
        return "too_long"
    if value is None:
        return "undefined"
    if value is ERROR:
        return "error"
    kind = type(value)
    if kind not in fitting:
        return "wrong_type"
    if kind is float and not math.isfinite(value):
        return "not_finite"
    if kind is str and not value:
        return "empty_string"
    if kind is str and len(value) > MAX_TEXT:
        return "too_long"
    return None


def split_numbers_from_strings(
    columns: Columns, fitting: frozenset[type], drops: Counter[str]
) -> tuple[Columns, Columns]:
    """Return the ads whose values are numbers and those whose values are strings. Count the rest as dropped."""
    # Two common cases need no look at each ad.
    number_types = finite_number_types(columns.values)
    if number_types and number_types <= fitting and _all_named(columns.machines):
        return columns, Columns.empty()
    if kinds_of(columns.values) == {NoneType} and _all_named(columns.machines):
        drops["undefined"] += len(columns.values)
        return Columns.empty(), Columns.empty()

    numbers = Columns.empty()
    strings = Columns.empty()
    for row, machine, value in zip(columns.rows, columns.machines, columns.values):
        reason = _drop_reason(machine, value, fitting)
        if reason:
            drops[reason] += 1
            continue
        target = strings if type(value) is str else numbers
        target.rows.append(row)
        target.machines.append(machine)
        target.values.append(value)
    return numbers, strings

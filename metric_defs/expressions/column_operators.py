"""A binary operator over two columns at once, where their types make Python's own operator the right one."""

import math
import operator
from collections.abc import Callable
from functools import partial

from poolstream.metric_defs.expressions.operators import COMPARISONS, EXACT_IN_REAL, INT_LIMIT
from poolstream.metric_defs.expressions.typed_columns import PLAIN, kinds_of, of_kinds, repeated
from poolstream.metric_defs.expressions.values import Value

_Column = list[Value]
_Operator = Callable[[Value, Value], Value]
_NUMBERS = {int, float}


def _within(column: _Column, limit: int) -> bool:
    """Whether all values lie between -limit and limit. The sum finds a NaN, which would mislead `min` and `max`."""
    return bool(min(column) > -limit and max(column) < limit) and not math.isnan(sum(column))


def _identical(wanted: bool, left: _Column, right: _Column) -> _Column | None:
    """Apply `=?=` if `wanted` is true, and otherwise `=!=`."""
    left_kinds = kinds_of(left)
    right_kinds = kinds_of(right)
    kinds = left_kinds | right_kinds
    if not kinds <= PLAIN:
        return None
    if left_kinds.isdisjoint(right_kinds):
        return repeated(not wanted, len(left))
    if len(kinds & {int, float, bool}) > 1:  # to Python, 1 is 1.0 and true
        return None
    return of_kinds(map(operator.eq if wanted else operator.ne, left, right), {bool})


def _compared(compare: _Operator, left: _Column, right: _Column) -> _Column | None:
    kinds = kinds_of(left) | kinds_of(right)
    if not kinds <= _NUMBERS:
        return None
    if len(kinds) > 1:  # beside a real, ClassAds round a large integer, and Python does not
        for side in (left, right):
            if int in kinds_of(side) and not _within(side, EXACT_IN_REAL):
                return None
    return of_kinds(map(compare, left, right), {bool})


def _computed(compute: _Operator, left: _Column, right: _Column) -> _Column | None:
    if not kinds_of(left) | kinds_of(right) <= _NUMBERS:
        return None
    results = list(map(compute, left, right))
    return results if _within(results, INT_LIMIT) else None


# Each takes columns that are not empty, and returns None if it has to be done a row at a time.
AT_ONCE: dict[str, Callable[[_Column, _Column], _Column | None]] = {
    "=?=": partial(_identical, True),
    "=!=": partial(_identical, False),
    "+": partial(_computed, operator.add),
    "-": partial(_computed, operator.sub),
    "*": partial(_computed, operator.mul),
    **{symbol: partial(_compared, compare) for symbol, compare in COMPARISONS.items()},
}

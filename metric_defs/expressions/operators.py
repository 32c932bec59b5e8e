"""Operators and functions on plain values, for the common cases. Every other case goes to the library."""

import math
import operator
from collections.abc import Callable

from poolstream.core.ads.syntax import ERROR, Error
from poolstream.metric_defs.expressions import library, regexes
from poolstream.metric_defs.expressions.values import MAX_TEXT, Context, LimitExceeded, Value

Binary = Callable[[Value, Value, Context], Value]
_NUMBERS = (int, float)
_SCALARS = (int, float, str, bool, type(None))
_IDENTICAL_IF_EQUAL = (*_SCALARS, Error)
_SHORT_STRING = 2048  # comparing so many characters takes about a step
INT_LIMIT = 2**63
EXACT_IN_REAL = 2**53
COMPARISONS: dict[str, Callable[[Value, Value], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def truth(value: Value) -> bool | Error | None:
    """How a condition reads a value."""
    if value is True or value is False or value is None:
        return value
    return value != 0 if type(value) in _NUMBERS else ERROR


def _divide(left: Value, right: Value) -> Value:
    """Integers divide towards zero in ClassAds, and downwards in Python."""
    if type(left) is int and type(right) is int:
        return left // right if (left < 0) == (right < 0) else -(-left // right)
    return left / right


def _arithmetic(symbol: str, compute: Callable[[Value, Value], Value]) -> Binary:
    divides = symbol == "/"

    def apply(left: Value, right: Value, context: Context) -> Value:
        if type(left) in _NUMBERS and type(right) in _NUMBERS and (right or not divides):
            result = compute(left, right)
            if -INT_LIMIT < result < INT_LIMIT:
                return result
        elif (left is None and type(right) in _SCALARS) or (right is None and type(left) in _SCALARS):
            return None
        return library.operate(symbol, (left, right), context)

    return apply


def _comparison(symbol: str, compare: Callable[[Value, Value], bool]) -> Binary:
    def apply(left: Value, right: Value, context: Context) -> Value:
        kind = type(left)
        other = type(right)
        if kind is other:
            if kind in _NUMBERS or kind is bool:
                return compare(left, right)
            if kind is str and len(left) + len(right) < 1000 and left.isascii() and right.isascii():
                return compare(left.lower(), right.lower())
        if kind in _NUMBERS and other in _NUMBERS:
            return compare(float(left), float(right))
        if (left is None and other in _SCALARS) or (right is None and kind in _SCALARS):
            return None
        return library.operate(symbol, (left, right), context)

    return apply


def _identity(symbol: str, wanted: bool) -> Binary:
    def apply(left: Value, right: Value, context: Context) -> Value:
        if type(left) is str and len(left) > _SHORT_STRING:
            context.spend(len(left) // _SHORT_STRING)
        if type(left) in _IDENTICAL_IF_EQUAL and type(right) in _IDENTICAL_IF_EQUAL:
            are_identical = type(left) is type(right) and left == right
            return are_identical is wanted
        return library.operate(symbol, (left, right), context)

    return apply


def _by_library(symbol: str) -> Binary:
    return lambda left, right, context: library.operate(symbol, (left, right), context)


BINARY: dict[str, Binary] = {
    "+": _arithmetic("+", operator.add),
    "-": _arithmetic("-", operator.sub),
    "*": _arithmetic("*", operator.mul),
    "/": _arithmetic("/", _divide),
    **{symbol: _comparison(symbol, compare) for symbol, compare in COMPARISONS.items()},
    "=?=": _identity("=?=", True),
    "=!=": _identity("=!=", False),
} | {symbol: _by_library(symbol) for symbol in ("%", "&", "|", "^", "<<", ">>", ">>>")}


def unary(symbol: str, value: Value, context: Context) -> Value:
    if symbol == "!" and type(value) is bool:
        return not value
    if symbol == "-" and type(value) in _NUMBERS and abs(value) < INT_LIMIT:
        return -value
    return library.operate(symbol, (value,), context)


def call(function: str, arguments: list[Value], context: Context) -> Value:
    if function == "strcat" and set(map(type, arguments)) == {str}:
        length = sum(map(len, arguments))
        if length > MAX_TEXT:
            raise LimitExceeded
        context.spend(4 + length // 64)
        return "".join(arguments)
    if len(arguments) == 1:
        [value] = arguments
        if function == "isundefined":
            return value is None
        if function == "string" and type(value) is int:
            return str(value)
        if function in ("int", "real") and value is None:
            return None
        if function == "int" and type(value) is str and len(value) < 16 and value.isascii() and value.isdigit():
            return int(value)
        if function in ("int", "real") and type(value) in (int, float, bool) and math.fabs(value) < EXACT_IN_REAL:
            return int(value) if function == "int" else float(value)
    if regexes.has_pattern(function, arguments):
        return regexes.call(function, arguments, context)
    return library.call(function, arguments, context)

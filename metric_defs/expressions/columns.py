"""Operators and conditions over whole columns. As for one ad, an operand is evaluated only where it is reached."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Protocol, Self

from poolstream.core.ads import syntax
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions import operators
from poolstream.metric_defs.expressions.column_operators import AT_ONCE
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.surveys import is_uniform, kinds_of, merged, repeated, where_true
from poolstream.metric_defs.expressions.values import Context, Value

Column = list[Value]
_TRUTHS = {bool, type(None)}


class ColumnSource(Protocol):
    now: int

    def __len__(self) -> int: ...
    def keeping(self, wanted: Sequence[bool]) -> Self: ...
    def operand(self, expression: Expression) -> Column: ...


class _Unmetered(Context):
    """One operator's work is bounded by the size of its operands, and that is still limited."""

    def spend(self, steps: int) -> None:
        pass


def _truths(column: Column) -> Column:
    return column if kinds_of(column) <= _TRUTHS else list(map(operators.truth, column))


def _reached(table: ColumnSource, reached: list[bool], operand: Expression) -> Column:
    """Return the operand's values in the rows that reach it."""
    if True not in reached:
        return []
    if operand.literal is not None:
        return repeated(operand.literal, reached.count(True))
    return table.keeping(reached).operand(operand)


def _where(table: ColumnSource, column: Column, reached: list[bool], operand: Expression) -> Column:
    """Return `column`, with the operand's values in the rows that reach it."""
    if not (found := _reached(table, reached, operand)):
        return column
    if len(found) == len(column):
        return found
    take = iter(found).__next__
    return [take() if here else value for here, value in zip(reached, column)]


def _conditional(table: ColumnSource, condition: Expression, then: Expression, otherwise: Expression) -> Column:
    chosen = _truths(table.operand(condition))
    if len(first := _reached(table, where_true(chosen), then)) == len(chosen):
        return first
    second = _reached(table, [value is False for value in chosen], otherwise)
    return second if len(second) == len(chosen) else merged(chosen, {True: first, False: second})


def _logic(table: ColumnSource, decisive: bool, operands: Sequence[Expression]) -> Column:
    column, passing = _truths(table.operand(operands[0])), not decisive
    for operand in operands[1:]:
        if True not in (reached := [value is not decisive and value is not ERROR for value in column]):
            break
        later = _truths(_where(table, column, reached, operand))
        column = [old if new is passing else new for old, new in zip(column, later)] if None in column else later
    return column


def _mapped(apply: Callable[..., Value], table: ColumnSource, *columns: object) -> Column:
    return list(map(apply, *columns, repeat(_Unmetered(table.now))))  # type: ignore[call-overload]


def _combined(symbol: str, table: ColumnSource, left: Column, right: Column) -> Column:
    apply = operators.BINARY[symbol]
    if is_uniform(left) and is_uniform(right):
        return repeated(apply(left[0], right[0], _Unmetered(table.now)), len(table))
    return (left and symbol in AT_ONCE and AT_ONCE[symbol](left, right)) or _mapped(apply, table, left, right)


def evaluate(expression: Expression, table: ColumnSource) -> Column:
    """`expression` is one that has operands. This may raise LimitExceeded."""
    node, operands = expression.node, expression.operands
    match node:
        case syntax.Conditional() | syntax.Call("ifthenelse"):
            return _conditional(table, *operands)
        case syntax.OperatorChain(_, (("&&" | "||" as joiner, _), *_)):
            return _logic(table, joiner == "||", operands)
    column = table.operand(operands[0])
    match node:
        case syntax.Fallback():
            missing = [value is None for value in column] if type(None) in kinds_of(column) else []
            return _where(table, column, missing, operands[1])
        case syntax.Unary(symbol):
            return _mapped(operators.unary, table, repeat(symbol), column)
        case syntax.Call(function):
            return _mapped(operators.call, table, repeat(function), ([value] for value in column))
        case syntax.OperatorChain(_, rest):
            for (symbol, _), operand in zip(rest, operands[1:]):
                column = _combined(symbol, table, column, table.operand(operand))
    return column

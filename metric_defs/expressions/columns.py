"""Operators and conditions over whole columns. As for one ad, an operand is evaluated only where it is reached."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Protocol, Self

from poolstream.core.ads import syntax
from poolstream.core.ads.syntax import ERROR
from poolstream.metric_defs.expressions import operators
from poolstream.metric_defs.expressions.column_operators import AT_ONCE
from poolstream.metric_defs.expressions.expression import Expression
from poolstream.metric_defs.expressions.typed_columns import is_uniform, kinds_of, merged, repeated, where_true
from poolstream.metric_defs.expressions.values import Context, Value

Column = list[Value]
_TRUTHS = {bool, type(None)}


class ColumnSource(Protocol):
    """What this module needs of an AdTable."""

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


def _filled_in(table: ColumnSource, column: Column, reached: list[bool], operand: Expression) -> Column:
    """Return `column`, with the operand's values in the rows that reach it."""
    found = _reached(table, reached, operand)
    if not found:
        return column
    if len(found) == len(column):
        return found
    next_found = iter(found).__next__  # bound once, since this runs for every ad
    return [next_found() if is_reached else value for is_reached, value in zip(reached, column)]


def _conditional(table: ColumnSource, condition: Expression, then: Expression, otherwise: Expression) -> Column:
    chosen = _truths(table.operand(condition))
    if_true = _reached(table, where_true(chosen), then)
    if len(if_true) == len(chosen):
        return if_true
    if_false = _reached(table, [value is False for value in chosen], otherwise)
    if len(if_false) == len(chosen):
        return if_false
    return merged(chosen, {True: if_true, False: if_false})


def _logic(table: ColumnSource, decisive: bool, operands: Sequence[Expression]) -> Column:
    """`decisive` is the value that settles a row: true for `||`, and false for `&&`."""
    neutral = not decisive
    column = _truths(table.operand(operands[0]))
    for operand in operands[1:]:
        reached = [value is not decisive and value is not ERROR for value in column]
        if True not in reached:
            break
        later = _truths(_filled_in(table, column, reached, operand))
        if None in column:  # a row that is undefined stays so, unless this operand settles it
            later = [old if new is neutral else new for old, new in zip(column, later)]
        column = later
    return column


def _row_by_row(apply: Callable[..., Value], table: ColumnSource, *columns: object) -> Column:
    return list(map(apply, *columns, repeat(_Unmetered(table.now))))  # type: ignore[call-overload]


def _combined(symbol: str, table: ColumnSource, left: Column, right: Column) -> Column:
    """Apply a binary operator in the cheapest way that the columns allow."""
    apply = operators.BINARY[symbol]
    if is_uniform(left) and is_uniform(right):
        return repeated(apply(left[0], right[0], _Unmetered(table.now)), len(table))
    if left and symbol in AT_ONCE:
        column = AT_ONCE[symbol](left, right)
        if column is not None:
            return column
    return _row_by_row(apply, table, left, right)


def evaluate(expression: Expression, table: ColumnSource) -> Column:
    """`expression` is one that has operands. This may raise LimitExceeded."""
    node = expression.node
    operands = expression.operands
    match node:
        case syntax.Conditional() | syntax.Call("ifthenelse"):
            return _conditional(table, *operands)
        case syntax.OperatorChain(_, (("&&" | "||" as joiner, _), *_)):
            return _logic(table, joiner == "||", operands)
    column = table.operand(operands[0])
    match node:
        case syntax.Fallback():
            missing = [value is None for value in column] if type(None) in kinds_of(column) else []
            return _filled_in(table, column, missing, operands[1])
        case syntax.Unary(symbol):
            return _row_by_row(operators.unary, table, repeat(symbol), column)
        case syntax.Call(function):
            return _row_by_row(operators.call, table, repeat(function), ([value] for value in column))
        case syntax.OperatorChain(_, rest):
            for (symbol, _), operand in zip(rest, operands[1:]):
                column = _combined(symbol, table, column, table.operand(operand))
    return column

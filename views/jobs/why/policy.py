"""The slots' own Requirements, taken apart down to the clauses of Start and WithinResourceLimits."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from poolstream.views.jobs.why.attributes import is_expression, written
from poolstream.views.jobs.why.clauses import attribute_in, split_clauses
from poolstream.views.jobs.why.slots import SlotTable

LIMITS = "WithinResourceLimits"
# `Start = false` says more than that the clause `Start` fails.
_ALWAYS_OPENED = {"start", LIMITS.lower()}


@dataclass(frozen=True)
class PolicyClause:
    attribute: str  # in which it is written
    text: str


def clauses_of(held: Any) -> list[str]:
    """Return the clauses of what an ad holds for a condition."""
    if is_expression(held):
        return split_clauses(held[1:])
    if type(held) in (str, list, dict):
        return ["error"]  # as a condition it is one, whatever it holds
    return [written(held)]


def policy_clauses(table: SlotTable, rows: list[int]) -> dict[PolicyClause, set[int]]:
    """Return each clause with the rows that have it. A row's Requirements hold if all its clauses do."""
    found: dict[PolicyClause, set[int]] = {}
    opened: dict[str, set[int]] = {"requirements": set(rows)}  # once for each row, since references may form a cycle
    waiting = deque([("Requirements", rows)])

    def rows_to_open(name: str, among: list[int]) -> list[int]:
        column = table.column(name)
        done = opened.setdefault(name.lower(), set())
        if name.lower() in _ALWAYS_OPENED:
            fresh = [row for row in among if column[row] is not None and row not in done]
        else:
            fresh = [row for row in among if is_expression(column[row]) and row not in done]
        done.update(fresh)
        return fresh

    while waiting:
        attribute, holders = waiting.popleft()
        referred: dict[str, list[int]] = {}
        for group in table.grouped(holders, [attribute.lower()]):
            for text in clauses_of(table.column(attribute)[group[0]]):
                left = set(group)
                name = attribute_in(text, "MY")
                spelling = name and table.spelling(name)
                if spelling:
                    fresh = rows_to_open(spelling, group)
                    referred.setdefault(spelling, []).extend(fresh)
                    left.difference_update(fresh)
                if left:
                    found.setdefault(PolicyClause(attribute, text), set()).update(left)
        waiting += [(name, group) for name, group in referred.items() if group]
    return found

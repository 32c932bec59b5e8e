"""A graph of any size, reduced to one that can be read: like nodes are collapsed, and implied edges left out."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from poolstream.core.workflows.model import Workflow

MOST_ROWS, MOST_IN_A_ROW = 30, 6


class NodeGroup(NamedTuple):
    row: int
    kinds: list[str]
    members: list[str]


class CollapsedGraph(NamedTuple):
    groups: list[NodeGroup]  # by row
    edges: list[tuple[int, int]]  # positions in `groups`; each leads to a later row
    dangling: int  # edges left out because one end is unknown
    cyclic: int  # and because they close a cycle


def task_kinds(workflow: Workflow) -> dict[str, str]:
    return {name: task.transformation or task.type for name, task in workflow.tasks.items()}


def job_kinds(workflow: Workflow) -> dict[str, str]:
    """A job's tasks' transformations; else the type that Pegasus gave it; else its name without the numbers."""
    held = defaultdict(set)
    for task, kind in task_kinds(workflow).items():
        held[workflow.job_of_task.get(task)].add(kind)
    return {
        name: ", ".join(sorted(held.get(name, ())))
        or (job.type if workflow.measured and job.type != "compute" else re.sub(r"\d+", "*", name))
        for name, job in workflow.jobs.items()
    }


def _parents_first(children: dict[str, list[str]]) -> list[str]:
    """Depth first, so that an edge leads backwards only if it closes a cycle."""
    with_parent = {child for some in children.values() for child in some}
    finished, seen = list[str](), set[str]()
    for root in sorted(children, key=with_parent.__contains__):
        stack = [] if root in seen else [(root, iter(children[root]))]
        seen.add(root)
        while stack:
            if (child := next((name for name in stack[-1][1] if name not in seen), None)) is None:
                finished.append(stack.pop()[0])
            else:
                seen.add(child)
                stack.append((child, iter(children[child])))
    return finished[::-1]


def _collapsed_row(names: list[str], kinds: Mapping[str, str], children: dict[str, list[str]]) -> list[list[str]]:
    """Where there are too many kinds, those with the fewest nodes and edges share a group."""
    if len(names) <= MOST_IN_A_ROW:
        return [[name] for name in names]
    alike = defaultdict(list)
    for name in names:
        alike[kinds[name]].append(name)
    groups = sorted(alike.values(), key=lambda group: -sum(1 + len(children[name]) for name in group))
    rest = [name for group in groups[MOST_IN_A_ROW - 1 :] for name in group]
    return groups[: MOST_IN_A_ROW - 1] + [rest] * bool(rest)


def _without_implied(edges: set[tuple[int, int]]) -> list[tuple[int, int]]:
    reached, kept = defaultdict[int, set[int]](set), []
    for parent, child in sorted(edges, key=lambda edge: (-edge[0], edge[1])):
        if child not in reached[parent]:
            reached[parent] |= {child, *reached[child]}
            kept.append((parent, child))
    return sorted(kept)


def collapsed(kinds: Mapping[str, str], edges: Iterable[tuple[str, str]]) -> CollapsedGraph:
    """`kinds` gives each node's kind. A node's level is one more than that of its deepest parent."""
    children: dict[str, list[str]] = {name: [] for name in sorted(kinds)}
    dangling = cyclic = 0
    for parent, child in sorted(edges):
        if parent in kinds and child in kinds:
            children[parent].append(child)
        else:
            dangling += 1
    levels, passed, forward = dict.fromkeys(children, 0), set[str](), list[tuple[str, str]]()
    for parent in _parents_first(children):
        passed.add(parent)
        for child in children[parent]:
            if child in passed:
                cyclic += 1
            else:
                levels[child] = max(levels[child], levels[parent] + 1)
                forward.append((parent, child))
    levels_in_a_row = math.ceil((max(levels.values(), default=0) + 1) / MOST_ROWS)
    rows = defaultdict(list)
    for name, level in levels.items():
        rows[level // levels_in_a_row].append(name)
    groups = [
        NodeGroup(row, sorted({kinds[name] for name in members}), members)
        for row, names in sorted(rows.items())
        for members in (_collapsed_row(names, kinds, children) if levels_in_a_row == 1 else [names])
    ]
    place = {name: index for index, group in enumerate(groups) for name in group.members}
    between = {(place[parent], place[child]) for parent, child in forward if place[parent] != place[child]}
    return CollapsedGraph(groups, _without_implied(between), dangling, cyclic)

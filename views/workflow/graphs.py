"""A graph of any size, reduced to one that can be read: like nodes are collapsed, and implied edges left out."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import product
from typing import NamedTuple

from poolstream.core.workflows.events import JOIN_PREFIX
from poolstream.core.workflows.model import Workflow

MOST_ROWS = 30
MOST_IN_A_ROW = 6

Edge = tuple[str, str]  # parent, child


class NodeGroup(NamedTuple):
    """Tasks or jobs that are drawn as one box."""

    row: int
    kinds: list[str]
    members: list[str]


class CollapsedGraph(NamedTuple):
    groups: list[NodeGroup]  # by row
    edges: list[tuple[int, int]]  # positions in `groups`; each leads to a later row
    dangling: int  # edges left out because one end is unknown
    cyclic: int  # edges left out because they close a cycle


def task_kinds(workflow: Workflow) -> dict[str, str]:
    return {name: task.transformation or task.type for name, task in workflow.tasks.items()}


def job_kinds(workflow: Workflow) -> dict[str, str]:
    """Return each job's kind: its tasks' transformations, else its type in Pegasus, else its name without numbers."""
    task_kinds_by_job = defaultdict(set)
    for task, kind in task_kinds(workflow).items():
        task_kinds_by_job[workflow.job_of_task.get(task)].add(kind)
    kinds = {}
    for name, job in workflow.jobs.items():
        transformations = ", ".join(sorted(task_kinds_by_job.get(name, ())))
        if transformations:
            kinds[name] = transformations
        elif workflow.has_kickstart and job.type != "compute":
            kinds[name] = job.type
        else:
            kinds[name] = re.sub(r"\d+", "*", name)
    return kinds


def _parents_first(children: dict[str, list[str]]) -> list[str]:
    """Order the nodes so that an edge leads backwards only if it closes a cycle."""
    import networkx  # slow to import, and only in the extra `central`

    has_parent: set[str] = set()
    for names in children.values():
        has_parent.update(names)
    graph = networkx.DiGraph()
    # The search goes by the order of the nodes. With the roots first, it enters each cycle from above.
    graph.add_nodes_from(sorted(children, key=lambda name: name in has_parent))
    for parent, names in children.items():
        graph.add_edges_from((parent, child) for child in names)
    order = list(networkx.dfs_postorder_nodes(graph))
    graph.clear()  # a graph refers to itself, and the garbage collector is off while a report is written
    return order[::-1]


def _levels(children: dict[str, list[str]], joins: set[str]) -> tuple[dict[str, int], list[Edge]]:
    """Return each node's level, which is one more than its deepest parent's, and the edges that close no cycle."""
    levels = dict.fromkeys(children, 0)
    forward_edges = []
    visited = set()
    for parent in _parents_first(children):
        visited.add(parent)
        for child in children[parent]:
            if child not in visited:
                step = 0 if child in joins else 1  # a join is not drawn, so it takes no level
                levels[child] = max(levels[child], levels[parent] + step)
                forward_edges.append((parent, child))
    return {name: level for name, level in levels.items() if name not in joins}, forward_edges


def _collapsed_row(names: list[str], kinds: Mapping[str, str], children: dict[str, list[str]]) -> list[list[str]]:
    """Group a wide row's nodes by kind. Of too many kinds, those with the fewest nodes and edges share a group."""
    if len(names) <= MOST_IN_A_ROW:
        return [[name] for name in names]
    by_kind = defaultdict(list)
    for name in names:
        by_kind[kinds[name]].append(name)

    def nodes_and_edges(group: list[str]) -> int:
        return len(group) + sum(len(children[name]) for name in group)

    largest_first = sorted(by_kind.values(), key=nodes_and_edges, reverse=True)
    groups = largest_first[: MOST_IN_A_ROW - 1]
    others = []
    for group in largest_first[MOST_IN_A_ROW - 1 :]:
        others.extend(group)
    if others:
        groups.append(others)
    return groups


def _groups(levels: dict[str, int], kinds: Mapping[str, str], children: dict[str, list[str]]) -> list[NodeGroup]:
    """Put the nodes into rows and groups. Where a row holds several levels, it is a single group."""
    level_count = max(levels.values(), default=0) + 1
    levels_per_row = math.ceil(level_count / MOST_ROWS)
    rows = defaultdict(list)
    for name, level in levels.items():
        rows[level // levels_per_row].append(name)
    groups = []
    for row, names in sorted(rows.items()):
        member_lists = _collapsed_row(names, kinds, children) if levels_per_row == 1 else [names]
        for members in member_lists:
            member_kinds = sorted({kinds[name] for name in members})
            groups.append(NodeGroup(row, member_kinds, members))
    return groups


def _edges_between(groups: list[NodeGroup], edges: list[Edge]) -> list[tuple[int, int]]:
    """Return the edges between groups, without those that a longer path implies."""
    import networkx

    group_of = {}
    for index, group in enumerate(groups):
        for name in group.members:
            group_of[name] = index
    graph = networkx.DiGraph()
    before_join = defaultdict(set)
    after_join = defaultdict(set)
    for parent, child in edges:
        if parent in group_of and child in group_of:
            graph.add_edge(group_of[parent], group_of[child])
        elif parent in group_of:
            before_join[child].add(group_of[parent])
        elif child in group_of:
            after_join[parent].add(group_of[child])
    for join, parents in before_join.items():
        graph.add_edges_from(product(parents, after_join[join]))
    graph.remove_edges_from(list(networkx.selfloop_edges(graph)))
    return sorted(networkx.transitive_reduction(graph).edges)


def _joins(kinds: Mapping[str, str], edges: Iterable[Edge]) -> set[str]:
    return {child for _, child in edges if child not in kinds and child.startswith(JOIN_PREFIX)}


def edge_count(kinds: Mapping[str, str], edges: Collection[Edge]) -> int:
    """Count the edges. A join stands for one from each of its parents to each of its children."""
    joins = _joins(kinds, edges)
    parents = Counter(child for _, child in edges if child in joins)
    children = Counter(parent for parent, _ in edges if parent in joins)
    plain = len(edges) - parents.total() - children.total()
    return plain + sum(parents[join] * children[join] for join in joins)


def collapsed(kinds: Mapping[str, str], edges: Collection[Edge]) -> CollapsedGraph:
    """Reduce a graph to at most MOST_ROWS rows of MOST_IN_A_ROW groups. `kinds` gives each node's kind."""
    joins = _joins(kinds, edges)
    children: dict[str, list[str]] = {name: [] for name in sorted([*kinds, *joins])}
    dangling = 0
    for parent, child in sorted(edges):
        if parent in children and child in children:
            children[parent].append(child)
        else:
            dangling += 1
    levels, forward_edges = _levels(children, joins)
    cyclic = sum(len(names) for names in children.values()) - len(forward_edges)
    groups = _groups(levels, kinds, children)
    return CollapsedGraph(groups, _edges_between(groups, forward_edges), dangling, cyclic)

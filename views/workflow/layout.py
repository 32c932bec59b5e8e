"""Where a collapsed graph's nodes go in their rows, and the ways of its edges between them."""

from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from poolstream.views.workflow.graphs import CollapsedGraph

_EDGE_WIDTH, _SWEEPS = 0.1, 4


class GraphLayout(NamedTuple):
    """Distances are from the left, in nodes' widths."""

    width: float
    centres: list[float]
    routes: list[list[float]]  # for each edge, its place in every row from its parent's to its child's


def _spread(wanted: list[float], widths: list[float]) -> list[float]:
    """The nearest places that keep the order and don't overlap: neighbours that collide move as one block."""
    offsets = [sum(widths[:index]) + width / 2 for index, width in enumerate(widths)]
    blocks: list[list[float]] = []
    for place, offset in zip(wanted, offsets):
        blocks.append([place - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    return [left + offset for left, offset in zip((fmean(block) for block in blocks for _ in block), offsets)]


def laid_out(graph: CollapsedGraph) -> GraphLayout:
    """An edge gets a narrow node in each row that it crosses. Then each node moves towards its neighbours."""
    row_of, routes = [group.row for group in graph.groups], []
    for parent, child in graph.edges:
        crossed = range(row_of[parent] + 1, row_of[child])
        routes.append([parent, *range(len(row_of), len(row_of) + len(crossed)), child])
        row_of += crossed
    widths = [1.0 if node < len(graph.groups) else _EDGE_WIDTH for node in range(len(row_of))]
    rows, above, below = (defaultdict[int, list[int]](list) for _ in range(3))
    for node, row in enumerate(row_of):
        rows[row].append(node)
    for upper, lower in (pair for route in routes for pair in pairwise(route)):
        above[lower].append(upper)
        below[upper].append(lower)
    places = [0.0] * len(row_of)
    for neighbours in [above, below] * _SWEEPS:
        for row in sorted(rows, reverse=neighbours is below):
            wanted = {node: fmean(places[other] for other in neighbours[node] or [node]) for node in rows[row]}
            nodes = rows[row] = sorted(wanted, key=wanted.__getitem__)
            for node, place in zip(nodes, _spread([wanted[n] for n in nodes], [widths[n] for n in nodes])):
                places[node] = place
    left = min((place - width / 2 for place, width in zip(places, widths)), default=0)
    right = max((place + width / 2 for place, width in zip(places, widths)), default=0)
    places = [round(place - left, 3) for place in places]
    return GraphLayout(
        right - left, places[: len(graph.groups)], [[places[node] for node in route] for route in routes]
    )

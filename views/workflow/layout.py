"""Where a collapsed graph's nodes go in their rows, and the ways of its edges between them."""

from collections import defaultdict
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from poolstream.views.workflow.graphs import CollapsedGraph

_EDGE_WIDTH = 0.1
_SWEEPS = 4  # how often the rows are arranged, downwards and then upwards


class GraphLayout(NamedTuple):
    """Distances are from the left, in nodes' widths."""

    width: float
    centres: list[float]
    routes: list[list[float]]  # for each edge, its place in every row from its parent's to its child's


def _spread(wanted: list[float], widths: list[float]) -> list[float]:
    """Return the nearest places that keep the order and don't overlap. Neighbours that collide move as one block."""
    offsets = [sum(widths[:index]) + width / 2 for index, width in enumerate(widths)]
    # For each of its nodes, a block holds where that node would like the row to begin.
    blocks: list[list[float]] = []
    for place, offset in zip(wanted, offsets):
        blocks.append([place - offset])
        while len(blocks) > 1 and fmean(blocks[-2]) > fmean(blocks[-1]):
            colliding = blocks.pop()
            blocks[-1].extend(colliding)
    row_starts = []
    for block in blocks:
        row_starts.extend([fmean(block)] * len(block))
    return [start + offset for start, offset in zip(row_starts, offsets)]


class _Grid:
    """Numbered nodes in rows: first the graph's groups, then a narrow node wherever an edge crosses a row."""

    def __init__(self, graph: CollapsedGraph) -> None:
        self.widths: list[float] = []
        self.places: list[float] = []
        self.routes: list[list[int]] = []
        self._rows: dict[int, list[int]] = defaultdict(list)
        self._above: dict[int, list[int]] = defaultdict(list)
        self._below: dict[int, list[int]] = defaultdict(list)
        for group in graph.groups:
            self._add_node(group.row, 1.0)
        for parent, child in graph.edges:
            route = [parent]
            for row in range(graph.groups[parent].row + 1, graph.groups[child].row):
                route.append(self._add_node(row, _EDGE_WIDTH))
            route.append(child)
            self.routes.append(route)
            for upper, lower in pairwise(route):
                self._above[lower].append(upper)
                self._below[upper].append(lower)

    def _add_node(self, row: int, width: float) -> int:
        node = len(self.widths)
        self.widths.append(width)
        self.places.append(0.0)
        self._rows[row].append(node)
        return node

    def sweep(self) -> None:
        for row in sorted(self._rows):
            self._arrange(row, self._above)
        for row in sorted(self._rows, reverse=True):
            self._arrange(row, self._below)

    def _arrange(self, row: int, neighbours: dict[int, list[int]]) -> None:
        """Move each node of a row as near as it can get to the mean place of its neighbours."""
        nodes = self._rows[row]
        wanted = {}
        for node in nodes:
            anchors = neighbours[node] or [node]
            wanted[node] = fmean(self.places[anchor] for anchor in anchors)
        nodes.sort(key=lambda node: wanted[node])
        places = _spread([wanted[node] for node in nodes], [self.widths[node] for node in nodes])
        for node, place in zip(nodes, places):
            self.places[node] = place


def laid_out(graph: CollapsedGraph) -> GraphLayout:
    """Place the groups and the edges so that few edges cross, by the barycentre method."""
    grid = _Grid(graph)
    for _ in range(_SWEEPS):
        grid.sweep()
    left = min((place - width / 2 for place, width in zip(grid.places, grid.widths)), default=0)
    right = max((place + width / 2 for place, width in zip(grid.places, grid.widths)), default=0)
    places = [round(place - left, 3) for place in grid.places]
    routes = []
    for route in grid.routes:
        routes.append([places[node] for node in route])
    return GraphLayout(width=right - left, centres=places[: len(graph.groups)], routes=routes)

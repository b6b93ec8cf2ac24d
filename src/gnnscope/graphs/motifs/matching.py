"""Finds a pattern in every graph of a set at once, by extending all partial matches together.

A graph holds a pattern if it has the pattern's nodes and edges; it may have more edges among them.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import mix, offsets
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.portions import chunks
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.results import ANY

# Partial matches kept for each node of a graph. A graph that overflows and shows no match is
# searched again with the next allowance. So presence is reliable, and large counts are too low.
_ALLOWANCES = (8, 128, 2048)
_ROWS = 400_000


@dataclass(frozen=True)
class Matches:
    """One row for each occurrence: its graph, and its nodes and edges in the pattern's order."""

    graph: ndarray
    nodes: ndarray
    edges: ndarray

    def take(self, rows: ndarray) -> "Matches":
        return Matches(self.graph[rows], self.nodes[rows], self.edges[rows])


@dataclass(frozen=True)
class _Step:
    node: int
    edges: list[int]  # those to earlier nodes; the first leads to the node's candidates
    twin: int | None  # an earlier node that it could swap places with


@lru_cache(maxsize=1024)
def _plan(pattern: Pattern) -> list[_Step]:
    """Most constrained first: links to placed nodes, then a type, then degree."""
    placed: list[int] = []
    steps = []

    def constraint(node: int) -> tuple[int, bool, int]:
        links = pattern.links[node]
        return sum(v in placed for v, *_ in links), pattern.nodes[node] != ANY, len(links)

    def are_twins(a: int, b: int) -> bool:
        swapped = [(b if v == a else v, *rest) for v, *rest in pattern.links[b]]
        return pattern.nodes[a] == pattern.nodes[b] and sorted(pattern.links[a]) == sorted(swapped)

    while len(placed) < len(pattern.nodes):
        node = max((n for n in range(len(pattern.nodes)) if n not in placed), key=constraint)
        known = {node, *placed}
        edges = [
            i for i, (u, v, _) in enumerate(pattern.edges) if node in (u, v) and {u, v} <= known
        ]
        steps.append(
            _Step(node, edges, next((n for n in placed[::-1] if are_twins(node, n)), None))
        )
        placed.append(node)
    return steps


def _search(
    pattern: Pattern, graphs: GraphSet, allowance: int, slack: int = 64
) -> tuple[Matches, ndarray]:
    """The matches, some repeated under symmetry, and which graphs overflowed."""
    adjacency, overflowed = graphs.adjacency, np.zeros(len(graphs), bool)
    nodes: dict[int, ndarray] = {}
    edges: dict[int, ndarray] = {}

    def fits(node: int, candidates: ndarray) -> ndarray:
        enough = graphs.degrees[candidates] >= len(pattern.links[node])
        kind = pattern.nodes[node]
        return enough if kind == ANY else enough & (graphs.node_types[candidates] == kind)

    def keep(rows: ndarray) -> None:
        for columns in (nodes, edges):
            columns.update({key: column[rows] for key, column in columns.items()})

    first, *steps = _plan(pattern)
    nodes[first.node] = np.flatnonzero(fits(first.node, np.arange(len(graphs.node_rows))))
    for step in steps:
        u, v, kind = pattern.edges[step.edges[0]]
        rows, slots = adjacency.around(nodes[u + v - step.node])
        new, edge = adjacency.neighbour[slots], adjacency.edge[slots]
        good = fits(step.node, new)
        if kind != ANY:
            good &= graphs.edge_types[edge] == kind
        if pattern.directed:
            good &= adjacency.outgoing[slots] == (v == step.node)
        for node, column in nodes.items():
            good &= column[rows] < new if node == step.twin else column[rows] != new
        keep(rows[good])
        nodes[step.node], edges[step.edges[0]] = new[good], edge[good]
        for index in step.edges[1:]:
            u, v, kind = pattern.edges[index]
            edges[index] = graphs.find_edges(nodes[u], nodes[v], None if kind == ANY else kind)
            keep(edges[index] >= 0)
        roots = nodes[first.node]  # ascending
        owner, room = graphs.node_graph[roots], allowance * graphs.sizes + slack
        is_crowded = np.bincount(owner, minlength=len(graphs)) > room
        if is_crowded.any() and (step is not steps[-1] or not slack):
            # Spread what is kept over the graph, rather than keep its first corner.
            rank = np.arange(len(roots)) - offsets(np.bincount(roots))[roots]
            within = (rank < (room // graphs.sizes)[owner]) | ~is_crowded[owner]
            overflowed[owner[~within]] = True
            keep(within)
    found = np.column_stack([nodes[i] for i in range(len(nodes))])
    used = np.column_stack([found[:, :0], *(edges[i] for i in range(len(edges)))])
    return Matches(graphs.node_graph[found[:, 0]], found, used), overflowed


def embeddings(pattern: Pattern, graphs: GraphSet) -> Matches:
    """Quick matches, for estimates: some may repeat and, in dense graphs, some be missed."""
    is_dense = len(graphs.ends) > 2 * len(graphs.node_rows)
    return _search(pattern, graphs, 2 if is_dense else _ALLOWANCES[0], slack=0)[0]


def occurrences(pattern: Pattern, graphs: GraphSet) -> Matches:
    """Each set of edges that forms the pattern, once."""
    parts, ids = [], np.arange(len(graphs))
    for allowance in _ALLOWANCES:
        again = []
        for chunk in chunks(graphs.bulk[ids] * allowance, len(graphs), _ROWS):
            some = ids[chunk]
            subset = graphs if len(some) == len(graphs) else graphs.take(some)
            found, overflowed = _search(pattern, subset, allowance)
            overflowed[found.graph] = False
            again.append(some[overflowed])
            node_shift = (graphs.node_ptr[some] - subset.node_ptr[:-1])[found.graph, None]
            edge_shift = (graphs.edge_ptr[some] - subset.edge_ptr[:-1])[found.graph, None]
            if pattern.edges:
                once = np.unique(mix(found.edges).sum(1, dtype=np.uint64), return_index=True)[1]
            else:
                once = np.arange(len(found.graph))
            whole = Matches(some[found.graph], found.nodes + node_shift, found.edges + edge_shift)
            parts.append(whole.take(np.sort(once)))
        if len(ids := np.concatenate([ids[:0], *again])) == 0:
            break
    if not parts:
        return _search(pattern, graphs, 1)[0]
    columns = zip(*((part.graph, part.nodes, part.edges) for part in parts), strict=True)
    return Matches(*map(np.concatenate, columns))


def count(pattern: Pattern, graphs: GraphSet) -> ndarray:
    """The number of occurrences in each graph."""
    totals = [np.zeros(0, np.int64)]
    for ids in chunks(graphs.bulk, len(graphs), _ROWS // _ALLOWANCES[0]):
        subset = graphs if len(ids) == len(graphs) else graphs.take(ids)
        totals.append(np.bincount(occurrences(pattern, subset).graph, minlength=len(ids)))
    return np.concatenate(totals)

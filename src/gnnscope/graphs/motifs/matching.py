"""Finds a pattern in every graph of a set at once, by extending all partial matches together.

A graph holds a pattern if it has the pattern's nodes and edges; it may have more edges among them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import first_of_each, mix, offsets, ranges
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


@lru_cache(maxsize=1024)
def _mirrors(pattern: Pattern) -> frozenset[int]:
    """The nodes onto which a symmetry of the pattern can move the one that is placed first."""
    first = _plan(pattern)[0].node
    others = (node for node in range(len(pattern.nodes)) if node != first)
    return frozenset(node for node in others if pattern.are_alike(first, node))


def _search(
    pattern: Pattern, graphs: GraphSet, allowance: int, quick: bool = False
) -> tuple[Matches, ndarray]:
    """The matches, some repeated under symmetry, and which graphs overflowed."""
    adjacency, overflowed = graphs.adjacency, np.zeros(len(graphs), bool)
    room, mirrors = (
        allowance * graphs.sizes + (0 if quick else 64),
        () if quick else _mirrors(pattern),
    )

    def fitting(node: int) -> ndarray:
        enough, kind = graphs.degrees >= len(pattern.links[node]), pattern.nodes[node]
        return enough if kind == ANY else enough & (graphs.node_types == kind)

    first, *steps = _plan(pattern)
    thins_last = quick or _plain_arms(pattern) is not None  # stars are counted otherwise
    nodes = {first.node: np.flatnonzero(fitting(first.node))}
    trail = []  # for each step: the match that each new one extends, and its new edges
    for step in steps:
        u, v, kind = pattern.edges[step.edges[0]]
        usable = fitting(step.node)[adjacency.neighbour]
        if kind != ANY:
            usable &= graphs.edge_types[adjacency.edge] == kind
        if pattern.directed:
            usable &= adjacency.outgoing == (v == step.node)
        rows, slots = adjacency.around(nodes[u + v - step.node], usable)
        new = adjacency.neighbour[slots]
        good = np.ones(len(rows), bool)
        for node, column in nodes.items():
            if node == step.twin or (node == first.node and step.node in mirrors):
                good &= column[rows] < new
            elif len({pattern.nodes[node], pattern.nodes[step.node]} - {ANY}) < 2:
                good &= column[rows] != new
        kept, edges = np.flatnonzero(good), {step.edges[0]: adjacency.edge[slots]}
        for index in step.edges[1:]:
            u, v, kind = pattern.edges[index]
            us, vs = (new[kept] if end == step.node else nodes[end][rows[kept]] for end in (u, v))
            found = graphs.find_edges(us, vs, None if kind == ANY else kind)
            edges[index] = np.empty(len(rows), np.int64)
            edges[index][kept] = found
            kept = kept[found >= 0]
        if len(kept) > room.min(initial=len(kept)) and (thins_last or step is not steps[-1]):
            kept = kept[_thinned(nodes[first.node][rows[kept]], graphs, room, overflowed)]
        rows = rows[kept]
        nodes = {node: column[rows] for node, column in nodes.items()} | {step.node: new[kept]}
        trail.append((rows, {index: column[kept] for index, column in edges.items()}))
    found = np.column_stack([nodes[i] for i in range(len(nodes))])
    used, rows = np.empty((len(found), len(pattern.edges)), np.int64), np.arange(len(found))
    for earlier, edges in reversed(trail):
        for index, column in edges.items():
            used[:, index] = column[rows]
        rows = earlier[rows]
    return Matches(graphs.node_graph[found[:, 0]], found, used), overflowed


def _thinned(roots: ndarray, graphs: GraphSet, room: ndarray, overflowed: ndarray) -> ndarray:
    """Which matches to keep, given their ascending first nodes. Marks graphs that lose some."""
    counts = np.bincount(roots, minlength=len(graphs.node_rows))
    is_crowded = np.add.reduceat(counts, graphs.node_ptr[:-1]) > room
    # Spread what is kept over the graph, rather than keep its first corner.
    most = np.where(is_crowded, room // graphs.sizes, len(roots))[graphs.node_graph]
    overflowed |= is_crowded
    return ranges(offsets(counts)[:-1], np.minimum(counts, most))


def embeddings(pattern: Pattern, graphs: GraphSet) -> Matches:
    """Quick matches, for estimates: some may repeat and, in dense graphs, some be missed."""
    is_dense = len(graphs.ends) > 2 * len(graphs.node_rows)
    return _search(pattern, graphs, 2 if is_dense else _ALLOWANCES[0], quick=True)[0]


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
            if pattern.edges and _plain_arms(pattern) is None:
                once = first_of_each(mix(found.edges).sum(1, dtype=np.uint64))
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


def _plain_arms(pattern: Pattern) -> tuple[int, bool] | None:
    """For a star whose arms are all alike: their type, and whether they leave the hub."""
    arms = set() if pattern.hub is None else {link[1:] for link in pattern.links[pattern.hub]}
    return arms.pop() if len(arms) == 1 else None


def _count_hubs(pattern: Pattern, kind: int, outgoing: bool, graphs: GraphSet) -> ndarray:
    """From the number of neighbours, since a hub of a dense graph is in thousands of stars."""
    assert pattern.hub is not None
    size, centre = len(graphs.node_rows), pattern.nodes[pattern.hub]
    u, v = graphs.ends[(graphs.edge_types == kind) | (kind == ANY)].T
    if not pattern.directed:
        u, v = np.r_[u, v], np.r_[v, u]
    elif not outgoing:
        u, v = v, u
    pairs = np.sort((u * size + v)[u != v])
    neighbours = np.bincount(pairs[np.diff(pairs, prepend=-1) > 0] // size, minlength=size)
    is_hub = (neighbours >= len(pattern.edges)) & ((graphs.node_types == centre) | (centre == ANY))
    return np.bincount(graphs.node_graph[is_hub], minlength=len(graphs))


def tally(pattern: Pattern, graphs: GraphSet, find: Callable[[Pattern], Matches]) -> ndarray:
    """As `count`. `find` gives the occurrences in `graphs`, where those are needed."""
    if arms := _plain_arms(pattern):
        return _count_hubs(pattern, *arms, graphs)
    hub, found = pattern.hub, find(pattern)
    owner = found.graph if hub is None else graphs.node_graph[np.unique(found.nodes[:, hub])]
    return np.bincount(owner, minlength=len(graphs))


def count(pattern: Pattern, graphs: GraphSet) -> ndarray:
    """The number of occurrences in each graph. A star counts once, whichever arms it takes."""
    totals = [np.zeros(0, np.int64)]
    for ids in chunks(graphs.bulk, len(graphs), _ROWS // _ALLOWANCES[0]):
        subset = graphs if len(ids) == len(graphs) else graphs.take(ids)
        totals.append(tally(pattern, subset, partial(occurrences, graphs=subset)))
    return np.concatenate(totals)

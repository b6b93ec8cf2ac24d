"""How far a graph departs from the data: in its local patterns, and in its overall shape."""

from functools import cached_property

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import first_of_each, is_among, mix, spread, sum_by
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.identity import gather
from gnnscope.graphs.core.structure import (
    component_counts,
    cycle_flags,
    one_way_edges,
    repeated_edges,
)

_SAMPLE = 2000
_STRAY = 0.1  # a quirk that no more of the class than this has is taken for a slip in the data
_CLOSED = 0.2  # a rule is dropped if more real graphs than this hold a pattern that no other does


def sockets(graphs: GraphSet) -> ndarray:
    """For each node, a hash of the types and directions of its edges."""
    return gather(graphs, np.ones(len(graphs.node_rows), np.uint64), graphs.edge_types)


def edge_triples(graphs: GraphSet) -> ndarray:
    """For each edge, a hash of its type and those of its ends."""
    u, v = graphs.node_types[graphs.ends].T
    if not graphs.stock.directed:
        u, v = np.minimum(u, v), np.maximum(u, v)
    return mix(u, graphs.edge_types, v)


def joints(graphs: GraphSet) -> ndarray:
    """`[edges, 2]`: a hash of each end of each edge, with all else that is attached there."""
    stock = graphs.stock
    nodes = mix(stock.node_variant[graphs.node_rows], sockets(graphs))
    ends = np.array([0, int(stock.directed)])
    return mix(nodes[graphs.ends], stock.edge_variant[graphs.edge_rows, None], ends)


def _patterns(graphs: GraphSet, molecular: bool) -> list[tuple[ndarray, ndarray]]:
    """Each kind of local pattern, with the graph that holds each instance."""
    on_cycle = cycle_flags(graphs)[1]
    ones = np.ones(len(graphs.node_rows), np.uint64)
    surroundings = gather(graphs, ones, 2 * graphs.edge_types + on_cycle)
    valences = mix(graphs.node_types, sockets(graphs))
    patterns = [
        (mix(graphs.node_types, graphs.degrees), graphs.node_graph),
        (valences, graphs.node_graph),
        (mix(graphs.node_types, surroundings), graphs.node_graph),
        (edge_triples(graphs), graphs.edge_graph),
    ]
    if molecular:  # so that functional groups stay whole
        u, v = valences[graphs.ends].T
        patterns.append((mix(u + v, graphs.edge_types), graphs.edge_graph))
    return patterns


class Grammar:
    """The local patterns of the data. For molecules, they amount to valence rules."""

    def __init__(self, real: GraphSet, molecular: bool) -> None:
        self._molecular = molecular
        self.sample = real.take(spread(len(real), _SAMPLE))

    @cached_property
    def joints(self) -> ndarray:
        """The pairs of ends that occur on one edge, as sums of their hashes."""
        sides = joints(self.sample)
        return np.unique(sides[:, 0] + sides[:, 1])

    @cached_property
    def _valences(self) -> ndarray:
        """The pairs of a node type and its `sockets` that occur, hashed."""
        return np.unique(mix(self.sample.node_types, sockets(self.sample)))

    @cached_property
    def _allowed(self) -> list[ndarray | None]:
        allowed = []
        for keys, owner in _patterns(self.sample, self._molecular):
            pairs = first_of_each(mix(keys, owner))
            seen, first, holders = np.unique(keys[pairs], return_index=True, return_counts=True)
            odd_graphs = len(np.unique(owner[pairs][first[holders == 1]]))
            allowed.append(seen if odd_graphs <= _CLOSED * len(self.sample) else None)
        return allowed

    def has_room(self, graphs: GraphSet, nodes: ndarray, terms: ndarray) -> ndarray:
        """Whether the data has a node like each of these with one more edge (see `edge_terms`)."""
        return is_among(
            mix(graphs.node_types[nodes], sockets(graphs)[nodes] + terms), self._valences
        )

    def violations(self, graphs: GraphSet) -> ndarray:
        """For each graph, how many kinds of pattern it holds a new instance of."""
        total = np.zeros(len(graphs), np.int64)
        for (keys, owner), allowed in zip(
            _patterns(graphs, self._molecular), self._allowed, strict=True
        ):
            if allowed is not None:
                total[np.unique(owner[~is_among(keys, allowed)])] += 1
        return total


def _shape(graphs: GraphSet) -> ndarray:
    starts, sizes = graphs.node_ptr[:-1], graphs.sizes
    components = component_counts(graphs)
    columns = [
        np.log(components),
        (graphs.edge_counts - sizes + components) / sizes,  # independent cycles for each node
        np.log1p(np.minimum.reduceat(graphs.degrees, starts)),
        np.maximum.reduceat(graphs.degrees, starts) / np.maximum(sizes - 1, 1),
    ]
    if graphs.stock.directed:
        columns.append(component_counts(graphs, strong=True) < sizes)
    return np.column_stack(columns)


def quirks(graphs: GraphSet) -> ndarray:
    """For each graph, its numbers of loops, of repeated edges and, if directed, of one-way ones."""
    kinds = [graphs.ends[:, 0] == graphs.ends[:, 1], repeated_edges(graphs)]
    kinds += [one_way_edges(graphs)] if graphs.stock.directed else []
    counts = [np.bincount(graphs.edge_graph[edges], minlength=len(graphs)) for edges in kinds]
    return np.column_stack(counts)


class Shape:
    """The range of a class in size, density, degrees and connectedness."""

    def __init__(self, members: GraphSet) -> None:
        self.smallest, self.largest = int(members.sizes.min()), int(members.sizes.max())
        sample = members.take(spread(len(members), _SAMPLE))
        shapes, held = _shape(sample), (quirks(sample) > 0).mean(0)
        self._low, self._high = shapes.min(0), shapes.max(0)
        self._never, self._always = held <= _STRAY, held == 1

    def size_excess(self, sizes: ndarray) -> ndarray:
        return np.abs(np.log(sizes / sizes.clip(self.smallest, self.largest)))

    def judge(self, graphs: GraphSet, connected: bool) -> tuple[ndarray, ndarray]:
        """How far each graph lies outside the range, and whether it is allowed at all."""
        shapes, held = _shape(graphs), quirks(graphs) > 0
        allowed = ~np.where(held, self._never, self._always).any(1)
        if connected:
            allowed &= shapes[:, 0] == 0
        excess = np.abs(shapes - shapes.clip(self._low, self._high))
        return excess.sum(1) + self.size_excess(graphs.sizes), allowed


def main_sources(graphs: GraphSet) -> ndarray:
    """For each graph, the input graph that supplies most of its nodes, or -1 if none does."""
    sources = graphs.stock.source[graphs.node_rows]
    ordered = np.sort(graphs.node_graph << 31 | sources) & ((1 << 31) - 1)
    median = ordered[graphs.node_ptr[:-1] + graphs.sizes // 2]  # a majority covers the middle
    supplied = sum_by(graphs.node_graph, 1 * (sources == median[graphs.node_graph]), len(graphs))
    return np.where(2 * supplied > graphs.sizes, median, -1)

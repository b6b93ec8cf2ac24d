"""Cuts graphs in two, and joins halves whose loose edges match.

Every node keeps the types of its edges, so valences and degrees hold with no knowledge of the
domain. A cut at a bridge also keeps every cycle.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import Lottery, first_of_each, is_among, mix, sum_by
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.structure import breadth_first_positions, find_bridges
from gnnscope.graphs.generators.balance import Balance
from gnnscope.graphs.realism import joints

_WIDEST_CUT = 6
_SMALL = 4  # halves of up to this many nodes are taken to be the same if their make-up is
_TRIES = 16  # pairs of halves drawn for each graph wanted; most fail a cheap test


@dataclass(frozen=True)
class Cuts:
    """Each cut parts the nodes whose position lies in [start, stop) from the rest of a graph.

    Half `2 * c` is the inside of cut `c`, and half `2 * c + 1` is the rest.
    """

    graphs: GraphSet
    position: ndarray
    graph: ndarray
    start: ndarray
    stop: ndarray
    width: ndarray
    stubs: ndarray  # [edges, 2]: what must match, for each edge as seen from each end
    offers: ndarray  # for each half, a hash of its stubs
    can_join: Callable[[ndarray, ndarray], ndarray]

    def total(self, values: ndarray) -> ndarray:
        """The sum over each half's nodes."""
        running = np.zeros((len(values) + 1, *values.shape[1:]), values.dtype)
        running[self.position + 1] = values
        running = np.cumsum(running, axis=0)
        inside = running[self.stop] - running[self.start]
        whole = np.add.reduceat(values, self.graphs.node_ptr[:-1])[self.graph]
        return np.stack([inside, whole - inside], axis=1).reshape(-1, *values.shape[1:])


def bridge_cuts(graphs: GraphSet, known_joints: ndarray) -> Cuts:
    """Halves join by an edge of their own type, where the data has such a joint."""
    bridges, stock = find_bridges(graphs), graphs.stock
    kind = stock.edge_variant[graphs.edge_rows]
    stubs = np.column_stack([mix(kind, 0), mix(kind, int(stock.directed))])
    inside = 1 * (bridges.position[graphs.ends[bridges.edges, 1]] == bridges.start)
    ends = np.repeat(bridges.edges, 2), np.column_stack([inside, 1 - inside]).ravel()
    sides = joints(graphs)[ends]
    return Cuts(
        graphs,
        bridges.position,
        graphs.edge_graph[bridges.edges],
        bridges.start,
        bridges.stop,
        np.ones(len(inside), np.int64),
        stubs,
        stubs[ends],
        lambda first, second: is_among(sides[first] + sides[second], known_joints),
    )


def sweep_cuts(graphs: GraphSet, rng: np.random.Generator) -> Cuts:
    """The narrow cuts that a breadth-first search passes. Nodes keep their neighbours' types."""
    position, stock = breadth_first_positions(graphs, rng), graphs.stock
    u, v = stock.node_variant[graphs.node_rows][graphs.ends].T
    kind = stock.edge_variant[graphs.edge_rows]
    stubs = np.column_stack([mix(u, kind, v, 0), mix(v, kind, u, int(stock.directed))])
    edges, places = np.arange(len(graphs.ends)), position[graphs.ends]
    near = 1 * (places[:, 1] < places[:, 0])

    def over_crossing_edges(values: ndarray) -> ndarray:
        opened = sum_by(places[edges, near], values, len(position))
        return np.cumsum(opened - sum_by(places[edges, 1 - near], values, len(position)))

    width = over_crossing_edges(np.ones(len(edges), np.int64))
    last = np.flatnonzero((width > 0) & (width <= _WIDEST_CUT))
    offers = [over_crossing_edges(stubs[edges, end])[last] for end in (near, 1 - near)]
    graph = graphs.node_graph[last]
    return Cuts(
        graphs,
        position,
        graph,
        graphs.node_ptr[graph],
        last + 1,
        width[last],
        stubs,
        np.column_stack(offers).ravel(),
        lambda first, second: np.ones(len(first), bool),
    )


def splice(
    cuts: Cuts,
    weights: ndarray,
    count: int,
    appeal: Callable[[ndarray], ndarray],
    balance: Balance,
    rng: np.random.Generator,
    leanings: ndarray | None = None,
) -> GraphSet:
    """Up to `count` graphs. `weights` favour parents; `appeal` is the chance to keep each size.

    Given how far each parent leans to one side, halves whose leanings cancel are preferred.
    """
    parents = cuts.graphs
    if len(cuts.graph) == 0:
        return parents.take(NO_ITEMS)
    sizes = cuts.total(np.ones(len(parents.node_rows), np.int64))
    makeup = cuts.total(mix(parents.node_types, parents.degrees))
    # Narrow cuts do least harm, and a cut that takes off more than a leaf changes more.
    odds = np.minimum(sizes[::2], sizes[1::2]) ** 0.25 / cuts.width
    if leanings is not None:  # a twig cannot tip a large graph
        odds *= np.minimum(sizes[::2], sizes[1::2]) ** 0.5
    odds *= (weights / sum_by(cuts.graph, odds, len(parents)).clip(min=1e-9))[cuts.graph]
    tries = _TRIES * count
    first = 2 * rng.choice(len(odds), tries, p=odds / odds.sum()) + rng.integers(2, size=tries)
    second = (first ^ 1)[Lottery(cuts.offers[first ^ 1]).draw(cuts.offers[first ^ 1], rng)]
    # A half that is replaced with one of the same make-up mostly gives a parent back.
    kept = (makeup[second] != makeup[first ^ 1]) & (makeup[first] != makeup[second ^ 1])
    kept &= cuts.can_join(first, second)
    kept &= rng.random(tries) < appeal(sizes[first] + sizes[second])
    first, second = first[kept], second[kept]
    if len(first) == 0:
        return parents.take(NO_ITEMS)
    identity = mix(np.where(sizes <= _SMALL, makeup, np.arange(len(sizes), dtype=np.uint64)))
    distinct = first_of_each(identity[first] + identity[second])
    first, second = first[distinct], second[distinct]
    gaps = cuts.total(balance.node_gaps(parents))
    odds = balance.tilt(gaps[first] + gaps[second], sizes[first] + sizes[second])
    if leanings is not None:
        pulls = sizes * np.repeat(leanings[cuts.graph], 2)
        odds -= 2 * np.log1p(np.abs(pulls[first] + pulls[second]) / (sizes[first] + sizes[second]))
    best = np.argsort(-odds - rng.gumbel(size=len(odds)))[:count]
    return _join(cuts, np.column_stack([first[best], second[best]]).ravel(), rng)


def _join(cuts: Cuts, halves: ndarray, rng: np.random.Generator) -> GraphSet:
    """Join each half at an even position to the next."""
    parents, cut = cuts.graphs, halves >> 1
    donors = cuts.graph[cut]
    both = parents.take(donors)
    position = cuts.position[parents.nodes_of(donors)]
    start, stop, outside = (
        np.repeat(values, both.sizes) for values in (cuts.start[cut], cuts.stop[cut], halves & 1)
    )
    kept = ((start <= position) & (position < stop)) != outside

    kept_ends = kept[both.ends]
    loose = np.flatnonzero(kept_ends[:, 0] != kept_ends[:, 1])
    half, own_end = both.edge_graph[loose], 1 * kept_ends[loose, 1]
    original = loose - both.edge_ptr[half] + parents.edge_ptr[donors[half]]
    # Both halves list their loose edges as seen from the first, and sort them alike.
    order = np.lexsort((rng.random(len(loose)), cuts.stubs[original, own_end ^ (half & 1)], half))
    mine, theirs = order[half[order] & 1 == 0], order[half[order] & 1 == 1]
    ends = both.ends.copy()
    ends[loose[mine], 1 - own_end[mine]] = both.ends[loose[theirs], own_end[theirs]]
    node_graph = np.where(kept, both.node_graph >> 1, -1)
    return GraphSet.assemble(both.stock, node_graph, both.node_rows, ends, both.edge_rows)

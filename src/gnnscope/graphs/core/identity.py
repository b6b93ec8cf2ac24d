"""Tells graphs apart up to typed isomorphism: by hash where that settles it, else exactly."""

from collections import defaultdict
from dataclasses import dataclass
from operator import eq
from typing import Any

import numpy as np
import rustworkx as rx
from numpy import ndarray

from gnnscope.graphs.core.arrays import mix, sum_by
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.structure import adjacency_matrix

_ROUNDS = 4
_WALKS = 32  # the most pairs of nodes, for each edge, between which walks are counted


def edge_terms(graphs: GraphSet, labels: ndarray) -> tuple[ndarray, ndarray]:
    """What an edge with each label adds to the hash of its second end, and of its first."""
    inward = mix(labels) | np.uint64(1)
    return inward, mix(inward) | np.uint64(1) if graphs.stock.directed else inward


def gather(graphs: GraphSet, node_labels: ndarray, edge_labels: ndarray) -> ndarray:
    """For each node, a hash of the multiset of (edge label, direction, neighbour's label)."""
    (u, v), (inward, outward) = graphs.ends.T, edge_terms(graphs, edge_labels)
    total = sum_by(v, node_labels[u] * inward, len(node_labels))
    np.add.at(total, u, node_labels[v] * outward)
    return total


def colours(graphs: GraphSet) -> ndarray:
    """Weisfeiler-Lehman colours: equal for nodes whose surroundings look the same."""
    labels = mix(graphs.node_types + _closed_walks(graphs))
    for _ in range(_ROUNDS):
        labels = mix(labels + gather(graphs, labels, graphs.edge_types))
    return labels


def _closed_walks(graphs: GraphSet) -> ndarray:
    """For the nodes of regular graphs, which would all get one colour, a hash of short cycles."""
    starts, sizes, hashes = graphs.node_ptr[:-1], graphs.sizes, 0 * graphs.node_types
    least, most = (f.reduceat(graphs.degrees, starts) for f in (np.minimum, np.maximum))
    is_regular = (least == most) & (least > 2) & (least < sizes - 1)
    is_cheap = np.minimum(sizes, least**3) * sizes <= _WALKS * graphs.edge_counts
    if len(ids := np.flatnonzero(is_regular & is_cheap)):
        regular = graphs.take(ids)
        one = adjacency_matrix(regular.ends, len(regular.node_rows))
        one = one + one.T
        two = one @ one
        three = two @ one
        counts = [(a * b).sum(1) for a, b in ((one, two), (two, two), (two, three), (three, three))]
        hashes[graphs.nodes_of(ids)] = mix(*counts).view(np.int64)
    return hashes


def fingerprints(graphs: GraphSet) -> ndarray:
    """Equal for isomorphic graphs, and different for nearly all others."""
    return sum_by(graphs.node_graph, colours(graphs), len(graphs))


@dataclass
class _Entry:
    graphs: GraphSet
    index: int
    built: Any | None = None

    def graph(self) -> Any:
        if self.built is None:
            self.built = _labelled(self.graphs.take(np.array([self.index])))
        return self.built


def _labelled(one: GraphSet) -> Any:
    """Colours guide the matcher. Parallel edges become one, labelled with all of their types."""
    bundles = defaultdict(list)
    for key, kind in zip(one.pair_keys(one.ends).tolist(), one.edge_types.tolist(), strict=True):
        bundles[divmod(key, len(one.node_rows))].append(kind)
    loops = [sorted(bundles.pop((node, node), [])) for node in range(len(one.node_rows))]
    graph: Any = rx.PyDiGraph() if one.stock.directed else rx.PyGraph()
    labels = zip(colours(one).tolist(), one.node_types.tolist(), loops, strict=True)
    graph.add_nodes_from(list(labels))
    graph.add_edges_from([(u, v, sorted(kinds)) for (u, v), kinds in bundles.items()])
    return graph


def _same(a: _Entry, b: _Entry) -> bool:
    return rx.is_isomorphic(a.graph(), b.graph(), eq, eq, id_order=False)


class Catalogue:
    """A collection of graphs that can be asked whether it holds a given one."""

    def __init__(self) -> None:
        self._entries: dict[int, list[_Entry]] = {}

    @classmethod
    def of(cls, graphs: GraphSet, prints: ndarray) -> "Catalogue":
        catalogue = cls()
        for index, key in enumerate(prints.tolist()):
            catalogue._entries.setdefault(key, []).append(_Entry(graphs, index))
        return catalogue

    def holds(self, graphs: GraphSet, prints: ndarray, exact: bool = True) -> ndarray:
        """With `exact` off, a graph that merely shares a fingerprint counts as held."""
        held = [self._holds(graphs, i, key, exact) for i, key in enumerate(prints.tolist())]
        return np.array(held, bool)

    def add(self, graphs: GraphSet, prints: ndarray, exact: bool = True) -> ndarray:
        """Add the graphs in order, and return which of them were new."""
        new = np.zeros(len(graphs), bool)
        for index, key in enumerate(prints.tolist()):
            if not self._holds(graphs, index, key, exact):
                self._entries.setdefault(key, []).append(_Entry(graphs, index))
                new[index] = True
        return new

    def _holds(self, graphs: GraphSet, index: int, key: int, exact: bool) -> bool:
        if key not in self._entries:
            return False
        asked = _Entry(graphs, index)
        return not exact or any(_same(asked, entry) for entry in self._entries[key])

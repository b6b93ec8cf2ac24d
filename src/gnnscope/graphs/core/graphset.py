"""Many graphs in flat arrays. Each node and edge points at a real one, whose features it has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import offsets, owners, ranges

NO_ITEMS = np.zeros(0, np.int64)
NO_ENDS = np.zeros((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class Stock:
    """The nodes and edges of the input, by row. Every graph is made of copies of these."""

    directed: bool
    node_type: ndarray
    edge_type: ndarray
    # A variant splits a type by the discrete columns that are not part of its identity.
    node_variant: ndarray
    edge_variant: ndarray
    source: ndarray  # the input graph of each node

    @cached_property
    def node_type_count(self) -> int:
        return int(self.node_type.max()) + 1

    @cached_property
    def edge_type_count(self) -> int:
        return int(self.edge_type.max(initial=0)) + 1


@dataclass(frozen=True, eq=False)
class Adjacency:
    """Every edge as seen from each of its two ends, grouped by that end."""

    ptr: ndarray
    neighbour: ndarray
    edge: ndarray
    outgoing: ndarray

    def around(self, nodes: ndarray, usable: ndarray | None = None) -> tuple[ndarray, ndarray]:
        """One entry for each (usable) edge of each of `nodes`: its place in `nodes`, and here."""
        ptr = self.ptr if usable is None else offsets(usable)[self.ptr]
        counts = ptr[nodes + 1] - ptr[nodes]
        slots = ranges(ptr[nodes], counts)
        return owners(counts), slots if usable is None else np.flatnonzero(usable)[slots]


@dataclass(frozen=True, eq=False)
class GraphSet:
    """Graphs of at least one node. Nodes are numbered across the set, graph after graph."""

    stock: Stock
    sizes: ndarray
    edge_counts: ndarray
    node_rows: ndarray
    edge_rows: ndarray
    ends: ndarray  # [edges, 2]; an undirected edge is listed once

    @classmethod
    def assemble(
        cls,
        stock: Stock,
        node_graph: ndarray,
        node_rows: ndarray,
        ends: ndarray,
        edge_rows: ndarray,
    ) -> "GraphSet":
        """Sort nodes into their graphs. Those of graph -1 are left out, with their edges."""
        nodes = np.argsort(node_graph, kind="stable")[np.count_nonzero(node_graph < 0) :]
        number = np.full(len(node_graph), -1)
        number[nodes] = np.arange(len(nodes))
        first, second = node_graph[ends[:, 0]], node_graph[ends[:, 1]]
        edges = np.flatnonzero((first >= 0) & (second >= 0))
        edges = edges[np.argsort(first[edges], kind="stable")]
        sizes = np.bincount(node_graph[nodes])
        edge_counts = np.bincount(first[edges], minlength=len(sizes))
        ends = number[ends.take(edges, axis=0)]
        return cls(stock, sizes, edge_counts, node_rows[nodes], edge_rows[edges], ends)

    @classmethod
    def join(cls, parts: Sequence["GraphSet"]) -> "GraphSet":
        shifts = offsets(np.array([len(part.node_rows) for part in parts]))
        return cls(
            parts[0].stock,
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.edge_counts for part in parts]),
            np.concatenate([part.node_rows for part in parts]),
            np.concatenate([part.edge_rows for part in parts]),
            np.concatenate([part.ends + shifts[i] for i, part in enumerate(parts)]),
        )

    def __len__(self) -> int:
        return len(self.sizes)

    def take(self, ids: ndarray) -> "GraphSet":
        """The graphs at these positions, or under this mask."""
        ids = np.flatnonzero(ids) if ids.dtype == bool else ids
        sizes, edge_counts = self.sizes[ids], self.edge_counts[ids]
        edges = ranges(self.edge_ptr[ids], edge_counts)
        shift = np.repeat(offsets(sizes)[:-1] - self.node_ptr[ids], edge_counts)
        ends = self.ends.take(edges, axis=0) + shift[:, None]
        node_rows = self.node_rows[self.nodes_of(ids)]
        return GraphSet(self.stock, sizes, edge_counts, node_rows, self.edge_rows[edges], ends)

    def nodes_of(self, ids: ndarray) -> ndarray:
        return ranges(self.node_ptr[ids], self.sizes[ids])

    def with_rows(self, nodes: ndarray | None = None, edges: ndarray | None = None) -> "GraphSet":
        return replace(
            self,
            node_rows=self.node_rows if nodes is None else nodes,
            edge_rows=self.edge_rows if edges is None else edges,
        )

    def edited(
        self,
        drop_nodes: ndarray = NO_ITEMS,
        drop_edges: ndarray = NO_ITEMS,
        add_nodes: tuple[ndarray, ndarray] = (NO_ITEMS, NO_ITEMS),
        add_edges: tuple[ndarray, ndarray] = (NO_ENDS, NO_ITEMS),
    ) -> "GraphSet":
        """New nodes, as (graphs, rows), are numbered after all others. Edges are (ends, rows)."""
        node_graph = np.concatenate([self.node_graph, add_nodes[0]])
        node_graph[drop_nodes] = -1
        return GraphSet.assemble(
            self.stock,
            node_graph,
            np.concatenate([self.node_rows, add_nodes[1]]),
            np.concatenate([np.delete(self.ends, drop_edges, axis=0), add_edges[0]]),
            np.concatenate([np.delete(self.edge_rows, drop_edges), add_edges[1]]),
        )

    def single(self, i: int) -> tuple[ndarray, ndarray, ndarray]:
        """One graph's node types, edges in its own numbering, and edge types."""
        nodes, edges = self.node_span(i), self.edge_span(i)
        return self.node_types[nodes], self.ends[edges] - nodes.start, self.edge_types[edges]

    def node_span(self, i: int) -> slice:
        return slice(int(self.node_ptr[i]), int(self.node_ptr[i + 1]))

    def edge_span(self, i: int) -> slice:
        return slice(int(self.edge_ptr[i]), int(self.edge_ptr[i + 1]))

    def pair_keys(self, ends: ndarray) -> ndarray:
        """Equal for two edges that join the same nodes."""
        return self._pair_numbers(*ends.T)

    def has_edges(self, ends: ndarray) -> ndarray:
        """Whether an edge joins each pair."""
        return self.find_edges(ends[:, 0], ends[:, 1], None) >= 0

    def find_edges(self, u: ndarray, v: ndarray, kind: int | None) -> ndarray:
        """For each pair, an edge from `u` to `v` of this type (or of any), or -1."""
        keys, order = self._sorted_edges
        if len(keys) == 0:
            return np.full(len(u), -1)
        types = self.stock.edge_type_count
        least = self._pair_numbers(u, v) * types + (kind or 0)
        at = np.searchsorted(keys, least).clip(max=len(keys) - 1)
        found = (least <= keys[at]) & (keys[at] < least + (types if kind is None else 1))
        return np.where(found, order[at], -1)

    def _pair_numbers(self, u: ndarray, v: ndarray) -> ndarray:
        if not self.stock.directed:
            u, v = np.minimum(u, v), np.maximum(u, v)
        return u * len(self.node_rows) + v

    @cached_property
    def _sorted_edges(self) -> tuple[ndarray, ndarray]:
        keys = self.pair_keys(self.ends) * self.stock.edge_type_count + self.edge_types
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    @cached_property
    def node_ptr(self) -> ndarray:
        return offsets(self.sizes)

    @cached_property
    def edge_ptr(self) -> ndarray:
        return offsets(self.edge_counts)

    @cached_property
    def node_graph(self) -> ndarray:
        return owners(self.sizes)

    @cached_property
    def edge_graph(self) -> ndarray:
        return owners(self.edge_counts)

    @cached_property
    def node_types(self) -> ndarray:
        return self.stock.node_type[self.node_rows]

    @cached_property
    def edge_types(self) -> ndarray:
        return self.stock.edge_type[self.edge_rows]

    @cached_property
    def degrees(self) -> ndarray:
        """Edges at each node, whatever their direction."""
        return np.bincount(self.ends.ravel(), minlength=len(self.node_rows))

    @cached_property
    def adjacency(self) -> Adjacency:
        order = np.argsort(self.ends.ravel(), kind="stable")
        neighbour = self.ends.ravel()[order ^ 1]
        return Adjacency(offsets(self.degrees), neighbour, order >> 1, order & 1 == 0)

    @property
    def bulk(self) -> ndarray:
        """Nodes plus edges of each graph: what time and memory grow with."""
        return self.sizes + self.edge_counts

"""Small random edits: each changes one node or one edge in every graph of a set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import Lottery, best_in_group, is_among, mix
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.structure import repeated_edges
from gnnscope.graphs.realism import sockets


@dataclass(frozen=True)
class Edited:
    graphs: GraphSet
    parents: ndarray  # the position of each graph's original
    sites: ndarray  # [graphs, 2]: nodes at the edit, in each graph's own numbering

    @classmethod
    def join(cls, parts: list["Edited"]) -> "Edited":
        graphs = GraphSet.join([part.graphs for part in parts])
        parents = np.concatenate([part.parents for part in parts])
        return cls(graphs, parents, np.concatenate([part.sites for part in parts]))

    def take(self, ids: ndarray) -> "Edited":
        return Edited(self.graphs.take(ids), self.parents[ids], self.sites[ids])


# The edited graphs, the edit's nodes before renumbering, and where the edit could be made.
Outcome = tuple[GraphSet, ndarray, ndarray]


class Editor:
    """New nodes and edges are copies of those in `donors`, chosen to fit their place."""

    def __init__(self, donors: GraphSet, rng: np.random.Generator, molecular: bool) -> None:
        self._donors, self._rng = donors, rng
        self._by_sockets = Lottery(sockets(donors))
        # A place is an end of an edge. Those opposite a leaf are the best to copy a leaf from.
        self._place_types = donors.node_types[donors.ends.ravel()]
        is_leaf = donors.degrees[donors.ends[:, ::-1].ravel()] == 1
        self._by_anchor = Lottery(mix(self._place_types, is_leaf | ~is_leaf.any()))
        self._by_ends = Lottery(mix(*donors.node_types[donors.ends].T))
        edits: list[Callable[[GraphSet], Outcome]] = [self._drop_leaf]
        if donors.stock.node_type_count > 1:
            edits += [self._retype] * 2
        if len(donors.ends):
            edits.append(self._add_leaf)
        if len(donors.ends) and donors.stock.edge_type_count > 1:
            edits.append(self._recolour)
        if len(donors.ends) and not molecular:  # these would make and break rings at random
            edits += [self._split, self._clone, self._contract, self._add_edge, self._drop_edge]
        self._edits = edits

    def edit(self, graphs: GraphSet, parents: ndarray) -> Edited:
        """One edit of each of `parents`, less those to which the drawn edit does not apply."""
        kinds = self._rng.integers(len(self._edits), size=len(parents))
        parts = [Edited(graphs.take(parents[:0]), parents[:0], np.zeros((0, 2), np.int64))]
        for kind, edit in enumerate(self._edits):
            ids = parents[kinds == kind]
            if edit not in (self._retype, self._add_leaf):
                ids = ids[graphs.edge_counts[ids] > 0]
            if len(ids):
                before = graphs.take(ids)
                after, sites, made = edit(before)
                local = (sites - before.node_ptr[:-1, None]).clip(max=after.sizes[:, None] - 1)
                parts.append(Edited(after, ids, local).take(made))
        return Edited.join(parts)

    def _node(self, graphs: GraphSet) -> ndarray:
        return graphs.node_ptr[:-1] + self._rng.integers(graphs.sizes)

    def _edge(self, graphs: GraphSet) -> ndarray:
        return graphs.edge_ptr[:-1] + self._rng.integers(graphs.edge_counts)

    def _retype(self, graphs: GraphSet) -> Outcome:
        """Replace a node with one of another type that has the same kinds of edges."""
        nodes = np.column_stack([self._node(graphs) for _ in range(16)]).ravel()
        drawn = self._by_sockets.draw(sockets(graphs)[nodes], self._rng)
        fits = drawn >= 0
        drawn[~fits] = self._rng.integers(len(self._donors.node_rows), size=(~fits).sum())
        differs = self._donors.node_types[drawn] != graphs.node_types[nodes]
        best = best_in_group(graphs.node_graph[nodes], 2 * differs + fits)
        rows = graphs.node_rows.copy()
        rows[nodes[best]] = self._donors.node_rows[drawn[best]]
        return graphs.with_rows(nodes=rows), np.c_[nodes[best], nodes[best]], differs[best]

    def _recolour(self, graphs: GraphSet) -> Outcome:
        edges, rows = self._edge(graphs), graphs.edge_rows.copy()
        drawn = self._rng.integers(len(self._donors.ends), size=len(graphs))
        rows[edges] = self._donors.edge_rows[drawn]
        differs = self._donors.edge_types[drawn] != graphs.edge_types[edges]
        return graphs.with_rows(edges=rows), graphs.ends[edges], differs

    def _add_leaf(self, graphs: GraphSet) -> Outcome:
        anchors, donors = self._node(graphs), self._donors
        places = self._by_anchor.draw(mix(graphs.node_types[anchors], 1), self._rng)
        leaves = len(graphs.node_rows) + np.arange(len(graphs))
        ends = np.column_stack([anchors, leaves])
        ends = np.where(places[:, None] & 1, ends[:, ::-1], ends)
        after = graphs.edited(
            add_nodes=(np.arange(len(graphs)), donors.node_rows[donors.ends.ravel()[places ^ 1]]),
            add_edges=(ends, donors.edge_rows[places >> 1]),
        )
        return after, np.c_[anchors, graphs.node_ptr[1:]], places >= 0

    def _drop_leaf(self, graphs: GraphSet) -> Outcome:
        is_leaf, adjacency = graphs.degrees == 1, graphs.adjacency
        leaves = best_in_group(graphs.node_graph, is_leaf + self._rng.random(len(is_leaf)))
        made = is_leaf[leaves]
        anchors = adjacency.neighbour[np.where(made, adjacency.ptr[leaves], 0)]
        anchors -= anchors > leaves
        return graphs.edited(drop_nodes=leaves[made]), np.c_[anchors, anchors], made

    def _split(self, graphs: GraphSet) -> Outcome:
        """Put a node into an edge. It also joins the triangles that the edge was in."""
        return self._insert(graphs, keep_edge=False)

    def _clone(self, graphs: GraphSet) -> Outcome:
        """Add a node beside an edge, and so grow the clique that the edge is in."""
        return self._insert(graphs, keep_edge=True)

    def _insert(self, graphs: GraphSet, keep_edge: bool) -> Outcome:
        edges, adjacency = self._edge(graphs), graphs.adjacency
        (u, v), new = graphs.ends[edges].T, len(graphs.node_rows) + np.arange(len(graphs))
        around_v = np.sort(adjacency.neighbour[adjacency.around(v)[1]])
        graph, slots = adjacency.around(u)
        neighbours = adjacency.neighbour[slots]
        shared = (
            is_among(neighbours, around_v) & (neighbours != u[graph]) & (neighbours != v[graph])
        )
        copied, graph = adjacency.edge[slots[shared]], graph[shared]
        spokes = np.where(
            graphs.ends[copied] == u[graph, None], new[graph, None], graphs.ends[copied]
        )
        like = np.where(self._rng.random(len(graphs)) < 0.5, u, v)
        after = graphs.edited(
            drop_edges=edges[:0] if keep_edge else edges,
            add_nodes=(np.arange(len(graphs)), graphs.node_rows[like]),
            add_edges=(
                np.concatenate([np.c_[u, new], np.c_[new, v], spokes]),
                graphs.edge_rows[np.concatenate([edges, edges, copied])],
            ),
        )
        return after, np.c_[graphs.node_ptr[1:], graphs.node_ptr[1:]], u != v

    def _contract(self, graphs: GraphSet) -> Outcome:
        """Merge a node into a neighbour that has at least as many edges."""
        edges = self._edge(graphs)
        u, v = graphs.ends[edges].T
        stays = np.where(graphs.degrees[u] >= graphs.degrees[v], u, v)
        goes, made = u + v - stays, u != v
        merged = np.arange(len(graphs.node_rows))
        merged[goes] = stays
        moved = np.flatnonzero((merged[graphs.ends] != graphs.ends).any(1))
        ends = merged[graphs.ends[moved]]
        proper = ends[:, 0] != ends[:, 1]
        after = graphs.edited(
            drop_nodes=goes[made], add_edges=(ends[proper], graphs.edge_rows[moved[proper]])
        )
        stays -= stays > goes
        return after.edited(drop_edges=repeated_edges(after)), np.c_[stays, stays], made

    def _add_edge(self, graphs: GraphSet) -> Outcome:
        """Join a node to one that is two or three steps away."""
        adjacency = graphs.adjacency
        u = v = graphs.ends[self._edge(graphs), self._rng.integers(2, size=len(graphs))]
        for step in range(3):
            further = adjacency.neighbour[adjacency.ptr[v] + self._rng.integers(graphs.degrees[v])]
            v = np.where(self._rng.random(len(v)) < 0.5, further, v) if step == 2 else further
        types = graphs.node_types
        drawn = self._by_ends.draw(mix(types[u], types[v]), self._rng)
        ends = np.c_[u, v]
        after = graphs.edited(add_edges=(ends, self._donors.edge_rows[drawn]))
        return after, ends, ~graphs.has_edges(ends) & (u != v)

    def _drop_edge(self, graphs: GraphSet) -> Outcome:
        edges = self._edge(graphs)
        return graphs.edited(drop_edges=edges), graphs.ends[edges], np.ones(len(graphs), bool)

"""The edits of an intervention: break a motif, or make the same edits elsewhere."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import Lottery, best_in_group, is_among, rank_in_group
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.identity import edge_terms
from gnnscope.graphs.core.structure import Bridges, find_bridges
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.motifs.matching import Matches
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.realism import sockets
from gnnscope.graphs.results import ANY

MAX_EDITS = 8  # in one graph; a motif that needs more is thinned out rather than removed
_TRIES = 12
# A place to edit is a number: the type of a node, the type of an edge, or an edge itself.
RETYPE, RECOLOUR, UNLINK = range(3)


def _place(kind: int, items: ndarray) -> ndarray:
    return 3 * items + kind


def places_of(pattern: Pattern, matches: Matches) -> ndarray:
    """`[occurrences, demands]`: the places at which an edit would spoil each occurrence."""
    node_types, _, edge_types = pattern.arrays()
    return np.column_stack(
        [
            _place(RETYPE, matches.nodes[:, node_types != ANY]),
            _place(RECOLOUR, matches.edges[:, edge_types != ANY]),
            _place(UNLINK, matches.edges),
        ]
    )


def places_in(found: Iterable[tuple[Pattern, Matches]]) -> ndarray:
    """All places of all these occurrences, ascending."""
    return np.unique(np.concatenate([NO_ITEMS, *(places_of(*pair).ravel() for pair in found)]))


def _graph_of(graphs: GraphSet, places: ndarray) -> ndarray:
    items, kinds = np.divmod(places, 3)
    by_node = np.searchsorted(graphs.node_ptr, items, side="right")
    return np.where(kinds == RETYPE, by_node, np.searchsorted(graphs.edge_ptr, items, "right")) - 1


class Surgeon:
    """Where it has a choice, it leaves each node with edges that the data has at its type."""

    def __init__(self, domain: Domain, rng: np.random.Generator) -> None:
        self._grammar, self._rng = domain.grammar, rng
        self._donors = domain.grammar.sample
        self._by_sockets = Lottery(sockets(self._donors))

    def breaking(
        self, count: int, pattern: Pattern, found: Matches, spared: ndarray, whole: ndarray
    ) -> tuple[ndarray, ndarray, ndarray]:
        """Places that between them spoil the occurrences; and for each graph, how many of those
        were aimed at, and whether some are left.

        All occurrences in one graph are spoiled in the same respect, drawn at random. In a graph
        that `whole` marks, each loses all its node types, or else all its edge types or arms.
        """
        rng, chosen, aimed = self._rng, [NO_ITEMS], np.zeros(count, np.int64)
        owner, places = found.graph, places_of(pattern, found)
        free = ~is_among(places, spared)
        liking = rng.random((count, places.shape[1]))[owner] - 2 * ~free
        targets = np.arange(places.shape[1]) == liking.argmax(1)[:, None]
        if (kind := (places % 3).min(initial=UNLINK)) != UNLINK or pattern.hub is not None:
            together = free & (places % 3 == kind) & whole[owner, None]
            if kind == UNLINK:
                together[:, :2] = False  # a hub with two arms is no hub, but stays in place
            targets = np.where(together.any(1, keepdims=True), together, targets)
        alive, reachable = np.ones(len(owner), bool), free.any(1)
        for _ in range(MAX_EDITS):
            if len(rows := np.flatnonzero(alive & reachable)) == 0:
                break
            best = rows[best_in_group(owner[rows], rng.random(len(rows)))]
            chosen.append(places[best][targets[best]])
            aimed[owner[best]] += 1
            alive[rows] = ~is_among(places[rows], np.sort(chosen[-1])).any(1)
        return np.concatenate(chosen), aimed, np.bincount(owner[alive], minlength=count) > 0

    def elsewhere(
        self, graphs: GraphSet, like: ndarray, avoided: ndarray, bridges: Bridges
    ) -> tuple[ndarray, ndarray]:
        """In each graph, as many places of each kind as in `like`; and the graphs too small."""
        rng = self._rng
        nodes, edges = np.arange(len(graphs.node_rows)), np.arange(len(graphs.ends))
        places = np.concatenate(
            [_place(RETYPE, nodes), _place(RECOLOUR, edges), _place(UNLINK, edges)]
        )
        places = places[~is_among(places, avoided)]
        groups, wanted_groups = (3 * _graph_of(graphs, p) + p % 3 for p in (places, like))
        wanted = np.bincount(wanted_groups, minlength=3 * len(graphs))
        # An edge on a cycle is deleted and a bridge is moved, so match bridges with bridges.
        movable = _place(UNLINK, bridges.edges)
        moves = np.bincount(wanted_groups, is_among(like, movable), len(wanted)) > wanted / 2
        unlike = is_among(places, movable) != moves[groups]
        order = np.argsort(unlike + rng.random(len(places)))
        order = order[rank_in_group(groups[order]) < wanted[groups[order]]]
        short = np.bincount(groups[order], minlength=len(wanted)) < wanted
        # Changing types leaves the size alone, so there a control may make fewer edits.
        return places[order], np.flatnonzero(short[UNLINK::3])

    def apply(
        self,
        graphs: GraphSet,
        places: ndarray,
        bridges: Bridges | None = None,
        deletions: ndarray | None = None,
    ) -> GraphSet:
        """Make the edits. `deletions` fixes how many edges each graph loses, where it can."""
        items, kinds = np.divmod(places, 3)
        edited = graphs.with_rows(
            self._retyped(graphs, items[kinds == RETYPE]),
            self._recoloured(graphs, items[kinds == RECOLOUR]),
        )
        edges = items[kinds == UNLINK]
        if len(edges) == 0:
            return edited
        ends, moved = self._moved(edited, edges, bridges or find_bridges(graphs))
        if deletions is not None:
            order = np.argsort(moved, kind="stable")
            owner = graphs.edge_graph[edges[order]]
            moved[order[rank_in_group(owner) < deletions[owner]]] = False
        return replace(edited, ends=ends).edited(drop_edges=edges[~moved])

    def _retyped(self, graphs: GraphSet, nodes: ndarray) -> ndarray:
        rows, donors, rng = graphs.node_rows.copy(), self._donors, self._rng
        if len(nodes):
            fitting = self._by_sockets.draw(np.repeat(sockets(graphs)[nodes], _TRIES), rng)
            drawn = fitting.reshape(len(nodes), -1)
            drawn = np.column_stack([drawn, self._one_of_each(donors.node_types, len(nodes))])
            differs = (donors.node_types[drawn] != graphs.node_types[nodes, None]) & (drawn >= 0)
            rows[nodes] = donors.node_rows[drawn[np.arange(len(nodes)), differs.argmax(1)]]
        return rows

    def _recoloured(self, graphs: GraphSet, edges: ndarray) -> ndarray:
        rows, donors = graphs.edge_rows.copy(), self._donors
        if len(edges):
            drawn = self._one_of_each(donors.edge_types, len(edges))
            differs = donors.edge_types[drawn] != graphs.edge_types[edges, None]
            rows[edges] = donors.edge_rows[drawn[np.arange(len(edges)), differs.argmax(1)]]
        return rows

    def _one_of_each(self, types: ndarray, count: int) -> ndarray:
        """`count` rows of random positions, each ending with two of different types."""
        drawn = self._rng.integers(len(types), size=(count, _TRIES))
        return np.column_stack([drawn, np.tile([types.argmin(), types.argmax()], (count, 1))])

    def _moved(self, graphs: GraphSet, edges: ndarray, bridges: Bridges) -> tuple[ndarray, ndarray]:
        """Hang each bridge from another node on the side of its busier end, where there is one."""
        rng, ends = self._rng, graphs.ends.copy()
        start, stop = np.zeros((2, len(ends), 1), np.int64)
        start[bridges.edges, 0], stop[bridges.edges, 0] = bridges.start, bridges.stop
        start, stop, rows = start[edges], stop[edges], np.arange(len(edges))
        end = (graphs.degrees[ends[edges]] + rng.random((len(edges), 2))).argmax(1)
        owner, left = graphs.edge_graph[edges, None], ends[edges, end][:, None]
        others = graphs.node_ptr[owner] + rng.integers(
            graphs.sizes[owner], size=(len(edges), _TRIES)
        )

        def side(nodes: ndarray) -> ndarray:
            return (start <= bridges.position[nodes]) & (bridges.position[nodes] < stop)

        possible = (side(others) == side(left)) & (others != left) & (start < stop)
        possible &= others != ends[edges, 1 - end][:, None]
        terms = edge_terms(graphs, graphs.edge_types[edges])
        fits = self._grammar.has_room(graphs, others, np.where(end, *terms)[:, None])
        best = (2 * possible + fits).argmax(1)
        ends[edges, end] = others[rows, best]
        return ends, possible[rows, best]

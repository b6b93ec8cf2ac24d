"""Adds copies of a motif to graphs that lack it."""

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import (
    Lottery,
    best_in_group,
    first_of_each,
    mix,
    owners,
    rank_in_group,
)
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.identity import edge_terms
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.motifs.matching import Matches
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.results import ANY

_ANCHORS_TRIED = 12


class Grafter:
    """Each copy is a real occurrence in `source`, and hangs from its host by one new edge."""

    def __init__(self, domain: Domain, source: GraphSet, rng: np.random.Generator) -> None:
        self._grammar, self._source, self._rng = domain.grammar, source, rng
        self._molecular = domain.is_molecular
        hydrogen = [kind for kind, atom in enumerate(domain.legend.atoms or ()) if atom == "H"]
        self._is_hydrogen = np.isin(source.node_types, hydrogen)

    def graft(
        self, hosts: GraphSet, pattern: Pattern, copies: int, real: Matches
    ) -> tuple[GraphSet, Matches]:
        """The new graphs, and where the copies are in them."""
        rng, source = self._rng, self._source
        if pattern.nodes == (ANY, ANY) and len(pattern.edges) == 1 and not self._molecular:
            return self._paint(hosts, pattern.edges[0][2], copies, real)
        (node_types, ends, edge_types), size = pattern.arrays(), len(pattern.nodes)
        owner = owners(np.full(len(hosts), copies))
        real = real.take(rng.integers(len(real.graph), size=len(owner)))
        # Types that the pattern leaves free come from the host, or they would come along unnoticed.
        spare_nodes = hosts.node_rows[self._nodes(hosts, owner, size)]
        node_rows = np.where(node_types == ANY, spare_nodes, source.node_rows[real.nodes])
        nodes = len(hosts.node_rows) + np.arange(node_rows.size).reshape(-1, size)
        new_nodes, copy = (np.repeat(owner, size), node_rows.ravel()), np.arange(len(owner))
        if len(source.ends) == 0:
            graphs = hosts.edited(add_nodes=new_nodes)
            first = graphs.node_ptr[owner + 1] - copies + copy % copies
            return graphs, Matches(owner, first[:, None], real.edges)

        spare_edges = self._edge_rows(hosts, owner, len(ends) + 1)
        is_free = (edge_types == ANY) & (not self._molecular)
        edge_rows = np.where(is_free, spare_edges[:, 1:], source.edge_rows[real.edges])
        # By a leaf, if it has one: an edge at its centre would make a star a larger star.
        degrees = np.array([len(links) for links in pattern.links])
        ports, link_rows = (degrees + rng.random(nodes.shape)).argmin(1), spare_edges[:, 0]
        capped, caps = self._copy_surroundings(real, ports, link_rows)
        anchors, replaced = self._anchors(hosts, owner, link_rows)

        cap_nodes = nodes.max() + 1 + np.arange(len(caps))
        cap_rows = source.node_rows[source.adjacency.neighbour[caps]]
        links = [np.c_[nodes.ravel()[capped], cap_nodes], np.c_[anchors, nodes[copy, ports]]]
        # The copies are listed last, so that they come last in each graph.
        number = np.concatenate(
            [np.arange(nodes.min()), nodes.ravel() + len(caps), cap_nodes - nodes.size]
        )
        graphs = hosts.edited(
            drop_nodes=replaced,
            add_nodes=(np.r_[owner[capped // size], new_nodes[0]], np.r_[cap_rows, new_nodes[1]]),
            add_edges=(
                number[np.concatenate([*links, nodes[:, ends].reshape(-1, 2)])],
                np.r_[source.edge_rows[source.adjacency.edge[caps]], link_rows, edge_rows.ravel()],
            ),
        )

        def last(ptr: ndarray, width: int) -> ndarray:
            return (ptr[owner + 1] + (copy % copies - copies) * width)[:, None] + np.arange(width)

        return graphs, Matches(owner, last(graphs.node_ptr, size), last(graphs.edge_ptr, len(ends)))

    def make_hubs(self, hosts: GraphSet, star: Pattern, copies: int) -> GraphSet:
        """Hosts in which some nodes get just the arms that they lack; then hosts that get those
        edges scattered. More arms would let a small star pass for a larger one."""
        owner, directed = owners(np.full(len(hosts), copies)), hosts.stock.directed
        inward = np.array([directed and v == star.hub for _, v, _ in star.edges], np.int64)
        sizes, steps = hosts.sizes[owner, None], np.arange(2 * len(inward) + 1)
        shuffled = np.argsort(hosts.node_graph + self._rng.random(len(hosts.node_rows)) / 2)
        nodes = shuffled[hosts.node_ptr[owner, None] + (self._rng.integers(sizes) + steps) % sizes]
        hubs, tips = np.repeat(nodes[:, 0], len(steps) - 1), nodes[:, 1:].ravel()
        side = np.resize(inward, len(tips))
        rows = self._edge_rows(hosts, owner, len(steps) - 1).ravel()

        def missing(starts: ndarray, ids: ndarray) -> tuple[ndarray, ndarray]:
            ends = np.column_stack([np.where(side, tips, starts), np.where(side, starts, tips)])
            ids = ids[np.sort(first_of_each(hosts.pair_keys(ends[ids])))]
            return ends, ids[(starts != tips)[ids] & ~hosts.has_edges(ends[ids])]

        held = [np.bincount(end, minlength=len(hosts.node_rows)) for end in hosts.ends.T]
        has = np.array(held)[side, hubs] if directed else hosts.degrees[hubs]
        arms, ids = missing(hubs, np.arange(len(tips)))
        ids = ids[rank_in_group((2 * hubs + side)[ids]) < (np.bincount(inward)[side] - has)[ids]]
        scattered, kept = missing(self._nodes(hosts, owner, len(steps) - 1).ravel(), ids)
        edits = (arms[ids], rows[ids]), (scattered[kept], rows[kept])
        return GraphSet.join([hosts.edited(add_edges=edges) for edges in edits])

    def _paint(
        self, hosts: GraphSet, kind: int, copies: int, real: Matches
    ) -> tuple[GraphSet, Matches]:
        """A type of edge needs no new nodes: some of the host's own edges take it."""
        edges = self._rng.permutation(np.flatnonzero(hosts.edge_types != kind))
        edges = np.sort(edges[rank_in_group(hosts.edge_graph[edges]) < copies])
        rows = hosts.edge_rows.copy()
        rows[edges] = self._source.edge_rows[self._rng.choice(real.edges[:, 0], len(edges))]
        added = Matches(hosts.edge_graph[edges], hosts.ends[edges], edges[:, None])
        return hosts.with_rows(edges=rows), added

    def _nodes(self, hosts: GraphSet, owner: ndarray, count: int) -> ndarray:
        drawn = self._rng.integers(hosts.sizes[owner, None], size=(len(owner), count))
        return hosts.node_ptr[owner, None] + drawn

    def _edge_rows(self, hosts: GraphSet, owner: ndarray, count: int) -> ndarray:
        """Rows of each host's own edges, or of any edge for a host that has none."""
        counts = hosts.edge_counts[owner, None]
        drawn = self._rng.integers(counts.clip(min=1), size=(len(owner), count))
        rows = np.append(hosts.edge_rows, self._source.edge_rows[0])
        return rows[np.where(counts > 0, hosts.edge_ptr[owner, None] + drawn, -1)]

    def _copy_surroundings(
        self, real: Matches, ports: ndarray, link_rows: ndarray
    ) -> tuple[ndarray, ndarray]:
        """Let a group attach as it did in its molecule, and keep its hydrogens.

        Sets `ports` and `link_rows`. Returns each hydrogen's atom and adjacency slot.
        """
        if not self._molecular:
            return NO_ITEMS, NO_ITEMS
        source, adjacency = self._source, self._source.adjacency
        atom, slots = adjacency.around(real.nodes.ravel())
        copy, far = atom // real.nodes.shape[1], adjacency.neighbour[slots]
        outward = np.flatnonzero((real.nodes[copy] != far[:, None]).all(1))
        leads_on = (source.degrees[far[outward]] > 1) + self._rng.random(len(outward))
        links = outward[best_in_group(copy[outward], leads_on)]
        ports[copy[links]] = atom[links] % real.nodes.shape[1]
        link_rows[copy[links]] = source.edge_rows[adjacency.edge[slots[links]]]
        caps = np.setdiff1d(outward[self._is_hydrogen[far[outward]]], links)
        return atom[caps], slots[caps]

    def _anchors(
        self, hosts: GraphSet, owner: ndarray, link_rows: ndarray
    ) -> tuple[ndarray, ndarray]:
        """A node for each copy to hang from, and the terminal atoms that must make way."""
        kinds = hosts.stock.edge_type[link_rows]
        tried = self._nodes(hosts, owner, _ANCHORS_TRIED)
        fits = self._grammar.has_room(hosts, tried, edge_terms(hosts, kinds)[1][:, None])
        anchors = tried[np.arange(len(owner)), fits.argmax(1)]
        if not self._molecular:
            return anchors, NO_ITEMS
        degrees = hosts.degrees[hosts.ends]
        twigs = np.flatnonzero((degrees.min(1) == 1) & (degrees.max(1) > 1))
        lottery = Lottery(mix(hosts.edge_graph[twigs], hosts.edge_types[twigs]))
        drawn = lottery.draw(mix(owner, kinds), self._rng)
        full = np.flatnonzero(~fits.any(1) & (drawn >= 0))
        full = full[first_of_each(drawn[full])]
        edges = twigs[drawn[full]]
        inner = degrees[edges].argmax(1)
        anchors[full], replaced = hosts.ends[edges, inner], hosts.ends[edges, 1 - inner]
        stranded = np.isin(anchors, replaced)  # another copy had chosen an atom that now goes
        anchors[stranded] = hosts.adjacency.neighbour[hosts.adjacency.ptr[anchors[stranded]]]
        return anchors, replaced

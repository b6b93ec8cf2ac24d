"""Datasets with a planted cause and a decoy that always comes with it, and rules that read them."""

from collections.abc import Callable
from dataclasses import dataclass

import networkx as nx
import numpy as np
import rustworkx as rx
import torch
import torch.nn.functional as F
from torch_geometric.data import Data

ANY = -1
NODE_TYPES, EDGE_TYPES = 7, 3  # backgrounds use node types 0 to 3 and edge types 0 and 1


def shape(graph, nodes=ANY, edges=ANY):
    """`graph` with these types: one for all, or a list."""
    graph = nx.convert_node_labels_to_integers(graph)
    for items, types in ((graph.nodes, nodes), (graph.edges, edges)):
        for item, kind in zip(items, np.broadcast_to(types, len(items)), strict=True):
            items[item]["type"] = int(kind)
    return graph


def chain(*types):
    return shape(nx.path_graph(len(types)), types)


def _rustworkx(node_types, edges):
    graph = rx.PyGraph(multigraph=False)
    graph.add_nodes_from(node_types)
    graph.add_edges_from(edges)
    return graph


def from_shape(graph):
    return _rustworkx(
        [kind for _, kind in graph.nodes(data="type")], list(graph.edges(data="type"))
    )


def from_batch(batch):
    types, ptr = batch.x.argmax(1).tolist(), batch.ptr.tolist()
    owner = batch.batch[batch.edge_index[0]]
    rows = torch.cat([batch.edge_index - batch.ptr[owner], batch.edge_attr.argmax(1)[None]]).T
    parts = rows.split(owner.bincount(minlength=batch.num_graphs).tolist())
    return [
        _rustworkx(types[ptr[i] : ptr[i + 1]], list(map(tuple, edges.tolist())))
        for i, edges in enumerate(parts)
    ]


def has(graph, motif):
    def fits(a, b):
        wanted, found = (a, b) if isinstance(a, dict) else (b, a)
        return wanted["type"] in (ANY, found)

    wanted = _rustworkx([node for _, node in motif.nodes(data=True)], list(motif.edges(data=True)))
    return rx.is_subgraph_isomorphic(graph, wanted, fits, fits, induced=False)


@dataclass(frozen=True)
class Case:
    """`plant` gives the causes to put into a graph, given whether it is to hold them."""

    causes: tuple[nx.Graph, ...]
    rule: Callable
    plant: Callable
    decoy: nx.Graph
    sign: int = 1

    def model(self, batch):
        said = torch.tensor([float(self.rule(graph)) for graph in from_batch(batch)])
        return torch.stack([2 - 4 * said, 4 * said - 2], dim=1)

    def dataset(self, count=240, seed=0):
        """Half with the cause and the decoy, half with neither."""
        rng = np.random.default_rng(seed)
        return [self._draw(bool(i % 2), bool(i % 2), rng) for i in range(count)]

    def graphs_with(self, cause, decoy, count=100):
        rng = np.random.default_rng(1)
        return [self._draw(bool(cause), bool(decoy), rng) for _ in range(count)]

    def _draw(self, cause, decoy, rng):
        while True:  # the random background must not bring either by chance
            graph = self._graph(self.plant(cause, rng) + [self.decoy] * decoy, rng)
            label = bool(self.rule(from_shape(graph)))
            if label == (cause == (self.sign > 0)) and has(from_shape(graph), self.decoy) == decoy:
                return to_data(graph, label)

    @staticmethod
    def _graph(parts, rng):
        """A random tree with parts hung on it, numbered at random. Size does not give it away."""
        size = max(4, int(rng.integers(20, 30)) - sum(map(len, parts)))
        graph = shape(nx.Graph([(i, int(rng.integers(max(0, i - 3), i))) for i in range(1, size)]))
        for part in parts:
            start = len(graph)
            graph = nx.disjoint_union(graph, part)
            graph.add_edge(int(rng.integers(start)), start + int(rng.integers(len(part))), type=ANY)
        for items, shares in ((graph.nodes, [0.55, 0.15, 0.15, 0.15]), (graph.edges, [0.8, 0.2])):
            for item, kind in zip(
                items, rng.choice(len(shares), len(items), p=shares), strict=True
            ):
                if items[item]["type"] == ANY:
                    items[item]["type"] = int(kind)
        number = rng.permutation(len(graph)).tolist()
        shuffled = nx.Graph()
        shuffled.add_nodes_from(sorted((number[n], d) for n, d in graph.nodes(data=True)))
        shuffled.add_edges_from((number[u], number[v], d) for u, v, d in graph.edges(data=True))
        return shuffled


def to_data(graph, label):
    edges = torch.tensor(sorted(graph.to_directed().edges(data="type")))
    types = torch.tensor([kind for _, kind in graph.nodes(data="type")])
    return Data(
        x=F.one_hot(types, NODE_TYPES).float(),
        edge_index=edges[:, :2].T.contiguous(),
        edge_attr=F.one_hot(edges[:, 2], EDGE_TYPES).float(),
        y=torch.tensor([int(label)]),
    )


PAIR, TRIANGLE, RED = chain(5, 6), shape(nx.cycle_graph(3)), shape(nx.path_graph(2), edges=2)
SQUARE, MARK = shape(nx.cycle_graph(4)), chain(4)


def presence(motif, decoy=PAIR, instead=None, sign=1):
    """`instead` is a near miss for the graphs that lack the motif."""
    return Case(
        (motif,),
        lambda graph: has(graph, motif) == (sign > 0),
        lambda planted, rng: [motif] if planted else [instead] * (instead is not None),
        decoy,
        sign,
    )


def _either(planted, rng):
    return [[SQUARE], [RED]][rng.integers(2)] if planted else []


def _both(planted, rng):
    return [SQUARE, MARK] if planted else [[SQUARE], [MARK], []][rng.integers(3)]


def _counted(planted, rng):
    return [MARK] * int(rng.integers(3, 6) if planted else rng.integers(3))


CASES = {
    "triangle": presence(TRIANGLE),
    "ring of 6": presence(shape(nx.cycle_graph(6)), TRIANGLE),
    "ring of 5, not 6": presence(shape(nx.cycle_graph(5)), instead=shape(nx.cycle_graph(6))),
    "typed ring": presence(shape(nx.cycle_graph(4), 1), instead=SQUARE),
    "house": presence(shape(nx.house_graph()), instead=shape(nx.cycle_graph(5))),
    "star of 5": presence(shape(nx.star_graph(5))),
    "typed star": presence(shape(nx.star_graph(3), [1, 2, 2, 2]), TRIANGLE),
    "chain of 3": presence(chain(1, 2, 3)),
    "chain of 4": presence(chain(1, 2, 2, 3), SQUARE),
    "edge colour": presence(RED, chain(5)),
    "A and B": Case((SQUARE, MARK), lambda g: has(g, SQUARE) and has(g, MARK), _both, PAIR),
    "A or B": Case((SQUARE, RED), lambda g: has(g, SQUARE) or has(g, RED), _either, PAIR),
    "count": Case((MARK,), lambda g: g.nodes().count(4) >= 3, _counted, TRIANGLE),
    "absence": presence(TRIANGLE, sign=-1),
}


def size_model(batch):
    large = (batch.ptr.diff() > 24).float()
    return torch.stack([2 - 4 * large, 4 * large - 2], dim=1)


def is_same(sketch, motif):
    """Whether a reported motif is exactly this one, down to which types are free."""
    edges = np.column_stack([sketch.edges, sketch.edge_types]).tolist()
    found = _rustworkx(sketch.node_types.tolist(), list(map(tuple, edges)))
    return rx.is_isomorphic(found, from_shape(motif), int.__eq__, int.__eq__)

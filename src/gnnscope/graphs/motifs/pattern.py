"""A small connected graph whose nodes and edges each have a type, or may have any."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from operator import eq

import numpy as np
import rustworkx as rx
from numpy import ndarray

from gnnscope.graphs.core.graphset import GraphSet, Stock
from gnnscope.graphs.results import ANY

MAX_EDGES = 14  # of a motif
Edge = tuple[int, int, int]  # its two ends and its type


@dataclass(frozen=True)
class Pattern:
    nodes: tuple[int, ...]
    edges: tuple[Edge, ...]
    directed: bool

    @classmethod
    def of(cls, nodes: Sequence[int], edges: Sequence[Sequence[int]], stock: Stock) -> "Pattern":
        """Where the data has only one type, a type says nothing, so it becomes `ANY`."""
        typed_nodes, typed_edges = stock.node_type_count > 1, stock.edge_type_count > 1
        return cls(
            tuple(int(kind) if typed_nodes else ANY for kind in nodes),
            tuple((int(u), int(v), int(kind) if typed_edges else ANY) for u, v, kind in edges),
            stock.directed,
        )

    def typed_like(self, graphs: GraphSet, nodes: ndarray, edges: ndarray) -> "Pattern":
        """This shape, with all the types of one occurrence."""
        kinds = graphs.edge_types[edges]
        typed = [(u, v, kind) for (u, v, _), kind in zip(self.edges, kinds, strict=True)]
        return Pattern.of(graphs.node_types[nodes].tolist(), typed, graphs.stock)

    @property
    def size(self) -> float:
        """Nodes and edges, and a little for each type that is demanded."""
        return len(self.nodes) + len(self.edges) + self.demands[0] / 4

    @property
    def demands(self) -> tuple[int, int]:
        """The number of types that it fixes, and of its independent cycles."""
        kinds = [*self.nodes, *(kind for *_, kind in self.edges)]
        return sum(kind != ANY for kind in kinds), len(self.edges) - len(self.nodes) + 1

    @property
    def is_trivial(self) -> bool:
        """Whether it stands for just any node or any edge."""
        return self.size == len(self.nodes) + len(self.edges) <= 3

    @property
    def hub(self) -> int | None:
        """The centre, if this is a star of three or more arms that may end in any node."""
        centre = max(range(len(self.nodes)), key=lambda node: len(self.links[node]))
        arms = self.nodes[:centre] + self.nodes[centre + 1 :]
        is_star = 3 <= len(self.links[centre]) == len(self.edges) == len(arms)
        return centre if is_star and set(arms) == {ANY} else None

    @cached_property
    def links(self) -> list[list[tuple[int, int, bool]]]:
        """For each node: (neighbour, edge type, whether the edge is directed and leaves it)."""
        links: list[list[tuple[int, int, bool]]] = [[] for _ in self.nodes]
        for u, v, kind in self.edges:
            links[u].append((v, kind, self.directed))
            links[v].append((u, kind, False))
        return links

    @cached_property
    def key(self) -> int:
        """Equal for isomorphic patterns."""
        colours = [hash((kind + 2,)) for kind in self.nodes]
        for _ in range(4):
            colours = [
                hash((colour, *sorted((colours[v], kind + 2, out) for v, kind, out in links)))
                for colour, links in zip(colours, self.links, strict=True)
            ]
        return hash(tuple(sorted(colours)))

    def _graph(self, role: int) -> rx.PyDiGraph:
        graph: rx.PyDiGraph = rx.PyDiGraph()
        graph.add_nodes_from([(role, kind) for kind in self.nodes])
        graph.add_edges_from([(u, v, (role, kind)) for u, v, kind in self.edges])
        graph.add_edges_from([(v, u, (role, k)) for u, v, k in self.edges if not self.directed])
        return graph

    def contains(self, other: "Pattern") -> bool:
        """Whether every occurrence of this pattern holds one of the other."""

        def fits(a: tuple[int, int], b: tuple[int, int]) -> bool:
            (_, mine), (_, theirs) = sorted((a, b))  # rustworkx passes edges in either order
            return theirs in (ANY, mine)

        return rx.is_subgraph_isomorphic(self._graph(0), other._graph(1), fits, fits, induced=False)

    def are_alike(self, a: int, b: int) -> bool:
        """Whether a symmetry of the pattern takes one node to the other."""
        if self.nodes[a] != self.nodes[b] or len(self.links[a]) != len(self.links[b]):
            return False
        first, second = self._graph(0), self._graph(0)
        first[a] = second[b] = None
        return rx.is_isomorphic(first, second, eq, eq, id_order=False)

    def opposite(self) -> "Pattern":
        """With types 0 and 1 swapped."""
        swap = {0: 1, 1: 0}
        edges = tuple((u, v, swap.get(kind, kind)) for u, v, kind in self.edges)
        return Pattern(tuple(swap.get(kind, kind) for kind in self.nodes), edges, self.directed)

    def grown(self, u: int, v: int, edge_type: int, node_type: int = ANY) -> "Pattern":
        """With one more edge. An end past the last node is a new node of `node_type`."""
        new = (node_type,) * (max(u, v) == len(self.nodes))
        return Pattern(self.nodes + new, (*self.edges, (u, v, edge_type)), self.directed)

    def simpler(self) -> list["Pattern"]:
        """The distinct patterns that demand one thing less, the most promising first."""
        distinct = {pattern.key: pattern for pattern in self._simpler() if not pattern.is_trivial}
        return [pattern for key, pattern in distinct.items() if key != self.key]

    def _simpler(self) -> Iterator["Pattern"]:
        nodes, edges, directed = self.nodes, self.edges, self.directed
        for leaf in (node for node, links in enumerate(self.links) if len(links) == 1):
            rest = tuple(
                (u - (u > leaf), v - (v > leaf), k) for u, v, k in edges if leaf not in (u, v)
            )
            yield Pattern(nodes[:leaf] + nodes[leaf + 1 :], rest, directed)
        yield Pattern((ANY,) * len(nodes), edges, directed)
        yield Pattern(nodes, tuple((u, v, ANY) for u, v, _ in edges), directed)
        for i in range(len(edges)):
            graph = rx.PyGraph()
            graph.add_nodes_from(nodes)
            graph.add_edges_from(edges[:i] + edges[i + 1 :])
            if rx.is_connected(graph):
                yield Pattern(nodes, edges[:i] + edges[i + 1 :], directed)
        for i in range(len(nodes)):
            yield Pattern((*nodes[:i], ANY, *nodes[i + 1 :]), edges, directed)

    def arrays(self) -> tuple[ndarray, ndarray, ndarray]:
        """Node types, ends and edge types."""
        edges = np.array(self.edges, np.int64).reshape(-1, 3)
        return np.array(self.nodes), edges[:, :2], edges[:, 2]


def star(arms: int, stock: Stock, centre: int = ANY, inward: bool = False) -> Pattern:
    edges = [(tip, 0, ANY) if inward else (0, tip, ANY) for tip in range(1, arms + 1)]
    return Pattern.of([centre] + [ANY] * arms, edges, stock)


def plain_shapes(stock: Stock) -> list[Pattern]:
    """Untyped rings, stars and cliques, which growing a pattern edge by edge would rarely reach."""
    shapes = [(n, [(i, (i + 1) % n) for i in range(n)]) for n in range(3, 9)]
    shapes += [(n, list(combinations(range(n), 2))) for n in (4, 5)]
    closed = [Pattern.of([ANY] * n, [(*ends, ANY) for ends in edges], stock) for n, edges in shapes]
    return closed + [star(arms, stock) for arms in range(3, 7)]

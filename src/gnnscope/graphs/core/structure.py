"""Components, bridges and traversals of every graph of a set at once."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.sparse import csgraph, csr_array

from gnnscope.graphs.core.arrays import best_in_group, mix, offsets
from gnnscope.graphs.core.graphset import GraphSet


def adjacency_matrix(ends: ndarray, size: int) -> csr_array:
    return csr_array((np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(size, size))


def _rows(ptr: ndarray, neighbours: ndarray) -> csr_array:
    size = len(ptr) - 1
    return csr_array((np.ones(len(neighbours)), neighbours, ptr), shape=(size, size))


def component_labels(graphs: GraphSet, strong: bool = False) -> ndarray:
    """With `strong`, two nodes share a component only if each can be reached from the other."""
    size, connection = len(graphs.node_rows), "strong" if strong else "weak"
    u, v = graphs.ends.T
    # Edges come nearly sorted, so this beats SciPy's conversion. Its strong search needs that one:
    # it cannot take repeated entries.
    matrix = (
        adjacency_matrix(graphs.ends, size)
        if strong
        else _rows(offsets(np.bincount(u, minlength=size)), v[np.argsort(u, kind="stable")])
    )
    return csgraph.connected_components(matrix, connection=connection)[1]


def component_counts(graphs: GraphSet, strong: bool = False) -> ndarray:
    labels = component_labels(graphs, strong)
    graph_of = np.zeros(labels.max(initial=-1) + 1, np.int64)
    graph_of[labels] = graphs.node_graph
    return np.bincount(graph_of, minlength=len(graphs))


def repeated_edges(graphs: GraphSet) -> ndarray:
    """The edges that join the same nodes as an earlier one."""
    keys = graphs.pair_keys(graphs.ends)
    order = np.argsort(keys, kind="stable")
    return order[1:][np.diff(keys[order]) == 0]


def one_way_edges(graphs: GraphSet) -> ndarray:
    """In directed graphs, whether each edge lacks a reverse."""
    return ~graphs.has_edges(graphs.ends[:, ::-1])


@dataclass(frozen=True)
class Bridges:
    """The edges whose removal splits a component, with the nodes on one side of each."""

    edges: ndarray  # ascending
    position: ndarray  # of each node in depth-first order
    start: ndarray  # that side holds the positions from `start` up to `stop`
    stop: ndarray


def _depth_first_forest(graphs: GraphSet) -> tuple[ndarray, ndarray]:
    """The nodes in the order visited, and the parent of each. A root's is past the last node."""
    size, adjacency = len(graphs.node_rows), graphs.adjacency
    # A chain of extra nodes, each with an edge to one real node, lets one search reach them all.
    nodes = np.arange(size)
    chain = np.column_stack([nodes, size + (nodes + 1) % size]).ravel()
    ptr = np.concatenate([adjacency.ptr, adjacency.ptr[-1] + 2 * nodes + 2])
    order, parent = csgraph.depth_first_order(
        _rows(ptr, np.concatenate([adjacency.neighbour, chain])), size
    )
    return order[order < size], parent[:size]


def find_bridges(graphs: GraphSet) -> Bridges:
    """Directions are ignored.

    Each edge outside a depth-first forest gets a random word. An edge of the forest is a bridge
    when the words of all edges that leave its subtree cancel, which means that there are none.
    """
    size, (u, v) = len(graphs.node_rows), graphs.ends.T
    if len(u) == 0:
        return Bridges(u, np.arange(size), u, u)
    order, parent = _depth_first_forest(graphs)
    position = np.empty(size, np.int64)
    position[order] = np.arange(size)

    last = np.arange(size)  # by position: the last child, then the last descendant
    children = np.flatnonzero(parent[order] < size)
    np.maximum.at(last, position[parent[order[children]]], children)
    while not np.array_equal(further := last[last], last):
        last = further

    child = np.where(parent[v] == u, v, np.where(parent[u] == v, u, -1))
    tree_edge = np.full(size + 1, -1)
    tree_edge[child] = np.arange(len(u))  # one of any parallel edges
    in_tree = (child >= 0) & (tree_edge[child] == np.arange(len(u)))
    others = np.flatnonzero(~in_tree)
    words = np.zeros(size + 1, np.uint64)
    for end in (u, v):
        np.bitwise_xor.at(words, position[end[others]] + 1, mix(others))
    running = np.bitwise_xor.accumulate(words)

    edges = np.flatnonzero(in_tree)
    start = position[child[edges]]
    stop = last[start] + 1
    alone = running[start] == running[stop]
    return Bridges(edges[alone], position, start[alone], stop[alone])


def cycle_flags(graphs: GraphSet) -> tuple[ndarray, ndarray]:
    """Whether each node, and each edge, lies on a cycle."""
    edges = graphs.ends[:, 0] != graphs.ends[:, 1]
    edges[find_bridges(graphs).edges] = False
    nodes = np.zeros(len(graphs.node_rows), bool)
    nodes[graphs.ends[edges]] = True
    return nodes, edges


def breadth_first_positions(graphs: GraphSet, rng: np.random.Generator) -> ndarray:
    """A renumbering of the nodes, graph by graph, in breadth-first order from random roots."""
    size = len(graphs.node_rows)
    labels = component_labels(graphs)
    roots = best_in_group(labels, rng.random(size))
    alias = np.append(rng.permutation(size), size)  # or ties would follow the input's numbering
    links = [graphs.ends, graphs.ends[:, ::-1], np.c_[np.full(len(roots), size), roots]]
    matrix = adjacency_matrix(alias[np.concatenate(links)], size + 1)
    order = np.argsort(alias)[csgraph.breadth_first_order(matrix, size)[0][1:]]
    order = order[np.lexsort((labels[order], graphs.node_graph[order]))]
    return np.argsort(order)

"""The input as flat tables of node and edge features, with its edges paired up."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from gnnscope.errors import InputError
from gnnscope.graphs.core.arrays import offsets, owners
from gnnscope.graphs.encoding import attributes
from gnnscope.graphs.encoding.inputs import Inputs, stack


@dataclass(frozen=True)
class Tables:
    sizes: ndarray
    edge_counts: ndarray
    edge_index: ndarray  # nodes are numbered across all graphs
    nodes: dict[str, Tensor]
    edges: dict[str, Tensor]
    loose: dict[str, str]  # the level of each attribute that is in neither table

    def run(self, start: int, stop: int) -> dict[str, Tensor]:
        """Each attribute of the graphs from `start` up to `stop`, collated."""
        nodes, edges = (
            slice(int(counts[:start].sum()), int(counts[:stop].sum()))
            for counts in (self.sizes, self.edge_counts)
        )
        values = {key: table[nodes] for key, table in self.nodes.items()}
        values |= {key: table[edges] for key, table in self.edges.items()}
        return values | {"edge_index": torch.from_numpy(self.edge_index[:, edges] - nodes.start)}


def read_tables(graphs: Inputs, keys: Collection[str]) -> Tables:
    stores, sizes, edge_counts = graphs.stores, graphs.sizes, graphs.edge_counts
    local = stack("edge_index", [store["edge_index"] for store in stores], dim=1)
    if local.is_floating_point():
        raise InputError(f"edge_index must hold integers, not {local.dtype}.")
    edge_index, owner = local.long().numpy(), owners(edge_counts)
    outside = ((edge_index < 0) | (edge_index >= sizes[owner])).any(0)
    if outside.any():
        graph = owner[outside][0]
        raise InputError(
            f"The edge_index of graph {graph} names a node outside 0 to {sizes[graph] - 1}."
        )
    nodes, edges, loose = {}, {}, {}
    for key in sorted(keys, key=lambda key: (key not in attributes.FEATURES, key)):
        values: list[Any] = [store.get(key) for store in stores]
        if missing := [i for i, value in enumerate(values) if value is None]:
            if len(missing) == len(graphs):
                continue
            raise InputError(f"Graph {missing[0]} lacks {key!r}, which other graphs have.")
        if key in attributes.FEATURES:
            _check_rows(key, values, sizes if key == "x" else edge_counts)
            level = attributes.NODES if key == "x" else attributes.EDGES
        else:
            level = attributes.level(key, values, sizes, edge_counts)
        if level == attributes.NODES:
            nodes[key] = stack(key, values)
        elif level == attributes.EDGES:
            edges[key] = stack(key, values)
        else:
            loose[key] = level
    return Tables(sizes, edge_counts, edge_index + offsets(sizes)[owner], nodes, edges, loose)


def _check_rows(key: str, values: list[Tensor], wanted: ndarray) -> None:
    rows = np.array([(*np.shape(value), -1)[0] for value in values])
    if len(wrong := np.flatnonzero(rows != wanted)):
        graph, unit = wrong[0], "nodes" if key == "x" else "edges"
        raise InputError(
            f"Graph {graph} has {wanted[graph]} {unit}, but its {key!r} has shape "
            f"{tuple(np.shape(values[graph]))}."
        )


def as_matrix(values: Tensor) -> ndarray:
    """`[rows, columns]` in a dtype that NumPy can do arithmetic in."""
    if values.dtype in (torch.bfloat16, torch.float16):
        values = values.float()
    elif values.dtype == torch.bool:
        values = values.to(torch.uint8)
    return values.reshape(len(values), int(np.prod(values.shape[1:]))).numpy()


@dataclass(frozen=True)
class Pairing:
    """For each edge of the packed graphs, the columns of `edge_index` that it stands for."""

    directed: bool
    forward: ndarray
    backward: ndarray
    loops: ndarray | None  # where every node has one loop, they belong to the nodes

    @classmethod
    def of(cls, edge_index: ndarray, types: ndarray, node_count: int) -> "Pairing":
        """Graphs are undirected when every edge has a reverse edge of its own type."""
        u, v = edge_index
        loops = np.flatnonzero(u == v)
        by_node = loops[np.argsort(u[loops])]
        own = by_node if np.array_equal(u[by_node], np.arange(node_count)) else None
        loops = loops if own is None else loops[:0]
        up, down = np.flatnonzero(u < v), np.flatnonzero(u > v)
        up = up[np.lexsort((types[up], u[up] * node_count + v[up]))]
        down = down[np.lexsort((types[down], v[down] * node_count + u[down]))]
        pairs = [(u[up], v[down]), (v[up], u[down]), (types[up], types[down])]
        directed = not all(np.array_equal(a, b) for a, b in pairs)
        forward = np.concatenate([up, loops, down] if directed else [up, loops])
        backward = forward if directed else np.concatenate([down, loops])
        # Sorted, so that no result depends on the order in which the user lists the edges.
        order = np.argsort(u[forward] * node_count + v[forward], kind="stable")
        return cls(directed, forward[order], backward[order], own)

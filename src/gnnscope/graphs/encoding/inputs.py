"""Reads the user's graphs and checks their form, leaving the originals alone."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from typing import Any

import networkx as nx
import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import from_networkx

from gnnscope.errors import InputError
from gnnscope.graphs import limits
from gnnscope.graphs.encoding import datasets
from gnnscope.graphs.encoding.datasets import Store

_WANTED = "Pass a PyG dataset, or a sequence of Data or NetworkX graphs."


class Inputs(Sequence[Data]):
    """Well-formed graphs. One that came as a `Store` becomes a `Data` only when asked for."""

    def __init__(self, graphs: Iterable[Any]) -> None:
        self._graphs: list[Data | Store] = []
        self.stores: list[dict[str, Any]] = []
        sizes, edge_counts, total = [], [], 0
        for position, item in enumerate(graphs):
            graph = _as_graph(item, position)
            store = graph if isinstance(graph, Store) else graph.to_dict()
            self._graphs.append(graph)
            self.stores.append(store)
            edge_counts.append(_edge_count(store, position))
            sizes.append(self._size(position))
            total += sizes[-1] + edge_counts[-1]
            limits.check_input(position, sizes[-1] + edge_counts[-1], total)
        self.sizes, self.edge_counts = np.array(sizes, np.int64), np.array(edge_counts, np.int64)
        self._complete_bare_graphs()

    def __len__(self) -> int:
        return len(self._graphs)

    def __getitem__(self, position: Any) -> Data:
        graph = self._graphs[position]
        return Data.from_dict(graph) if isinstance(graph, Store) else graph

    def _update(self, position: int, values: dict[str, Any]) -> None:
        self._graphs[position] = graph = copy.copy(self[position]).update(values)
        self.stores[position] = graph.to_dict()

    def _size(self, position: int) -> int:
        store = self.stores[position]
        x, size = store.get("x"), store.get("num_nodes")
        if x is not None and not isinstance(x, Tensor):
            raise InputError(
                f"'x' must be a tensor, but graph {position} has a {type(x).__name__}."
            )
        if x is not None and x.ndim == 0:
            raise InputError(f"The 'x' of graph {position} must have a row for each node.")
        if size is None and x is not None:
            size = x.shape[0]
        elif size is None:
            self._update(position, {"num_nodes": (size := self[position].num_nodes)})
        if not size:
            raise InputError(f"Graph {position} has no nodes. Leave it out.")
        return int(size)

    def _complete_bare_graphs(self) -> None:
        """A graph without edges often lacks the attributes of edges too. Give it empty ones."""
        bare = np.flatnonzero(self.edge_counts == 0).tolist()
        empty = {"edge_index": torch.zeros(2, 0, dtype=torch.long)}
        if 0 < len(bare) < len(self):
            example, rows = self.stores[self.edge_counts.argmax()], (self.edge_counts.max(),)
            empty["edge_index"] = example["edge_index"][:, :0]
            for key, value in example.items():
                is_for_edges = key.startswith("edge_") or key not in self.stores[bare[0]]
                if is_for_edges and isinstance(value, Tensor) and value.shape[:1] == rows:
                    empty.setdefault(key, value[:0])
        for position in bare:
            self._update(position, empty)


def read_graphs(graphs: Any) -> Inputs:
    graphs = datasets.unwrapped(graphs)
    if isinstance(graphs, Data | HeteroData | nx.Graph):
        raise InputError(f"A graph classifier is explained on many graphs, not one. {_WANTED}")
    is_sequence = isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")
    if not is_sequence or isinstance(graphs, Mapping | str):
        raise InputError(f"The graphs are a {type(graphs).__name__}. {_WANTED}")
    if isinstance(graphs, Sized):
        limits.check_graph_count(len(graphs))
    if not (read := Inputs(datasets.items(graphs))):
        raise InputError(f"The dataset is empty. {_WANTED}")
    return read


def _as_graph(graph: Any, position: int) -> Data | Store:
    if type(graph) in (Data, Store):
        return graph
    if isinstance(graph, nx.Graph):
        try:
            return from_networkx(graph)
        except (ValueError, IndexError, RuntimeError) as error:
            raise InputError(f"Graph {position} cannot be converted: {error}.") from error
    if isinstance(graph, HeteroData):
        raise InputError("These are HeteroData graphs. Explain them with PathExplainer.")
    if not isinstance(graph, Data) or isinstance(graph, Batch):
        raise InputError(f"Item {position} is a {type(graph).__name__}, not a graph. {_WANTED}")
    return graph


def _edge_count(store: dict[str, Any], position: int) -> int:
    index = store.get("edge_index")
    if index is None and ("adj_t" in store or "adj" in store):
        raise InputError(
            f"Graph {position} has an adjacency matrix and no edge_index. Pass the graphs with "
            "edge_index, and the conversion as transform= (ToSparseTensor, say)."
        )
    if index is None or (isinstance(index, Tensor) and index.numel() == 0):
        return 0
    if not isinstance(index, Tensor) or len(shape := index.shape) != 2 or shape[0] != 2:
        raise InputError(
            f"The edge_index of graph {position} must be a tensor of shape [2, edges]."
        )
    return shape[1]


def stack(name: str, values: list[Any], dim: int = 0) -> Tensor:
    """One attribute of every graph, joined on the CPU."""
    for position, value in enumerate(values):
        if not isinstance(value, Tensor):
            found = "none" if value is None else f"a {type(value).__name__}"
            raise InputError(f"{name!r} must be a tensor, but graph {position} has {found}.")
    try:
        joined = torch.cat([v.to_dense() if v.layout != torch.strided else v for v in values], dim)
    except (RuntimeError, IndexError) as error:
        raise InputError(f"The graphs disagree on the shape of {name!r}: {error}") from error
    return joined.detach().cpu().as_subclass(Tensor)


def collate(graphs: list[Data], keep: Collection[str]) -> Batch:
    """A batch as PyG's loader makes it, of the edges and the attributes to keep."""
    wanted = {*keep, "edge_index", "x" if "x" in keep else "num_nodes"}
    if "x" not in keep and "x" in graphs[0]:
        graphs = [copy.copy(graph).update({"num_nodes": graph.num_nodes}) for graph in graphs]
    return Batch.from_data_list(graphs, exclude_keys=list(set(graphs[0].keys()) - wanted))

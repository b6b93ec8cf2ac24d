"""Reads the user's graphs into a list of well-formed `Data`, leaving the originals alone."""

import copy
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import networkx as nx
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader
from torch_geometric.utils import from_networkx

from gnnscope.errors import InputError

_WANTED = "Pass a PyG dataset, or a sequence of Data or NetworkX graphs."


def read_graphs(graphs: Any) -> list[Data]:
    if isinstance(graphs, DataLoader):
        graphs = graphs.dataset
    if isinstance(graphs, Batch):
        graphs = graphs.to_data_list()
    if isinstance(graphs, Data | HeteroData | nx.Graph):
        raise InputError(f"A graph classifier is explained on many graphs, not one. {_WANTED}")
    is_sequence = isinstance(graphs, Iterable) or hasattr(graphs, "__getitem__")
    if not is_sequence or isinstance(graphs, Mapping | str):
        raise InputError(f"The graphs are a {type(graphs).__name__}. {_WANTED}")
    read = [_as_data(graph, position) for position, graph in enumerate(graphs)]
    if not read:
        raise InputError(f"The dataset is empty. {_WANTED}")
    return _with_all_edge_attributes(read)


def _as_data(graph: Any, position: int) -> Data:
    if isinstance(graph, nx.Graph):
        try:
            graph = from_networkx(graph)
        except ValueError as error:
            raise InputError(f"Graph {position} cannot be converted: {error}.") from error
    if isinstance(graph, HeteroData):
        raise InputError("These are HeteroData graphs. Explain them with PathExplainer.")
    if not isinstance(graph, Data) or isinstance(graph, Batch):
        raise InputError(f"Item {position} is a {type(graph).__name__}, not a graph. {_WANTED}")
    held = graph.to_dict()  # much faster to read than a Data
    x, index = held.get("x"), held.get("edge_index")
    if index is None and ("adj_t" in held or "adj" in held):
        raise InputError(
            f"Graph {position} has an adjacency matrix and no edge_index. Pass the graphs with "
            "edge_index, and the conversion as transform= (ToSparseTensor, say)."
        )
    if x is not None and not isinstance(x, Tensor):
        raise InputError(f"'x' must be a tensor, but graph {position} has a {type(x).__name__}.")
    if not (size := graph.num_nodes):
        raise InputError(f"Graph {position} has no nodes. Leave it out.")
    if x is None and "num_nodes" not in held:
        graph = copy.copy(graph).update({"num_nodes": size})
    is_pairs = isinstance(index, Tensor) and index.ndim == 2 and len(index) == 2
    if not is_pairs and not _is_empty(index):
        raise InputError(
            f"The edge_index of graph {position} must be a tensor of shape [2, edges]."
        )
    return graph


def _is_empty(index: Any) -> bool:
    return index is None or (isinstance(index, Tensor) and index.numel() == 0)


def _with_all_edge_attributes(graphs: list[Data]) -> list[Data]:
    """A graph without edges often lacks the attributes of edges too. Give it empty ones."""
    bare = [i for i, graph in enumerate(graphs) if _is_empty(graph.edge_index)]
    if not bare:
        return graphs
    empty = {"edge_index": torch.zeros(2, 0, dtype=torch.long)}
    if len(bare) < len(graphs):
        example = max(graphs, key=lambda graph: graph.num_edges)
        empty["edge_index"] = example.edge_index[:, :0]
        for key, value in example.items():
            has_edge_rows = isinstance(value, Tensor) and value.shape[:1] == (example.num_edges,)
            if has_edge_rows and (key.startswith("edge_") or key not in graphs[bare[0]]):
                empty.setdefault(key, value[:0])
    for i in bare:
        graphs[i] = copy.copy(graphs[i]).update(empty)
    return graphs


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

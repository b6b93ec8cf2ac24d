"""What kind of model and data `explain` was given."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
from torch import Tensor, fx, nn
from torch_geometric.data import Batch, Data, Dataset, HeteroData
from torch_geometric.loader import DataLoader

from gnnscope.model.randomness import keeping_random_state
from gnnscope.paths.batches import is_path_data


def read_data(data: Any, target: Any = None) -> Any:
    """The data in a form that shows which explainer it is for."""
    data = _read_stream(data)
    # Planetoid, DBLP and their like are datasets that hold one graph.
    is_one = (
        isinstance(data, Dataset | list | tuple) and len(data) == 1 and not _is(target, "graph")
    )
    return data[0] if is_one and has_inner_labels(data) else data


def has_inner_labels(graphs: Any) -> bool:
    """Whether the first of some graphs has labels on its nodes or links."""
    graphs = getattr(graphs, "dataset", graphs)
    first = graphs[0] if isinstance(graphs, Dataset | Sequence) and len(graphs) else None
    if not isinstance(first, Data | HeteroData) or isinstance(first, Batch):
        return False
    return any("edge_label_index" in store for store in first.edge_stores) or any(
        isinstance(y := store.get("y"), Tensor) and y.ndim and len(y) == store.num_nodes > 1
        for store in first.node_stores
    )


def _is(target: Any, *names: str) -> bool:
    return isinstance(target, str) and target in names


def _read_stream(data: Any) -> Any:
    """A generator or a sampling loader as a list, since only its items tell what it holds."""
    known = Data | HeteroData | Dataset | DataLoader | Sequence | Mapping | nx.Graph | Tensor
    if isinstance(data, known) or not isinstance(data, Iterable):
        return data
    with keeping_random_state():
        return list(data)


def is_for_paths(data: Any, target: Any) -> bool:
    # Among plain graphs a target is a class, unless it names what a path model predicts.
    names_a_task = _is(target, "graph", "node")
    is_sampled = isinstance(data, list) and any(
        hasattr(d, "batch_size") and not isinstance(d, Batch) for d in data[:1]
    )
    return names_a_task or is_sampled or is_path_data(data)


def model_name(model: Any) -> str:
    model = getattr(model, "_orig_mod", model)
    is_named = isinstance(model, nn.Module) and not isinstance(model, fx.GraphModule)
    name = type(model).__name__
    return name if is_named and name not in ("Model", "Net", "Sequential") else "the model"

"""What kind of model and data `explain` was given."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
from torch import Tensor, fx, nn
from torch_geometric.data import Batch, Data, Dataset, HeteroData
from torch_geometric.loader import DataLoader

from gnnscope.model.isolation import RandomState
from gnnscope.paths.batches import is_path_data


def read_stream(data: Any) -> Any:
    """A generator or a sampling loader as a list, since only its items tell what it holds."""
    known = Data | HeteroData | Dataset | DataLoader | Sequence | Mapping | nx.Graph | Tensor
    if isinstance(data, known) or not isinstance(data, Iterable):
        return data
    random_state = RandomState(None)
    try:
        return list(data)
    finally:
        random_state.restore()


def is_for_paths(data: Any, target: Any) -> bool:
    # Among plain graphs a target is a class, unless it names what a path model predicts.
    names_a_task = isinstance(target, str) and target in ("graph", "node")
    is_sampled = isinstance(data, list) and any(
        hasattr(d, "batch_size") and not isinstance(d, Batch) for d in data[:1]
    )
    return names_a_task or is_sampled or is_path_data(data)


def model_name(model: Any) -> str:
    model = getattr(model, "_orig_mod", model)
    is_named = isinstance(model, nn.Module) and not isinstance(model, fx.GraphModule)
    name = type(model).__name__
    return name if is_named and name not in ("Model", "Net", "Sequential") else "the model"

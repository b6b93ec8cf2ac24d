"""Gets at the graphs inside PyG's and torch's containers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler
from torch_geometric.data import Batch, Data, Dataset, InMemoryDataset


class Store(dict[str, Any]):
    """A graph's attributes: much faster to make and to read than a `Data`."""


def unwrapped(graphs: Any) -> Any:
    """The dataset behind a loader or a split, which knows its own transform."""
    if isinstance(graphs, DataLoader):
        sampler, graphs = graphs.sampler, graphs.dataset
        if isinstance(sampler, SubsetRandomSampler):
            graphs = Subset(graphs, sampler.indices)
    if type(graphs) is Subset:
        whole = unwrapped(graphs.dataset)
        if isinstance(whole, Dataset) and _keeps(whole, Dataset, "__getitem__", "index_select"):
            return whole.index_select([int(index) for index in graphs.indices])
    return graphs.to_data_list() if isinstance(graphs, Batch) else graphs


def items(graphs: Any) -> Iterable[Any]:
    """What iterating over `graphs` gives, but with a `Store` for a `Data` where that is faster."""
    if not _is_plain(graphs):
        return graphs
    whole, ids = graphs._data, np.array(graphs.indices(), np.int64)
    # A graph that has been read before comes from the dataset's cache, which may have been edited.
    cache = getattr(graphs, "_data_list", None) or [None] * graphs.len()
    found = [cache[index] for index in ids.tolist()]
    unread = ids[[graph is None for graph in found]]
    columns = {key: _pieces(whole, key, graphs.slices[key], unread) for key in _keys(graphs)}
    if hasattr(whole._store, "_num_nodes"):
        columns["num_nodes"] = [whole._store._num_nodes[index] for index in unread.tolist()]
    stores = (Store(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [next(stores) if graph is None else graph for graph in found]


def _keeps(graphs: Any, base: type, *methods: str) -> bool:
    return all(
        getattr(getattr(graphs, name), "__func__", None) is getattr(base, name) for name in methods
    )


def _is_plain(graphs: Any) -> bool:
    """Whether each graph is just a slice of the dataset's tensors and lists of text."""
    if not isinstance(graphs, InMemoryDataset) or graphs.transform is not None:
        return False
    if not _keeps(graphs, InMemoryDataset, "get", "__getitem__", "__iter__", "__len__"):
        return False
    if type(graphs._data) is not Data or not graphs.slices or "edge_index" not in _keys(graphs):
        return False
    return all(
        (type(value) is Tensor and value.layout == torch.strided)
        or (isinstance(value, list) and isinstance(value[0], str))
        for value in (graphs._data[key] for key in _keys(graphs))
    )


def _keys(dataset: InMemoryDataset) -> list[str]:
    return [key for key in dataset.slices if key in dataset._data]


def _pieces(whole: Data, key: str, slices: Tensor, ids: np.ndarray) -> list[Any]:
    value = whole[key]
    if not isinstance(value, Tensor):
        return [value[index] for index in ids.tolist()]
    ptr, dim = slices.cpu().numpy(), whole.__cat_dim__(key, value)
    spans = zip(ptr[ids].tolist(), (ptr[ids + 1] - ptr[ids]).tolist(), strict=True)
    return [value.narrow(dim, start, length) for start, length in spans]

"""Works out what a user's transform expects, so that it can be applied to new graphs."""

import copy
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset

from gnnscope.errors import InputError
from gnnscope.graphs.core.arrays import spread
from gnnscope.graphs.encoding.attributes import FEATURES
from gnnscope.graphs.encoding.datasets import unwrapped
from gnnscope.graphs.encoding.inputs import Inputs, read_graphs
from gnnscope.model.randomness import keeping_random_state

Transform = Callable[[Data], Data]
_WIDE = ("x", "edge_attr")
_COLUMNS_TRIED = 32


@dataclass(frozen=True)
class Source:
    """The input twice over: as the model takes it, and as the transform does."""

    finished: Sequence[Data]
    raw: Inputs
    transform: Transform | None = None
    rebuilt: frozenset[str] = frozenset()  # attributes that the transform adds
    overwritten: dict[str, np.ndarray] = field(default_factory=dict)  # columns that it sets


def apply(transform: Transform, graphs: Iterable[Data], seed: int = 0) -> list[Data]:
    """Transform copies of the graphs. A random transform repeats itself and disturbs nobody."""
    with keeping_random_state():
        torch.default_generator.manual_seed(seed)
        np.random.seed(seed)
        random.seed(seed)
        results = [transform(graph.clone()) for graph in graphs]
    if not all(isinstance(result, Data) for result in results):
        raise InputError("transform= must take a Data and return a Data.")
    return results


def read_source(graphs: Any, transform: Transform | None, carry: Iterable[str]) -> Source:
    given = {*FEATURES, *carry, "edge_index", "num_nodes"}
    graphs = unwrapped(graphs)
    if isinstance(graphs, Dataset) and graphs.transform is not None:
        source = _behind_dataset(graphs, transform or graphs.transform, given)
        if source is not None:
            return source
    read = read_graphs(graphs)
    if transform is None:
        return Source(read, read)
    sample = _sample(read)
    for strip in _ways_to_strip(sample, transform):
        stripped = [strip(graph) for graph in sample]
        if _reproduces(transform, stripped, sample):
            adds = set(apply(transform, stripped[:1])[0].keys()) - set(sample[0].keys())
            finished = apply(transform, read) if adds - {"num_nodes"} else read
            return _described(finished, Inputs(map(strip, read)), transform, given)
    before, after = sample[0], apply(transform, sample[:1])[0]
    if all(_width(before, key) == _width(after, key) for key in _WIDE):
        raise InputError(
            "transform= changes the input graphs, so it does more than recompute their features. "
            "Pass a transform that leaves a finished graph as it is, or a PyG dataset that has "
            "this one as its own `transform`."
        )
    return _described(apply(transform, read), read, transform, given)


def _behind_dataset(dataset: Dataset, transform: Transform, given: set[str]) -> Source | None:
    """A dataset that transforms on access still holds the raw graphs."""
    bare = copy.copy(dataset)
    bare.transform = None
    try:
        raw = read_graphs(bare)
        wanted = apply(dataset.transform, _sample(raw))
        if not _reproduces(transform, [_only(graph, given) for graph in _sample(raw)], wanted):
            return None
    except InputError:
        return None
    return _described(apply(transform, raw), raw, transform, given)


def _described(finished: Sequence[Data], raw: Inputs, change: Transform, given: set[str]) -> Source:
    sample = [_only(graph, given) for graph in _sample(raw)]
    try:
        results = apply(change, sample)
    except Exception as error:
        others = sorted(set(raw[0].keys()) - given - {"y"})
        raise InputError(
            f"transform= fails on a generated graph, which lacks {others} ({error!r}). Name "
            "attributes that may travel with their nodes or edges in carry=."
        ) from error
    rebuilt = frozenset(results[0].keys()) - given
    overwritten = {key: _overwritten(change, sample, key) for key in _WIDE if key in sample[0]}
    return Source(finished, raw, change, rebuilt, overwritten)


def _overwritten(transform: Transform, sample: list[Data], key: str) -> np.ndarray:
    """The columns that the transform puts right after their values have been mixed up."""
    values = torch.cat([graph[key] for graph in sample])
    table = values.reshape(len(values), _width(sample[0], key))
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(values)))
    counts = [len(graph[key]) for graph in sample]

    def restored(columns: list[int]) -> list[int]:
        mixed = table.clone()
        mixed[:, columns] = table[order][:, columns]
        pieces = zip(sample, mixed.view(values.shape).split(counts), strict=True)
        try:
            results = apply(transform, (copy.copy(g).update({key: piece}) for g, piece in pieces))
            after = torch.cat([graph[key] for graph in results]).view(table.shape)
        except Exception:  # it changes the shape, or insists on valid rows
            return []
        return [column for column in columns if _equal_columns(after, table)[column]]

    varying = (table != table[:1]).any(0).nonzero().ravel().tolist()
    found = restored(varying)
    # A column that is computed from other columns shows only while those are intact.
    found += [c for c in varying[-_COLUMNS_TRIED:] if c not in found and restored([c])]
    return (
        np.array(found, np.int64)
        if len(found) < len(varying)
        else np.arange(table.shape[1] * bool(found))
    )


def _ways_to_strip(sample: list[Data], transform: Transform) -> list[Transform]:
    """A transform that appends columns needs them taken off first, at one end or the other."""
    after = apply(transform, sample[:1])[0]
    added = {key: _width(after, key) - _width(sample[0], key) for key in _WIDE}
    added = {key: count for key, count in added.items() if 0 < count <= _width(sample[0], key)}

    def without(leading: bool) -> Transform:
        def strip(graph: Data) -> Data:
            graph = copy.copy(graph).update({"num_nodes": graph.num_nodes})
            for key, count in added.items():
                table = graph[key].reshape(len(graph[key]), _width(graph, key))
                rest = table[:, count:] if leading else table[:, :-count]
                graph[key] = rest if rest.shape[1] else None
            return graph

        return strip

    return [without(False), without(True)] if added else [lambda graph: graph]


def _reproduces(transform: Transform, raw: list[Data], wanted: list[Data]) -> bool:
    """Columns that the transform draws at random, such as signs of eigenvectors, may differ."""
    try:
        first, second = apply(transform, raw), apply(transform, raw, seed=1)
    except Exception:
        return False
    for key in (*_WIDE, "edge_index"):
        runs = [[graph[key] for graph in run if key in graph] for run in (wanted, first, second)]
        if [value.shape for value in runs[0]] != [value.shape for value in runs[1]]:
            if key == "edge_index" and "adj_t" in first[0]:
                continue
            return False
        if runs[0] and [value.shape for value in runs[1]] == [value.shape for value in runs[2]]:
            a, b, c = (
                torch.cat([v.t() if key == "edge_index" else v for v in run]) for run in runs
            )
            if not (_equal_columns(a, b) | ~_equal_columns(b, c)).all():
                return False
    return True


def _equal_columns(a: Tensor, b: Tensor) -> Tensor:
    return torch.isclose(a.double(), b.double(), atol=1e-5).all(0)


def _sample(graphs: Inputs) -> list[Data]:
    return [graphs[i] for i in spread(len(graphs), 12)]


def _only(graph: Data, keys: set[str]) -> Data:
    graph = copy.copy(graph).update({"num_nodes": graph.num_nodes})
    for key in set(graph.keys()) - keys:
        del graph[key]
    return graph


def _width(graph: Data, key: str) -> int:
    return int(np.prod(graph[key].shape[1:])) if key in graph else 0

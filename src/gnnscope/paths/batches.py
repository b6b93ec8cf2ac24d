"""Reads the user's data, `target` and `index` as a task and the batches that it runs in."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Batch, Data, Dataset, HeteroData

from gnnscope.errors import InputError, near_matches
from gnnscope.model import ModelRunner
from gnnscope.model.randomness import keeping_random_state
from gnnscope.paths.graph import NODE, TypedGraph, find_looped, read_schema
from gnnscope.paths.metapath import Schema
from gnnscope.paths.task import GRAPH, Task

UNNUMBERED = -1  # a negative link that a loader drew, which the user has no number for
_EDGES_PER_BATCH = 500_000


@dataclass(frozen=True, eq=False)
class Slice:
    """The predictions to explain in one graph or batch."""

    graph: TypedGraph
    rows: Tensor  # of the model's output
    items: Tensor | None  # the user's number for each prediction here, explained or not
    positions: Tensor  # of `rows`, among all the explained predictions


def is_path_data(data: Any, target: Any = None) -> bool:
    """Whether this is a job for `PathExplainer`, as opposed to a set of plain graphs."""
    if target is not None or isinstance(data, HeteroData):
        return True
    if isinstance(data, Data):
        return not isinstance(data, Batch)
    if isinstance(data, Sequence | Dataset):
        return len(data) > 0 and isinstance(data[0], HeteroData)
    return isinstance(getattr(data, "dataset", None), Sequence | Dataset) and is_path_data(
        data.dataset
    )


def read_slices(
    runner: ModelRunner,
    graphs: list[Any],
    target: Any,
    index: Any,
    edge_label_index: Any,
    relation_names: Any,
) -> tuple[Task, list[Slice]]:
    schema = read_schema(graphs, relation_names)
    task = _read_task(graphs, schema, target, edge_label_index)
    if task.kind == "graph":
        graphs = list(_collate(graphs, schema))
    elif edge_label_index is not None:
        graphs = [_with_pairs(graphs, task, edge_label_index)]
    typed = [TypedGraph(runner.prepare(graph), schema) for graph in graphs]
    if looped := find_looped(typed):
        schema.looped = looped
        typed = [TypedGraph(graph.data, schema) for graph in typed]
    if task.kind == "edge":
        for graph in typed:
            _check_pairs(graph, task)
    return task, _select(typed, task, index)


def load_slice(runner: ModelRunner, load: Callable[[], Any], task: Task, schema: Schema) -> Slice:
    """All the predictions of the batch that a function loads."""
    graphs = list_graphs(load())
    if task.kind == "graph" and len(graphs) > 1:
        graphs = [Batch.from_data_list(_with_all_types(graphs))]
    own = read_schema(graphs).relations if isinstance(graphs[0], HeteroData) else []
    if len(graphs) > 1 or not set(own) <= set(schema.relations):
        raise InputError("Each function must load one batch, with the first one's edge types.")
    graph = TypedGraph(runner.prepare(graphs[0]), schema)
    piece = _select([graph], task, None)[0]
    return piece if _is_sampled([graph], task) else replace(piece, items=None)


def read_graphs(data: Any, has_workers: bool) -> list[Any]:
    """As `list_graphs`, but functions that load a batch are left for the workers to call."""
    is_lazy = isinstance(data, list | tuple) and all(map(_is_loader, data)) and len(data) > 0
    if not is_lazy:
        return list_graphs(data)
    return list(data) if has_workers else [g for load in data for g in list_graphs(load())]


def _is_loader(item: Any) -> bool:
    return callable(item) and not isinstance(item, Data | HeteroData)


def _is_sampled(graphs: list[TypedGraph], task: Task) -> bool:
    stores = [task.store(graph) for graph in graphs]
    if task.kind == "edge":
        return all("input_id" in store for store in stores)
    return task.kind == "node" and all("n_id" in s and "batch_size" in s for s in stores)


def _sampled_items(store: Any, size: int, kind: str) -> Tensor:
    """The user's number for each prediction of a sampled batch."""
    if kind == "node":
        return store.n_id[:size].cpu()
    given = torch.as_tensor(store.input_id).cpu()[:size]
    return F.pad(given, (0, size - len(given)), value=UNNUMBERED)


def list_graphs(data: Any) -> list[Any]:
    if isinstance(data, Data | HeteroData):
        return [data]
    if not isinstance(data, Iterable | Dataset) or isinstance(data, str | dict | Tensor):
        raise InputError(
            f"Expected a HeteroData, a Data, or a list or loader of them, not {type(data)}."
        )
    # A loader is read once, so that every cut meets the same sampled neighbours.
    with keeping_random_state():
        graphs = list(data)
    if not graphs:
        raise InputError("The dataset is empty: there is nothing to explain.")
    kind = HeteroData if isinstance(graphs[0], HeteroData) else Data
    for position, graph in enumerate(graphs):
        if not isinstance(graph, kind):
            raise InputError(f"Item {position} is a {type(graph).__name__}, not a {kind.__name__}.")
    return graphs


def _read_task(graphs: list[Any], schema: Schema, target: Any, edge_label_index: Any) -> Task:
    first = graphs[0]
    if target is None:
        target = _infer_target(graphs, schema, edge_label_index)
    if isinstance(target, tuple | list):
        if not isinstance(first, HeteroData):
            return Task("edge", (NODE, "to", NODE))
        known = [key for key in first.edge_types if tuple(target) in (key, key[::2])]
        if len(known) == 1:
            return Task("edge", known[0])
        joins_types = len(target) == 3 and {target[0], target[2]} <= set(schema.node_types)
        if joins_types and edge_label_index is not None:  # links that carry no messages
            return Task("edge", tuple(target))
        raise InputError(f"Unknown edge type {target}. {near_matches(target, first.edge_types)}")
    if target in schema.node_types:
        if edge_label_index is not None:
            raise InputError("edge_label_index= needs an edge type as the target.")
        return Task("node", target)
    if target == GRAPH:
        return Task("graph", GRAPH)
    raise InputError(
        f"Unknown node type {target!r}. {near_matches(target, [*schema.node_types, GRAPH])}"
    )


def _infer_target(graphs: list[Any], schema: Schema, edge_label_index: Any) -> Any:
    first = graphs[0]
    many = len(graphs) > 1 or isinstance(first, Batch)
    if not isinstance(first, HeteroData):
        if edge_label_index is not None or "edge_label_index" in first:
            return (NODE, "to", NODE)
        return GRAPH if many and "batch_size" not in first.stores[0] else NODE
    seeds = [key for key, store in first.node_items() if "batch_size" in store]
    links = [key for key, store in first.edge_items() if "edge_label_index" in store]
    labelled = [key for key, store in first.node_items() if "y" in store]
    if many and not (seeds or links):
        return GRAPH
    options = seeds or links or labelled
    if len(options) == 1 and (edge_label_index is None or links):
        return options[0]
    raise InputError(
        "Say what the model predicts with target=: a node type "
        f"({', '.join(map(repr, schema.node_types[:8]))}), an edge type, or 'graph'."
    )


def _collate(graphs: list[Any], schema: Schema) -> Iterator[Any]:
    if all(isinstance(graph, Batch) for graph in graphs):
        yield from graphs
        return
    if isinstance(graphs[0], HeteroData):
        graphs = _with_all_types(graphs)
    start, edges = 0, 0
    for end, graph in enumerate(graphs, start=1):
        edges += graph.num_edges
        if edges >= _EDGES_PER_BATCH or end == len(graphs):
            yield Batch.from_data_list(graphs[start:end])
            start, edges = end, 0


def _with_all_types(graphs: list[Any]) -> list[Any]:
    """PyG collates by the first graph's types, so give each graph those it lacks, empty."""
    examples: dict[Any, Any] = {}
    for graph in graphs:
        for store in graph.stores[1:]:
            examples.setdefault(store._key, store)
    filled = []
    for graph in graphs:
        missing = examples.keys() - {store._key for store in graph.stores[1:]}
        graph = copy.copy(graph) if missing else graph
        for key in (key for key in examples if key in missing):
            for name, value in examples[key].items():
                if isinstance(value, Tensor):
                    graph[key][name] = value[:, :0] if name.endswith("_index") else value[:0]
                elif name == "num_nodes":
                    graph[key].num_nodes = 0
        filled.append(graph)
    return filled


def _with_pairs(graphs: list[Any], task: Task, edge_label_index: Any) -> Any:
    if len(graphs) > 1:
        raise InputError("With several batches, each must hold its own edge_label_index.")
    data, pairs = copy.copy(graphs[0]), torch.as_tensor(edge_label_index)
    store = data[task.target] if isinstance(data, HeteroData) else data.stores[0]
    own = store.get("edge_label_index", store.get("edge_index"))
    # The data's labels and numbers belong to the data's own pairs.
    if own is None or own.shape != pairs.shape or not bool((own.cpu() == pairs.cpu()).all()):
        store.pop("edge_label", None)
        store.pop("input_id", None)
    store.edge_label_index = pairs
    return data


def _check_pairs(graph: TypedGraph, task: Task) -> None:
    pairs = task.store(graph).get("edge_label_index")
    if pairs is None:
        raise InputError(f"Say which {task.target} edges to explain with edge_label_index=.")
    if pairs.ndim != 2 or len(pairs) != 2 or pairs.is_floating_point():
        raise InputError("edge_label_index must hold integers in the shape [2, edges].")
    for ends, node_type in zip(pairs, task.target[::2], strict=True):
        if bool(((ends < 0) | (ends >= graph.counts[node_type])).any()):
            raise InputError(f"edge_label_index names a {node_type!r} node that does not exist.")


def _select(graphs: list[TypedGraph], task: Task, index: Any) -> list[Slice]:
    sizes = [task.num_items(graph) for graph in graphs]
    stores = [task.store(graph) for graph in graphs]
    sampled = _is_sampled(graphs, task)
    if sampled:
        items = torch.cat(
            [_sampled_items(*pair, task.kind) for pair in zip(stores, sizes, strict=True)]
        )
    else:
        items = torch.arange(sum(sizes))
    chosen = torch.arange(len(items))
    if isinstance(index, str):
        named = [_named_index(store, index) for store in stores]
        if len(named) > 1 and not all(mask.dtype == torch.bool for mask in named):
            raise InputError(f"With several batches, index={index!r} must name a boolean mask.")
        masks = (mask[:size] if sampled else mask for mask, size in zip(named, sizes, strict=True))
        chosen = _read_index(torch.cat(list(masks)), len(items), task.kind)
    elif index is not None:
        wanted = _read_index(index, None if sampled else len(items), task.kind)
        chosen = _positions_of(wanted, items, task.kind) if sampled else wanted
    if len(chosen) == 0:
        raise InputError(f"There is nothing to explain: no {task.kind} is selected.")
    slices, start = [], 0
    for graph, size in zip(graphs, sizes, strict=True):
        positions = ((chosen >= start) & (chosen < start + size)).nonzero()[:, 0]
        rows = (chosen[positions] - start).to(graph.device)
        slices.append(Slice(graph, rows, items[start : start + size], positions))
        start += size
    return slices


def _named_index(store: Any, name: str) -> Tensor:
    if name not in store:
        raise InputError(f"The data has no {name!r} for index=. {near_matches(name, list(store))}")
    return torch.as_tensor(store[name])


def _read_index(index: Any, count: int | None, kind: str) -> Tensor:
    if isinstance(index, slice) and count is not None:
        index = range(count)[index]
    if isinstance(index, set | frozenset):
        index = sorted(index)
    try:
        ids = index.cpu() if isinstance(index, Tensor) else torch.tensor(np.array(index))
    except (TypeError, ValueError) as error:
        raise InputError("index must be a mask or a list of numbers.") from error
    ids = ids[:, 0] if ids.shape[1:] == (1,) else torch.atleast_1d(ids)
    if ids.ndim != 1 or (ids.is_floating_point() and len(ids)):
        raise InputError(
            f"index must be a boolean mask or a list of integers, not {ids.dtype} in the shape "
            f"{list(ids.shape)}."
        )
    if ids.dtype == torch.bool:
        if count not in (None, len(ids)):
            raise InputError(f"index is a mask of {len(ids)} items, but there are {count} {kind}s.")
        return ids.nonzero()[:, 0]
    ids = ids.long()
    outside = ids[(ids < 0) | (ids >= (count or torch.inf))]
    if len(outside):
        raise InputError(f"index names {kind} {int(outside[0])}, which does not exist.")
    if len(ids.unique()) < len(ids):
        raise InputError(
            f"index names a {kind} twice. If it is a mask of zeros and ones, make it boolean."
        )
    return ids


def _positions_of(wanted: Tensor, items: Tensor, kind: str) -> Tensor:
    """Of every prediction for these items. A node may have several, such as at two seed times."""
    ordered, order = items.sort(stable=True)
    starts, ends = (torch.searchsorted(ordered, wanted, right=right) for right in (False, True))
    counts = ends - starts
    if len(absent := wanted[counts == 0]):
        raise InputError(f"index names {kind} {int(absent[0])}, which no batch predicts.")
    shifts = (ends - counts.cumsum(0)).repeat_interleave(counts)
    return order[torch.arange(len(shifts)) + shifts]

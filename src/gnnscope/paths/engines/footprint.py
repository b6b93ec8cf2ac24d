"""Estimates the memory of a forward pass by measuring one on a scale model of the graph."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnscope.model.guard import storage_key
from gnnscope.paths.engines.nesting import tensors_in
from gnnscope.paths.graph import Link, TypedGraph
from gnnscope.paths.task import Task

_SCALE_MODEL, _WORTH_ESTIMATING = 30_000, 200_000  # nodes and edges


def size_of(graph: TypedGraph) -> int:
    return sum(graph.counts.values()) + sum(map(len, graph.relations.values()))


def is_large(graph: TypedGraph) -> bool:
    return size_of(graph) > _WORTH_ESTIMATING


def forward_bytes(run: Callable[..., Tensor], graph: TypedGraph, task: Task) -> float:
    """Of the inputs and the peak of the values in between. `run(data, watch)` calls the model."""
    shrink = max(1.0, size_of(graph) / _SCALE_MODEL)
    counts = {node_type: -int(-count // shrink) for node_type, count in graph.counts.items()}

    def wire(link: Link) -> tuple[Tensor, Tensor, Tensor]:
        ids = torch.arange(-int(-len(link) // shrink), device=graph.device)
        return link.src[ids] % counts[link.sender], link.dst[ids] % counts[link.receiver], ids

    data = graph.rebuild({t: torch.arange(n, device=graph.device) for t, n in counts.items()}, wire)
    if task.kind == "edge":
        ends = task.pairs(graph).new_tensor([[counts[t]] for t in task.target[::2]])
        task.store(graph, data).edge_label_index = task.pairs(graph)[:, :: int(shrink)] % ends
    meter = _Meter()
    for store in data.stores:
        meter.count(list(store.values()))
    run(data, lambda _: meter)
    return meter.peak * shrink


class _Meter(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.peak = 0
        self._sizes: dict[int, int] = {}

    def count(self, held: Any) -> None:
        for tensor in tensors_in(held):
            key = storage_key(tensor)
            if key and key not in self._sizes and not isinstance(tensor, torch.nn.Parameter):
                storage = tensor.untyped_storage()
                self._sizes[key] = storage.nbytes()
                weakref.finalize(storage, self._sizes.pop, key, None)
                self.peak = max(self.peak, sum(self._sizes.values()))

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if not any(map(_is_weight, args[:1])):
            self.count(result)
        return result


def _is_weight(value: Any) -> bool:
    return isinstance(value, torch.nn.Parameter)

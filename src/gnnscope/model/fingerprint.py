"""Tells whether a model or its data has changed, by whatever means it was changed."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.jit import ScriptModule
from torch.nn.parameter import is_lazy
from xxhash import xxh3_128_intdigest

from gnnscope.model.reach import CONTAINERS, SCALARS, Reach, members_of

T = TypeVar("T")
_BYTES_FOR_A_THREAD = 1 << 23


class ModelFingerprint:
    """Of every attribute, weight and variable that a model can reach."""

    def __init__(self, reach: Reach) -> None:
        self._roots, state = reach.roots, reach.state
        self._tokens = {
            (key, name): token
            for key, value in reach.objects.items()
            for name, token in _tokens(value, reach.members[key]).items()
        }
        self._objects = reach.objects  # kept alive, so that no id is used twice
        self._variables = {
            key: value
            for key, value in reach.objects.items()
            if isinstance(value, FunctionType) or not (key in state or _is_content(value))
        }

    def has_changed(self) -> bool:
        reach = Reach(*self._roots)
        keys = self._objects.keys() & reach.objects.keys()
        return any(self._differences(key, reach.objects[key], reach.members[key]) for key in keys)

    def ignore_logs(self) -> None:
        """Call this after running the model. What it has changed by itself is a count or a log."""
        for key, value in self._variables.items():
            for name in self._differences(key, value, members_of(value)):
                del self._tokens[key, name]

    def _differences(self, key: int, value: Any, members: dict[Any, Any]) -> list[Any]:
        now = _tokens(value, members)
        return [
            name for name, token in now.items() if self._tokens.get((key, name), token) != token
        ]


def while_reading(graphs: Iterable[Any], work: Callable[[], T]) -> tuple[list[Any], T]:
    """The graphs' fingerprint, and the result of `work`. Hashing frees the GIL for that."""
    with ThreadPoolExecutor(1) as thread:
        fingerprint, result = thread.submit(data_fingerprint, graphs), work()
        return fingerprint.result(), result


def data_fingerprint(graphs: Iterable[Any]) -> list[Any]:
    stores = (store for graph in graphs for store in graph.stores)
    return [(store._key, n, _describe(v)) for store in stores for n, v in store.items()]


def _is_content(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray) or hasattr(type(value), "stores")


def _tokens(value: Any, members: dict[Any, Any]) -> dict[Any, Any]:
    """What is compared of one object. Each variable of a function stands by itself."""
    if not members:
        return {None: _describe(value)}
    tokens = {
        name: m if (kind := type(m)) in SCALARS else (id(m), len(m) if kind in CONTAINERS else 0)
        for name, m in members.items()
    }
    tokens.pop("training", None)
    return tokens if isinstance(value, FunctionType) else {None: tokens}


def _describe(value: Any) -> Any:
    if type(value) in SCALARS or isinstance(value, np.generic):
        return repr(value)
    if type(value) in (dict, list, tuple):
        return [(name, _describe(member)) for name, member in members_of(value).items()]
    if isinstance(value, Tensor) and not is_lazy(value) and not value.is_meta:
        return value.shape, value.dtype, value.device, [*map(_digest, _bytes_of(value))]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.dtype, _digest(np.ascontiguousarray(value).reshape(-1).view("u1"))
    if isinstance(value, ScriptModule):
        return [_describe(tensor) for tensor in value.state_dict().values()]
    return data_fingerprint([value]) if hasattr(type(value), "stores") else id(value)


def _bytes_of(tensor: Tensor) -> Iterator[np.ndarray]:
    parts = [tensor.dequantize() if tensor.is_quantized else tensor.detach()]
    if tensor.layout != torch.strided:
        entries = parts[0].to_sparse_coo()
        parts = [entries._indices(), entries._values()]
    for part in parts:
        part = part.as_tensor() if hasattr(part, "as_tensor") else part  # PyG's EdgeIndex
        if part.ndim == 2 and len(part) != part.shape[1] and part.T.is_contiguous():
            part = part.T  # spares a copy
        yield part.cpu().contiguous().view(-1).unsqueeze(1).view(torch.uint8).view(-1).numpy()


def _digest(content: np.ndarray) -> Any:
    if len(content) < 2 * _BYTES_FOR_A_THREAD:
        return xxh3_128_intdigest(content.data)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        pieces = np.array_split(content, len(content) // _BYTES_FOR_A_THREAD)
        return list(threads.map(xxh3_128_intdigest, pieces))

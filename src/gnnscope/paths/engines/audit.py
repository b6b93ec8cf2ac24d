"""Follows degrees through a real pass, to show that no sender's message depends on its degree.

In an unrolled graph, a cut takes edges from the copy of the senders, and so changes their degrees.
This works on kernels, so it also sees what the record cannot: TorchScript, and any control flow.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Flag, auto
from functools import reduce
from operator import or_
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary
from xxhash import xxh3_128_digest

from gnnscope.paths.engines.kernels import watching_kernels
from gnnscope.paths.engines.nesting import tensors_in
from gnnscope.paths.engines.origins import is_uniform
from gnnscope.paths.engines.tape import users_line

_GATHERS = ("index_select", "index", "gather", "embedding", "take")
_SCATTERS = ("scatter", "index_add", "index_reduce", "index_put", "bincount", "segment")
_PRODUCTS = ("mm", "bmm", "addmm", "mv")
_NO_VALUES = ("new_", "ones_like", "zeros_like", "empty_like", "full_like")
_SENDER_DEGREE = (
    "the model scales messages by their sender's degree, as GCNConv does{line}, and a cut in an "
    "unrolled graph would change that degree"
)


class Holds(Flag):
    NOTHING = 0
    EDGES = auto()  # an edge list, or an adjacency matrix
    DEGREES = auto()  # and nothing else
    SCALED = auto()  # a node's own values, with its degree applied
    GATHERED = auto()
    ARRIVED = auto()  # only messages, which a receiver may normalise


class Audit(TorchFunctionMode):
    """After the pass, `verdict` says why the model cannot be unrolled, if it cannot."""

    def __init__(self) -> None:
        super().__init__()
        self._holds: Any = WeakIdKeyDictionary()
        self._receivers: set[bytes] = set()  # the indices that messages were summed by
        self._must_be_receivers: list[tuple[bytes | None, str]] = []
        self._leak: str | None = None
        self._most_nodes = 0

    @property
    def verdict(self) -> str | None:
        lines = (line for key, line in self._must_be_receivers if key not in self._receivers)
        return self._leak or next((_SENDER_DEGREE.format(line=line) for line in lines), None)

    @contextmanager
    def watch(self, data: Any) -> Iterator[None]:
        self._most_nodes = sum(store.num_nodes or 0 for store in data.node_stores)
        for store in data.stores:
            for name in {"edge_index", "adj_t"} & set(store):
                self._holds[_key(store[name])] = Holds.EDGES
        with watching_kernels(self._on_kernel), self:
            yield

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        is_export = func in (Tensor.numpy, Tensor.tolist, Tensor.__array__)
        if is_export and self._of(args[0]) & (Holds.EDGES | Holds.DEGREES | Holds.SCALED):
            self._leak = self._leak or (
                f"edges or degrees leave torch{users_line()}, so their use cannot be checked"
            )
        return func(*args, **(kwargs or {}))

    def _of(self, tensor: Tensor) -> Holds:
        return self._holds.get(_key(tensor), Holds.NOTHING)

    def _on_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        name = kernel.overloadpacket.__name__.strip("_")
        with torch._C.DisableTorchFunction():
            if name == "convert_indices_from_coo_to_csr":
                _check_bounds(args[0][None], [args[1]])
            result = kernel(*args, **kwargs)
            if name.startswith("sparse_coo_tensor"):
                _check_bounds(result._indices(), result.shape)
            operands, results = tensors_in((args, kwargs)), tensors_in(result)
            if results and any(map(self._of, operands)) and not name.startswith(_NO_VALUES):
                holds, own = (
                    self._follow(name, operands, results[0]),
                    {*map(id, map(_key, operands))},
                )
                for tensor in results:
                    # A view changes nothing, but a write into part of a tensor leaves the rest.
                    if id(_key(tensor)) not in own or kernel._schema.is_mutable:
                        self._holds[_key(tensor)] = holds | (self._of(tensor) & Holds.SCALED)
        return result

    def _follow(self, name: str, operands: list[Tensor], result: Tensor) -> Holds:
        every = reduce(or_, map(self._of, operands))
        indices = [x for x in operands if Holds.EDGES in self._of(x) and _is_whole(x)]
        values = [x for x in operands if not any(x is index for index in indices)]
        if result.layout != torch.strided and "sum" not in name:
            return every
        if indices and name in _GATHERS and Holds.EDGES not in self._of(operands[0]):
            if self._of(operands[0]) & (Holds.DEGREES | Holds.SCALED):
                self._must_be_receivers.append((_digest(indices[0]), users_line()))
            return Holds.GATHERED if result.is_floating_point() else Holds.GATHERED | Holds.EDGES
        if indices and name in _GATHERS:
            return self._of(operands[0])
        if indices and any(part in name for part in _SCATTERS) and operands[0] is not indices[0]:
            if "segment" in name:  # it takes pointers in place of an index
                indices = [torch.repeat_interleave(indices[0].flatten().diff())]
            return self._scatter(indices, values, result)
        if name == "bincount" and indices:
            return Holds.DEGREES
        matrix = next((x for x in operands if Holds.EDGES in self._of(x) and x.ndim > 1), None)
        if matrix is not None and matrix.is_floating_point():
            if name.startswith("sparse_mm") or name.removeprefix("sparse_") in _PRODUCTS:
                if every & (Holds.DEGREES | Holds.SCALED):
                    self._must_be_receivers.append((None, users_line()))
                return Holds.DEGREES if is_uniform(operands[-1]) else Holds.ARRIVED
            return Holds.DEGREES if "sum" in name else every
        if indices and result.is_floating_point():  # such as the differences of a CSR's pointers
            every = every & ~Holds.EDGES | Holds.DEGREES
        others = [self._of(x) for x in values if x.numel() > 1 and x.is_floating_point()]
        others = [holds for holds in others if Holds.DEGREES not in holds]
        if others and all(holds == Holds.ARRIVED for holds in others):
            return Holds.ARRIVED
        if others and Holds.DEGREES in every:
            every = every & ~Holds.DEGREES | Holds.SCALED
        return every & ~Holds.ARRIVED

    def _scatter(self, indices: list[Tensor], values: list[Tensor], result: Tensor) -> Holds:
        sent = values[-1]
        is_gathered = Holds.GATHERED in self._of(sent)
        if not is_gathered and (len(indices) > 1 or len(result) > self._most_nodes):
            return Holds.EDGES  # a dense adjacency, or the weights of merged edges
        if sent.ndim < 2 or not (is_gathered or (sent[0:1].numel() > 1 and not is_uniform(sent))):
            return Holds.DEGREES
        if self._of(sent) & (Holds.DEGREES | Holds.SCALED):  # not by a gather that was seen
            self._must_be_receivers.append((None, users_line()))
        self._receivers.add(_digest(indices[0]))
        return Holds.ARRIVED | (self._of(values[0]) & Holds.SCALED)


def _check_bounds(indices: Tensor, shape: Sequence[int]) -> None:
    """torch would write past its memory, where a model's sparse matrix has a fixed size."""
    if any(len(row) and int(row.max()) >= size for row, size in zip(indices, shape, strict=False)):
        raise IndexError("a sparse matrix is too small for its entries")


def _key(tensor: Tensor) -> Any:
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_whole(x: Tensor) -> bool:
    return x.layout == torch.strided and x.dtype in (torch.long, torch.int)


def _digest(index: Tensor) -> bytes:
    """Of an index, without the copies that a scatter needs for each column."""
    line = index[tuple(slice(None) if stride else slice(1) for stride in index.stride())]
    if line.ndim == 2 and bool((line == line[:, :1]).all()):
        line = line[:, 0]
    return xxh3_128_digest(line.flatten().long().cpu().contiguous().numpy().data)

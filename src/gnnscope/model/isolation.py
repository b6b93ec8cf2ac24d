"""Runs a model in eval mode, then puts back all that the run changed."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from gnnscope.errors import ModelError

DROPOUTS = frozenset(
    {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout}
)
_OPERATORS = "add sub mul truediv floordiv div mod pow and or xor lshift rshift matmul"
_WRITING_DUNDERS = {"__setitem__", *(f"__i{name}__" for name in _OPERATORS.split())}


@cache
def _writes_first_argument(func: Callable[..., Any]) -> bool:
    name = getattr(func, "__name__", "")
    if name.endswith("__"):
        return name in _WRITING_DUNDERS
    return name.endswith("_") and name != "requires_grad_"


def written_tensor(
    func: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Tensor | None:
    """The tensor that this torch call changes in place, if any."""
    if _writes_first_argument(func) or kwargs.get("inplace"):
        written = args[0] if args else kwargs.get("tensor")
    elif func is F.embedding and kwargs.get("max_norm") is not None:
        written = args[1]
    else:
        written = kwargs.get("out")
    return written if isinstance(written, Tensor) else None


def storage_key(tensor: Tensor) -> int:
    """Equal for tensors that share memory; 0 for those that have none to share."""
    if tensor.layout != torch.strided or is_lazy(tensor) or type(tensor).__name__ == "EdgeIndex":
        return 0
    return tensor.untyped_storage().data_ptr()


class Guard(TorchFunctionMode):
    """Switches off dropout that eval mode missed, and undoes writes into the user's tensors."""

    def __init__(self, protected: Callable[[], set[int]]) -> None:
        super().__init__()
        self.stopped_dropout = False
        self._list_protected = protected
        self._protected: set[int] | None = None
        self._backups: list[tuple[Tensor, Tensor]] = []

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in DROPOUTS:
            self.stopped_dropout |= bool(kwargs.get("training") and kwargs.get("p"))
            return args[0]
        written = written_tensor(func, args, kwargs)
        if written is not None:
            if self._protected is None:
                self._protected = self._list_protected()
            if storage_key(written) in self._protected:
                self._backups.append((written.detach(), written.detach().clone()))
        return func(*args, **kwargs)

    @property
    def saw_writes(self) -> bool:
        return bool(self._backups)

    def rescue(self, tensor: Tensor) -> Tensor:
        """`tensor` with its present values, even after the writes are undone."""
        return tensor.clone() if storage_key(tensor) in (self._protected or ()) else tensor

    def undo_writes(self) -> None:
        while self._backups:
            tensor, before = self._backups[-1]
            tensor.copy_(before)
            self._backups.pop()


class RandomState:
    """The state of the global generators of torch, NumPy and Python."""

    def __init__(self, device: torch.device | None) -> None:
        self._gpu = device if device is not None and device.type == "cuda" else None
        self._torch = torch.get_rng_state()
        self._cuda = torch.cuda.get_rng_state(self._gpu) if self._gpu else torch.empty(0)
        self._numpy: Any = np.random.get_state()
        self._python = random.getstate()

    def has_advanced(self) -> bool:
        now = RandomState(self._gpu)
        return not (
            torch.equal(self._torch, now._torch)
            and torch.equal(self._cuda, now._cuda)
            and self._numpy[2] == now._numpy[2]
            and np.array_equal(self._numpy[1], now._numpy[1])
            and self._python == now._python
        )

    def restore(self) -> None:
        torch.set_rng_state(self._torch)
        if self._gpu:
            torch.cuda.set_rng_state(self._cuda, self._gpu)
        np.random.set_state(self._numpy)
        random.setstate(self._python)


@contextmanager
def restoring(restore: Callable[[], None]) -> Iterator[None]:
    """Calls `restore` afterwards, and again if Ctrl-C lands in the middle of that."""
    try:
        try:
            yield
        finally:
            restore()
    except KeyboardInterrupt:
        restore()
        raise


@contextmanager
def evaluating(roots: Sequence[Module]) -> Iterator[None]:
    """Eval mode, with layer caches off. Every attribute of every module is put back after."""
    modules = {module for root in roots for module in root.modules()}
    saved = [(module, dict(vars(module)), dict(module._buffers)) for module in modules]

    def put_back() -> None:
        for module, attributes, buffers in saved:
            vars(module).clear()
            vars(module).update(attributes)
            module._buffers.clear()
            module._buffers.update(buffers)

    with restoring(put_back):
        if any(module.training for module in modules):
            for root in roots:
                root.eval()
        for module in modules:
            state = vars(module)
            # With `cached=True`, PyG's layers ignore every graph but the first they saw.
            if state.get("cached") is True:
                state.update({key: None for key in state if key.startswith("_cached_")})
                state["cached"] = False
            if any(p is not None and is_lazy(p) for p in module._parameters.values()):
                state["_forward_pre_hooks"] = {-1: _refuse_untrained}
        yield


def _refuse_untrained(module: Module, _inputs: Any) -> None:
    raise ModelError(
        f"The model's lazy layer {module} has no weights yet. "
        "Train the model, load its weights, or run it once first."
    )

"""Watches a model's torch calls for those that would harm the user's tensors or be random."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode

from gnnscope.errors import RefusalError

DROPOUTS = frozenset(
    {F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout}
)
_TO_NUMPY = frozenset({Tensor.numpy, Tensor.__array__})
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
    """Switches off dropout that eval mode missed, and announces each write before it happens."""

    def __init__(
        self, before_write: Callable[[int], None], is_private: Callable[..., bool]
    ) -> None:
        super().__init__()
        self.distrusts_numpy = True  # which could write into an array where no mode sees it
        self.stopped_dropout = self.saw_batch_statistics = False
        self._count: Tensor | None = None
        self._before_write, self._is_private = before_write, is_private

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in DROPOUTS:
            self.stopped_dropout |= bool(kwargs.get("training") and kwargs.get("p"))
            return args[0]
        if func is F.batch_norm and kwargs.get("training"):
            self.saw_batch_statistics = True
            self._check_batch_statistics(*args[:3])
        is_exported = func in _TO_NUMPY and self.distrusts_numpy
        written = args[0] if is_exported else written_tensor(func, args, kwargs)
        is_count = func is Tensor.add_ and args[0].ndim == 0 and args[0].dtype == torch.long
        self._count = args[0] if is_count else None
        if written is not None and (storage := storage_key(written)):
            self._before_write(storage)
        return func(*args, **kwargs)

    def _check_batch_statistics(self, x: Tensor, *running: Tensor | None) -> None:
        for statistic in (tensor for tensor in running if tensor is not None):
            if not self._is_private(statistic):
                if self._count is not None:  # its count of batches, which comes just before
                    self._count.sub_(1)
                raise RefusalError(
                    "The model calls a BatchNorm in training mode that gnnscope cannot reach, and "
                    "running it would overwrite its statistics. Call eval() on that module first."
                )
            self._before_write(storage_key(statistic))
        if x.ndim > 1 and x.numel() == x.shape[1]:
            raise RefusalError(
                "The model has a BatchNorm that takes its statistics from the batch "
                "(track_running_stats=False), so it has no answer for one graph or node alone. "
                "Use BatchNorm layers with running statistics, and fill those by a few passes "
                "over your data in training mode."
            )

"""Which torch calls treat each row apart, so that they can run on only the rows that are needed.

A call that is not recognised here is still exact: it is computed on all its rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def _functions(names: str) -> frozenset[Any]:
    spellings = [s for name in names.split() for s in (name, f"{name}_", f"__{name}__")]
    spellings += [f"__{side}{name}__" for name in names.split() for side in "ri"]
    return frozenset(
        getattr(home, spelling)
        for home in (torch, Tensor, F)
        for spelling in spellings
        if callable(getattr(home, spelling, None))
    )


_ELEMENTWISE = _functions(
    "add sub mul div truediv neg pow exp log log1p sqrt rsqrt square abs sign clamp clip clamp_min "
    "clamp_max relu relu6 leaky_relu elu selu celu gelu silu mish softplus sigmoid logsigmoid tanh "
    "hardtanh hardswish hardsigmoid sin cos maximum minimum lerp addcmul gt ge lt le eq ne and or "
    "invert masked_fill nan_to_num clone contiguous detach float double half bfloat16 long"
)
_LINEAR = _functions("linear matmul mm") - {Tensor.__rmatmul__}
_CHANNELS_SECOND = _functions("prelu batch_norm") - {torch.batch_norm}
_TRAILING_NORMS = frozenset({F.layer_norm, F.rms_norm})
_REDUCTIONS = _functions("sum mean amax amin max min prod logsumexp var std argmax argmin")
_ALONG_ONE_DIM = _functions("softmax log_softmax normalize glu")
_JOINS = _functions("cat concat concatenate stack")
_SPLITS = _functions("chunk split tensor_split")
_RESHAPES = _functions("view reshape flatten unflatten squeeze unsqueeze")
SUMS = _functions("sum mean")


@dataclass(frozen=True)
class Rows:
    """How a call's operands line up with the rows of its result."""

    operand_axes: tuple[int | None, ...]
    result_axis: Callable[[Tensor], int]  # from the result


def find_rows(
    func: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    operands: Sequence[Tensor],
    lead: Tensor,
    axis: int,
) -> Rows | None:
    """The rows of this call, where those of the operand `lead` lie along `axis`."""
    if lead.ndim == 0 or lead.shape[axis] < 2:
        return None
    if func in _ELEMENTWISE or (func is torch.where and len(args) == 3):
        return _broadcast(operands, lead, axis)
    if func in _JOINS:
        dim = dim_of(args, kwargs, 1, default=0)
        if not isinstance(dim, int) or any(operand.ndim != lead.ndim for operand in operands):
            return None
        if func is torch.stack:
            moved = axis + (dim % (lead.ndim + 1) <= axis)
            return Rows((axis,) * len(operands), lambda _: moved)
        return Rows((axis,) * len(operands), lambda _: axis) if dim % lead.ndim != axis else None
    if not args or lead is not args[0]:
        return None
    alone = (axis, *[None] * (len(operands) - 1))
    if func in _REDUCTIONS and len(operands) == 1:
        dims = _as_dims(dim_of(args, kwargs, 1), lead.ndim)
        if not dims or axis in dims:
            return None
        dropped = sum(dim < axis for dim in dims)
        return Rows(alone, lambda result: axis - dropped * (result.ndim < lead.ndim))
    return Rows(alone, lambda _: axis) if _keeps_rows(func, args, kwargs, lead, axis) else None


def find_picks(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Tensor | None:
    """The rows that this call picks from its first argument, if that is all it does."""
    if func in (torch.index_select, Tensor.index_select) and len(args) == 3 and args[1] == 0:
        index = args[2]
    elif func is Tensor.__getitem__:
        index = args[1]
    else:
        return None
    is_vector = isinstance(index, Tensor) and index.ndim == 1
    if args[0].ndim == 0 or not (is_vector or isinstance(index, slice)):
        return None
    return torch.arange(len(args[0]), device=args[0].device)[index]


def find_reshape(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> torch.Size | None:
    """The shape of one row after this call, if it only reshapes each row."""
    if func not in _RESHAPES or args[0].ndim == 0 or isinstance(args[-1], torch.dtype):
        return None
    shape = func(torch.empty_like(args[0], device="meta"), *args[1:], **kwargs).shape
    return shape[1:] if shape[:1] == args[0].shape[:1] else None


def dim_of(
    args: Sequence[Any], kwargs: Mapping[str, Any], position: int, default: Any = None
) -> Any:
    given = args[position] if len(args) > position else default
    return kwargs.get("dim", kwargs.get("axis", given))


def _broadcast(operands: Sequence[Tensor], lead: Tensor, axis: int) -> Rows:
    from_end, size = axis - lead.ndim, lead.shape[axis]
    axes = tuple(
        o.ndim + from_end if o.ndim >= -from_end and o.shape[from_end] == size else None
        for o in operands
    )
    return Rows(axes, lambda result: result.ndim + from_end)


def _keeps_rows(
    func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], lead: Tensor, axis: int
) -> bool:
    if func in _LINEAR:
        return axis < lead.ndim - 1 and len(args) > 1 and args[1].ndim <= 2
    if func in _TRAILING_NORMS:
        return axis < lead.ndim - len(args[1])
    if func in _CHANNELS_SECOND:
        return axis == 0 and not kwargs.get("training")
    if func in _ALONG_ONE_DIM or func in _SPLITS:
        dim = dim_of(args, kwargs, 2, 0) if func in _SPLITS else dim_of(args, kwargs, 1)
        dims = _as_dims(dim, lead.ndim)
        return bool(dims) and axis not in dims
    if func is Tensor.__getitem__ and axis == 0 and isinstance(args[1], tuple):
        plain = all(part is None or isinstance(part, int | slice) for part in args[1])
        return plain and args[1][:1] == (slice(None),)
    return func is Tensor.to or func is Tensor.type_as


def _as_dims(dim: Any, ndim: int) -> list[int]:
    dims = list(dim) if isinstance(dim, tuple | list) else [dim]
    return [d % ndim for d in dims] if all(type(d) is int for d in dims) else []

"""The common torch calls that treat each row apart. Any other call is tried out; see `trial`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.engines.call import Call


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
    "invert masked_fill nan_to_num clone contiguous detach float double half bfloat16 long int "
    "bool reciprocal isinf isnan isfinite to to_dense cpu cuda"
)
_WHERE = _functions("where")
_LINEAR = _functions("linear matmul mm") - {Tensor.__rmatmul__}
_CHANNELS_SECOND = _functions("prelu batch_norm") - {torch.batch_norm}
_TRAILING_NORMS = frozenset({F.layer_norm, F.rms_norm})
_REDUCTIONS = _functions("sum mean amax amin max min prod logsumexp var std argmax argmin any all")
_ALONG_ONE_DIM = _functions("softmax log_softmax normalize glu")
JOINS = _functions("cat concat concatenate")
SPLITS = _functions("chunk split tensor_split")
RESHAPES = _functions("view reshape flatten unflatten squeeze unsqueeze")
SUMS = _functions("sum mean")
RECURRENT = frozenset({"lstm", "gru", "rnn_tanh", "rnn_relu"})
_EXPANSIONS = _functions("expand broadcast_to")
_TRANSPOSES = frozenset({"t", "T", "mT", "transpose", "swapaxes", "permute", "movedim"})


@dataclass(frozen=True)
class Rows:
    """How a call's operands line up with the rows of its result."""

    operand_axes: tuple[int | None, ...]
    result_axis: Callable[[int, Tensor], int]  # from the result's place, and its form
    function: Callable[..., Any] | None = None  # in place of a call that names the number of rows


def find_rows(call: Call, lead: Tensor, axis: int) -> Rows | None:
    """The rows of this call, where those of the operand `lead` lie along `axis`."""
    func, args, operands = call.func, call.args, call.operands
    if func in _ELEMENTWISE or (func in _WHERE and len(args) == 3):
        return _broadcast(operands, lead, axis)
    if func in JOINS or func is torch.stack:
        dim = call.argument(1, "dim", "axis", default=0)
        if not isinstance(dim, int) or any(operand.ndim != lead.ndim for operand in operands):
            return None
        if func is torch.stack:
            moved = axis + (dim % (lead.ndim + 1) <= axis)
            return Rows((axis,) * len(operands), lambda *_: moved)
        return Rows((axis,) * len(operands), lambda *_: axis) if dim % lead.ndim != axis else None
    if call.name in RECURRENT:
        return _recurrent(call)
    if len(operands) == 2 and lead is not args[0] and func is Tensor.__getitem__:
        is_lookup = lead is args[1] and lead.dtype == torch.long
        return Rows((None, axis), lambda *_: axis) if is_lookup else None
    if not args or lead is not args[0]:
        return None
    alone = (axis, *[None] * (len(operands) - 1))
    if (dims := reduced_dims(call)) is not None:
        dropped = sum(dim < axis for dim in dims)
        kept = Rows(alone, lambda _, result: axis - dropped * (result.ndim < lead.ndim))
        return None if axis in dims else kept
    if len(operands) == 1 and (rearranged := _rearranged(call, lead, axis)) is not None:
        return rearranged
    return Rows(alone, lambda *_: axis) if _keeps_rows(call, lead, axis) else None


def reduced_dims(call: Call) -> list[int] | None:
    """The axes that this call reduces, if it is a reduction."""
    if call.func not in _REDUCTIONS or len(call.operands) != 1:
        return None
    ndim = call.operands[0].ndim
    return _as_dims(call.argument(1, "dim", "axis"), ndim) or list(range(ndim))


def shape_after(call: Call) -> torch.Size:
    """Of a call that only reshapes its first argument."""
    blank = torch.empty(call.args[0].shape, device="meta")
    return call.func(blank, *call.args[1:], **call.kwargs).shape


def key_by_axis(key: Any, ndim: int) -> list[Any]:
    """The parts of an index, with `...` and the missing slices written out."""
    parts = list(key) if isinstance(key, tuple) else [key]
    taken = sum(map(_axes_taken, parts))
    at = next((n for n, part in enumerate(parts) if part is Ellipsis), len(parts))
    return parts[:at] + [slice(None)] * (ndim - taken) + parts[at + 1 :]


def place_in_key(parts: list[Any], axis: int) -> int:
    """Which of the parts indexes this axis."""
    for place, part in enumerate(parts):
        if (axis := axis - _axes_taken(part)) < 0:
            return place
    raise IndexError("too many indices")


def is_basic(part: Any) -> bool:
    return part is None or type(part) in (int, slice)


def takes_all(part: Any, size: int) -> bool:
    return isinstance(part, slice) and part.indices(size) == (0, size, 1)


def _axes_taken(part: Any) -> int:
    if isinstance(part, Tensor) and part.dtype == torch.bool:
        return part.ndim
    return part is not None and part is not Ellipsis


def _rearranged(call: Call, x: Tensor, axis: int) -> Rows | None:
    """Views that leave the rows whole, perhaps along another axis."""
    func, size = call.func, x.shape[axis]
    if call.name in _TRANSPOSES:
        marked = torch.empty([2 + (n == axis) for n in range(x.ndim)], device="meta")
        moved = func(marked, *call.args[1:], **call.kwargs).shape.index(3)
        return Rows((axis,), lambda *_: moved)
    if func is Tensor.__getitem__:
        parts = key_by_axis(call.args[1], x.ndim)
        place = place_in_key(parts, axis)
        if not (all(map(is_basic, parts)) and takes_all(parts[place], size)):
            return None
        key = (*parts[:place], slice(None), *parts[place + 1 :])
        moved = sum(type(part) is not int for part in parts[:place])
        return Rows((axis,), lambda *_: moved, lambda x: x[key])
    if (func not in RESHAPES and func not in _EXPANSIONS) or isinstance(call.args[-1], torch.dtype):
        return None
    shape = shape_after(call)
    if func in _EXPANSIONS:
        places = [axis + len(shape) - x.ndim]
    else:
        before = math.prod(x.shape[:axis])
        places = [n for n in range(len(shape)) if math.prod(shape[:n]) == before]
    for moved in (n for n in sorted(places, key=lambda n: abs(n - axis)) if shape[n] == size):
        change = Tensor.expand if func in _EXPANSIONS else Tensor.reshape
        head, tail = shape[:moved], shape[moved + 1 :]
        return Rows((axis,), lambda *_: moved, lambda x: change(x, *head, x.shape[axis], *tail))  # noqa: B023
    return None


def _recurrent(call: Call) -> Rows | None:
    """An RNN treats each member of its batch apart. Its states have those along their axis 1."""
    if type(batch_first := call.args[-1]) is not bool or isinstance(call.args[3], list | tuple):
        return None  # a packed sequence
    axis, states = int(not batch_first), 1 + (call.name == "lstm")
    axes = (axis, *[1] * states, *[None] * (len(call.operands) - 1 - states))
    return Rows(axes, lambda place, _: 1 if place else axis)


def _broadcast(operands: Sequence[Tensor], lead: Tensor, axis: int) -> Rows:
    from_end, size = axis - lead.ndim, lead.shape[axis]
    axes = tuple(
        o.ndim + from_end if o.ndim >= -from_end and o.shape[from_end] == size else None
        for o in operands
    )
    return Rows(axes, lambda _, result: result.ndim + from_end)


def _keeps_rows(call: Call, lead: Tensor, axis: int) -> bool:
    func, args = call.func, call.args
    if func in _LINEAR:
        return axis < lead.ndim - 1 and len(args) > 1 and args[1].ndim <= 2
    if func in _TRAILING_NORMS:
        return axis < lead.ndim - len(args[1])
    if func in _CHANNELS_SECOND:
        return axis == 0 and not call.kwargs.get("training")
    if func in _ALONG_ONE_DIM or func in SPLITS:
        dim = call.argument(2, "dim", default=0) if func in SPLITS else call.argument(1, "dim")
        dims = _as_dims(dim, lead.ndim)
        return bool(dims) and axis not in dims
    return func is F.embedding and call.kwargs.get("max_norm") is None


def _as_dims(dim: Any, ndim: int) -> list[int]:
    dims = list(dim) if isinstance(dim, tuple | list) else [dim]
    return [d % ndim for d in dims] if all(type(d) is int for d in dims) else []

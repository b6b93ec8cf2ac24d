"""Records the torch calls that a model makes between its layers."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnscope.model.isolation import DROPOUTS, storage_key, written_tensor
from gnnscope.paths.engines import dense, rowwise
from gnnscope.paths.engines.nesting import fill, template_of, tensors_in
from gnnscope.paths.engines.steps import Step
from gnnscope.paths.engines.tape import Tape
from gnnscope.paths.room import WORTH_CHECKING, require_room

# These tell a tensor's form, and nothing of its values.
_FORM = frozenset(
    """size dim ndim ndimension shape numel nelement __len__ dtype device layout is_cuda is_cpu
    is_meta is_sparse is_sparse_csr is_nested is_floating_point is_complex is_contiguous is_leaf
    requires_grad grad_fn stride element_size get_device _version is_inference __hash__
    new_zeros new_ones new_full new_empty new_tensor zeros_like ones_like empty_like
    full_like""".split()  # noqa: SIM905
)
_FORM_OF_OTHER = frozenset({"expand_as", "view_as", "reshape_as", "type_as", "to"})
_SAME_EDGES = frozenset({"to", "long", "contiguous", "clone", "detach", "cpu", "cuda"})
_SHAPE_FROM_VALUES = frozenset(
    "nonzero argwhere unique unique_consecutive masked_select bincount to_sparse".split()  # noqa: SIM905
)
_ADDITIONS = frozenset({torch.add, Tensor.add, Tensor.add_, Tensor.__add__, Tensor.__iadd__})
_PRODUCTS = frozenset({"mm", "matmul", "__matmul__", "spmm", "_sparse_mm"})


class CallRecorder(TorchFunctionMode):
    """Runs the calls on constants for real, and writes the others on the tape."""

    def __init__(self, tape: Tape, adjacency_shapes: set[tuple[int, int]]) -> None:
        super().__init__()
        self.written: set[int] = set()  # memory of constants that were changed in place
        self._tape = tape
        self._adjacency_shapes = adjacency_shapes
        self._stacks: dict[Step, int] = {}

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        tape, kwargs = self._tape, kwargs or {}
        if tape.paused or func in DROPOUTS or (name := _name(func)) in _FORM:
            return func(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        if name in _FORM_OF_OTHER and id(args[0]) not in tape.live:
            operands = operands[:1]
        if any(id(operand) in tape.links for operand in operands):
            return self._on_adjacency(name, func, args, kwargs)
        by_constant = name in _PRODUCTS and args and id(args[0]) not in tape.live
        if by_constant and args[0].shape in self._adjacency_shapes:
            raise tape.refuse("the model multiplies by an adjacency matrix outside a layer")
        if any(id(operand) in tape.live for operand in operands):
            with tape.pause():
                return self._record(name, func, tuple(args), kwargs, operands)
        tape.check_current(operands)
        if (written := written_tensor(func, args, kwargs)) is not None:
            self.written.add(storage_key(written))
            tape.keep_constants_in(storage_key(written))
        if func is F.linear and len(args) > 1:
            needed = math.prod(args[0].shape[:-1]) * len(args[1]) * args[1].element_size()
            if needed > WORTH_CHECKING:
                require_room(2 * needed, args[0].device, "The model's input layer")
            return dense.linear(*args, **kwargs)
        return func(*args, **kwargs)

    def _on_adjacency(self, name: str, func: Any, args: Sequence[Any], kwargs: Any) -> Tensor:
        link = self._tape.links.get(id(args[0])) if args else None
        if link is not None and name in _SAME_EDGES:
            result = func(*args, **kwargs)
            if (result.dtype, result.device) == (args[0].dtype, args[0].device):
                return self._tape.name_link(result, link)
        raise self._tape.refuse(f"the model uses the adjacency outside a layer (in `{name}`)")

    def _record(
        self, name: str, func: Any, args: tuple[Any, ...], kwargs: Any, operands: list[Tensor]
    ) -> Any:
        tape = self._tape
        live = [operand for operand in operands if id(operand) in tape.live]
        masks = name == "__getitem__" and any(
            t.dtype == torch.bool and t is not args[0] for t in live
        )
        if (
            masks
            or name in _SHAPE_FROM_VALUES
            or (name == "where" and len(operands) == len(args) == 1)
        ):
            raise tape.refuse(f"a tensor's shape depends on computed values (in `{name}`)")
        if kwargs.get("out") is not None:
            raise tape.refuse(f"the model passes out= to `{name}`")
        inputs = tuple(tape.step_of(operand) for operand in operands)
        lead = max(live, key=Tensor.numel)
        axis = tape.live[id(lead)].axis
        alone = len(live) == 1 and args and lead is args[0]
        if alone and (known := self._record_known(name, func, args, kwargs, inputs[0])) is not None:
            return known
        rows = rowwise.find_rows(func, args, kwargs, operands, lead, axis)
        axes = rows.operand_axes if rows else (None,) * len(operands)
        written = written_tensor(func, args, kwargs)
        call = _as_function(func, args, kwargs, written is not None and written is args[0])
        stand_ins = [tape.stand_in(t, along) for t, along in zip(operands, axes, strict=True)]
        result = call(*stand_ins)

        def make_step(function: Callable[..., Any], example: Tensor) -> tuple[Step, list[int]]:
            shape = list(example.shape)
            step = Step(name, function, inputs, size=shape[0] if shape else 0)
            if rows is not None:
                step.input_axes, step.axis = axes, rows.result_axis(example)
                step.size = shape[step.axis] = lead.shape[axis]
            return tape.add(step), shape

        def emit(function: Callable[..., Any], example: Tensor) -> Tensor:
            step, shape = make_step(function, example)
            placeholder = tape.placeholder(step, example, shape)
            if storage_key(example) == storage_key(stand_ins[0]) != 0:
                tape.share_memory(placeholder, operands[0])
            if func is torch.stack and rows is not None:
                self._stacks[step] = rowwise.dim_of(args, kwargs, 1, 0) % example.ndim
            return placeholder

        if written is not None and written is args[0]:
            tape.overwrite(written, make_step(call, result)[0])
            return None if name == "__setitem__" else written
        if isinstance(result, Tensor):
            return emit(call, result)
        items = [r for r in result if r is not None] if isinstance(result, tuple | list) else []
        if items and all(map(torch.is_tensor, items)):
            return type(result)(
                [r if r is None else emit(_item_of(call, n), r) for n, r in enumerate(result)]
            )
        if name == "__bool__":
            raise tape.refuse("the model's control flow depends on computed values")
        raise tape.refuse(f"computed values leave torch (in `{name}`)")

    def _record_known(
        self, name: str, func: Any, args: tuple[Any, ...], kwargs: Any, source: Step
    ) -> Tensor | None:
        """Calls that have a cheaper form than the one they came in."""
        tape, x = self._tape, args[0]
        if func in rowwise.SUMS and source in self._stacks and len(args) + len(kwargs) == 2:
            dim = self._stacks[source]
            if rowwise.dim_of(args, kwargs, 1) == dim and x.is_floating_point():
                total = dense.add_up if name == "sum" else dense.average
                axis = source.axis - (dim < source.axis)
                step = Step(name, total, source.inputs, source.input_axes, axis, source.size)
                return tape.placeholder(tape.add(step), x, x.shape[:dim] + x.shape[dim + 1 :])
        if source.axis != 0:
            return None
        if (picks := rowwise.find_picks(func, args, kwargs)) is not None:
            step = Step(name, None, (source,), size=len(picks), picks=picks)
            shape, is_view = (len(picks), *x.shape[1:]), isinstance(args[1], slice)
        elif (row := rowwise.find_reshape(func, args, kwargs)) is not None:
            step = Step(name, lambda x: x.reshape(len(x), *row), (source,), (0,), size=len(x))
            shape, is_view = (len(x), *row), True
        else:
            return None
        placeholder = tape.placeholder(tape.add(step), x, shape)
        if is_view:
            tape.share_memory(placeholder, x)
        return placeholder


def _name(func: Any) -> str:
    name = getattr(func, "__name__", "")
    # A property such as `.shape` arrives as its descriptor's `__get__`.
    return getattr(func.__self__, "__name__", name) if name == "__get__" else name


def _as_function(
    func: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any], in_place: bool
) -> Callable[..., Any]:
    """The call as a pure function of its tensors."""
    if not kwargs and all(isinstance(arg, Tensor) or arg is None for arg in args):
        # Named, so that the record's sums can be fused.
        if func is F.linear:
            return dense.linear
        if func in _ADDITIONS and len({(arg.shape, arg.dtype) for arg in args}) == 1:
            return dense.add_up
    if in_place and kwargs.get("inplace"):
        kwargs, in_place = {**kwargs, "inplace": False}, False
    template = template_of((args, kwargs))
    func = dense.linear if func is F.linear else func
    if func is Tensor.view and not isinstance(args[-1], torch.dtype) and not kwargs:
        func = Tensor.reshape  # a replayed value may lie in memory otherwise than the model's

    def call(*operands: Tensor) -> Any:
        if in_place:
            operands = (operands[0].clone(memory_format=torch.contiguous_format), *operands[1:])
        filled_args, filled_kwargs = fill(template, operands)
        result = func(*filled_args, **filled_kwargs)
        return operands[0] if in_place else result

    return call


def _item_of(call: Callable[..., Any], position: int) -> Callable[..., Tensor]:
    return lambda *operands: call(*operands)[position]

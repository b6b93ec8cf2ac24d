"""Records the torch calls that a model makes, and sorts each by what it does to rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.overrides import TorchFunctionMode

from gnnscope.model.guard import written_tensor
from gnnscope.paths.engines import masks, moves, scatters
from gnnscope.paths.engines.call import Call, results_in
from gnnscope.paths.engines.edge_lists import SAME_VALUES
from gnnscope.paths.engines.matrices import Matrices
from gnnscope.paths.engines.nesting import tensors_in
from gnnscope.paths.engines.origins import FREE, Origin, is_uniform, merged
from gnnscope.paths.engines.row_calls import BY_MATRIX, MIXES, PRODUCTS, on_rows
from gnnscope.paths.engines.tape import is_called_by_user
from gnnscope.paths.engines.trace import Trace

# These tell a tensor's form, and nothing of its values.
_FORM = frozenset(
    """size dim ndim ndimension shape numel nelement __len__ dtype device layout is_cuda is_cpu
    is_meta is_sparse is_sparse_csr is_nested is_floating_point is_complex is_contiguous is_leaf
    requires_grad grad_fn stride element_size get_device _version is_inference __hash__ is_mps
    new_zeros new_ones new_full new_empty new_tensor zeros_like ones_like empty_like full_like
    is_coalesced _nnz sparse_dim dense_dim __repr__ __format__ untyped_storage""".split()  # noqa: SIM905
)
_LENGTHS = frozenset({"size", "shape", "numel", "nelement", "__len__", "_nnz"})
_TO_ARRAY = frozenset({"numpy", "tolist", "__array__", "__dlpack__"})
_SHAPE_FROM_VALUES = frozenset(
    "nonzero argwhere unique unique_consecutive masked_select bincount to_sparse".split()  # noqa: SIM905
)
_SCATTERS = ("scatter", "index_add", "index_put", "index_reduce", "segment", "embedding_bag")
_KEEP_RUNS = SAME_VALUES | {"diff"}
_FROM_EDGES = (
    "computes something from the edges that is neither a hop nor a degree. Count edges with "
    "degree() or scatter(), and send messages by a gather and a scatter"
)
_CONTROL_FLOW = (
    "the model's control flow depends on computed values. Drop that test while explaining, or "
    "write it with torch.where"
)
_STAY_IN_TORCH = "Write that step with torch's own operations"
UNSEEN = (
    "part of the model runs where it cannot be seen, in TorchScript or compiled code. Pass that "
    "part as plain Python"
)


class CallRecorder(TorchFunctionMode):
    """Runs the calls on constants for real, and writes the others on the tape."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace, self._tape, self._matrices = trace, trace.tape, Matrices(trace)
        self._reads_form = False
        trace.dispatch = self.dispatch

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if self._tape.paused:
            return func(*args, **(kwargs or {}))
        if (name := _name(func)) in _FORM:
            if (
                name in _LENGTHS
                and self._tape.origin_of(args[0]).from_edges
                and is_called_by_user()
            ):
                self._trace.counts_edges_in.add(self._tape.layer)
            self._reads_form = True
            try:
                return func(*args, **(kwargs or {}))
            finally:
                self._reads_form = False
        with self._tape.pause():
            return self.dispatch(func, *args, **(kwargs or {}))

    def on_kernel(self, kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """For kernels that run outside any call that was seen."""
        tape = self._tape
        for tensor in () if self._reads_form else tensors_in((args, kwargs)):
            origin = tape.origin_of(tensor)
            if id(tensor) in tape.live or origin.from_edges or origin.fault or origin.doubt:
                tape.refuse(UNSEEN)  # not raised, since TorchScript would rewrite the error
            self._trace.left_torch |= origin.has_rows
        return kernel(*args, **kwargs)

    def describe(self, name: str, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        operands = tensors_in((args, kwargs))
        origins = [self._trace.edge_lists.origin_of(operand) for operand in operands]
        written = written_tensor(func, args, kwargs)
        return Call(self._tape, name, func, tuple(args), kwargs, operands, origins, written)

    def dispatch(self, func: Any, /, *args: Any, **kwargs: Any) -> Any:
        tape, trace = self._tape, self._trace
        func, args, kwargs = _without_form_operand(func, args, kwargs)
        call = self.describe(_name(func), func, args, kwargs)
        if not call.is_live and all(origin is FREE for origin in call.origins):
            return self.on_constants(call)
        if call.written is not None and call.written is not call.operands[0]:
            if call.is_live:
                raise tape.refuse(f"the model passes out= to `{call.name}`")
            return call.failed(call.problem("writes into another tensor"))
        if (link := tape.links.get(id(call.operands[0]))) and call.name in SAME_VALUES:
            result = func(*args, **kwargs)
            if (result.dtype, result.device) == (args[0].dtype, args[0].device):
                return tape.name_link(tape.note(result, tape.origin_of(args[0])), link)
        if (result := self._matrices.handle(call)) is not NotImplemented:
            return result
        if (result := masks.by_computed_mask(trace, call)) is not NotImplemented:
            return result
        if call.origins[0].ends is None or call.name in ("bincount", "embedding"):
            for handle in (scatters.scatter, moves.rearrange):
                if (result := handle(trace, call)) is not NotImplemented:
                    return result
        self._check_stays_in_torch(call)
        if any(origin.has_rows for origin in call.origins) and not _gives_number(call):
            return on_rows(trace, call)
        return self.on_constants(call)

    def _check_stays_in_torch(self, call: Call) -> None:
        tape, name, first = self._tape, call.name, call.origins[0]
        if call.is_live:
            if name in _SHAPE_FROM_VALUES or (name == "where" and len(call.args) == 1):
                raise tape.refuse(f"a tensor's shape depends on computed values (in `{name}`)")
            if name == "__bool__":
                raise tape.refuse(_CONTROL_FLOW)
            if _gives_number(call):
                raise tape.refuse(f"computed values leave torch (in `{name}`). {_STAY_IN_TORCH}")
        elif _gives_number(call):
            if first.ends is not None or (first.from_edges and name in _TO_ARRAY):
                raise tape.refuse(f"the edges leave torch (in `{name}`). {_STAY_IN_TORCH}")
            if name in _TO_ARRAY and (fault := first.fault or first.doubt):
                raise tape.refuse(fault)
            self._trace.left_torch |= first.has_rows and name in _TO_ARRAY

    def on_constants(self, call: Call) -> Any:
        """A call on weights, edge lists and statistics: on nothing that is known to hold nodes."""
        trace, name, origin = self._trace, call.name, merged(call.origins)
        if origin.from_edges:
            return self._on_edge_lists(call, origin)
        if name in PRODUCTS and any(self._mixes_nodes(x) for x in call.operands[:-1]):
            # Only a later use as the rows of nodes can tell this from a product of weights.
            origin = replace(origin, doubt=call.problem(BY_MATRIX))
        elif any(part in name for part in _SCATTERS) and call.operands[-1].is_floating_point():
            sizes = trace.graph.counts.values()
            if any(size in sizes for size in call.operands[0].shape[:1]):
                is_constant = not call.is_live and is_uniform(call.operands[-1])
                origin = origin if is_constant else replace(origin, doubt=call.problem(MIXES))
        elif name == "__getitem__" and len(call.operands) == 2 and is_uniform(call.operands[1]):
            origin = replace(origin, doubt=None)  # one row for all, which is a broadcast
        if name in PRODUCTS and origin.fault and _is_square(call.operands[0]):
            return call.failed(call.problem(BY_MATRIX))
        is_plain = not (origin.content or origin.doubt or origin.fault)
        return call.emit(lambda *_: FREE if is_plain else origin)

    def _mixes_nodes(self, x: Tensor) -> bool:
        is_weight = isinstance(x, Parameter) and x.requires_grad
        return not is_weight and self._trace.could_be_adjacency(x)

    def _on_edge_lists(self, call: Call, origin: Origin) -> Any:
        name, first, lists = call.name, call.origins[0], self._trace.edge_lists
        if not origin.doubt or any(o.ends for o in call.origins):
            origin = replace(origin, doubt=call.problem(_FROM_EDGES))
        if name in ("__getitem__", "index_select") and first.from_edges and first.ends is None:
            # Spreading one row over many edges would hand each a total that no cut changes.
            indices = [x for x in call.operands[1:] if x.dtype == torch.long]
            if any(len(index.unique()) < index.numel() for index in indices):
                origin = replace(origin, fault=origin.fault or origin.doubt)
        if name == "_convert_indices_from_coo_to_csr" and first.ends is not None:
            origin = replace(origin, runs_of=call.operands[0])
        elif name in _KEEP_RUNS:
            origin = replace(origin, runs_of=first.runs_of)
        result = call.emit(lambda *_: origin)
        if call.written is not None or call.is_live:
            return result
        ends: Any = lists.follow(name, call.func, call.args, call.kwargs, result)
        if name == "repeat_interleave" and (rows := call.origins[-1].runs_of) is not None:
            ends = [lists.origin_of(rows).ends] if torch.equal(rows.to(result), result) else None
        for tensor, own in zip(results_in(result), ends or (), strict=False):
            self._tape.note(tensor, replace(origin, ends=own))
        return result


def _name(func: Any) -> str:
    name = getattr(func, "__name__", "")
    # A property such as `.shape` arrives as its descriptor's `__get__`.
    return getattr(func.__self__, "__name__", name) if name == "__get__" else name


def _gives_number(call: Call) -> bool:
    """Whether the result is no tensor."""
    numbers = ("item", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose")
    return call.name in _TO_ARRAY or call.name in numbers


def _is_square(x: Tensor) -> bool:
    return x.ndim > 1 and x.shape[-1] == x.shape[-2] > 1


def _without_form_operand(func: Any, args: Any, kwargs: Any) -> tuple[Any, Any, Any]:
    """`x.expand_as(y)` reads no value of `y`."""
    if len(args) != 2 or not isinstance(other := args[1], Tensor):
        return func, args, kwargs
    if func in (Tensor.to, Tensor.type_as):
        return Tensor.to, (args[0], other.device, other.dtype), kwargs
    plain = {Tensor.expand_as: Tensor.expand, Tensor.view_as: Tensor.view}
    plain[Tensor.reshape_as] = Tensor.reshape
    return (plain[func], (args[0], other.shape), kwargs) if func in plain else (func, args, kwargs)

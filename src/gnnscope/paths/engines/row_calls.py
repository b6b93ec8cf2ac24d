"""Calls on the rows of nodes or edges. Each treats rows apart, is a statistic, or is a fault."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from gnnscope.paths.engines import dense, rowwise
from gnnscope.paths.engines.call import Call
from gnnscope.paths.engines.origins import (
    Content,
    Kind,
    Origin,
    is_uniform,
    merged,
    owners_of,
    worst,
)
from gnnscope.paths.engines.steps import Step
from gnnscope.paths.engines.trace import Trace
from gnnscope.paths.engines.trial import Trial

MIXES = (
    "moves values between nodes, and is neither a hop nor a statistic over all nodes. Store the "
    "pairs of nodes that it joins as edges in the data, and send messages along those"
)
_OVER_EDGES = (
    "mixes the messages of edges into different receivers. Take that statistic for each receiver, "
    "or pass it in as a number"
)
BY_MATRIX = (
    "multiplies by a matrix over pairs of nodes. Pass those edges as data.edge_index or as a "
    "sparse data.adj_t, and use them from there"
)
PRODUCTS = frozenset("mm bmm matmul __matmul__ spmm _sparse_mm addmm einsum".split())  # noqa: SIM905


def on_rows(trace: Trace, call: Call, may_branch: bool = False) -> Any:
    """With `may_branch`, the call may read all its nodes on other values than those tried."""
    lead, origin = lead_of(call)
    size, is_pairs = lead.shape[origin.axis], any(o.kind is Kind.PAIRS for o in call.origins)
    if not is_pairs:
        if (total := _sum_of_stack(call)) is not None:
            return total
        rows = rowwise.find_rows(call, lead, origin.axis)
        if rows is not None and _lines_up(call, rows.operand_axes):
            result = _origin_by_rows(trace, call, rows.operand_axes, size)
            return call.emit(
                lambda place, out: replace(result, axis=rows.result_axis(place, out)),
                rows.operand_axes,
                rows.function,
            )
    if origin.axis in (rowwise.reduced_dims(call) or ()) and not is_pairs:
        return _statistic(trace, call, None)
    own_axes = [_row_axes(x, o, size) for x, o in zip(call.operands, call.origins, strict=True)]
    if origin.slots is not None:
        pairs = zip(own_axes, call.operands, strict=True)
        own_axes = [axes or _padding_axes(x, origin.slots) for axes, x in pairs]
    trial = Trial(call.pure() if _checks_shapes(call) else None, call.operands, own_axes)
    if not is_pairs and (found := trial.row_axes(size)) and _lines_up(call, found[0]):
        result = _origin_by_rows(trace, call, found[0], size)
        axes = None if may_branch and not result.on_edges else found[0]
        return call.emit(lambda n, _: replace(result, axis=found[1][n]), axes)
    return _statistic(trace, call, trial)


def lead_of(call: Call) -> tuple[Tensor, Origin]:
    """The operand with the most rows."""
    pairs = (pair for pair in zip(call.operands, call.origins, strict=True) if pair[1].has_rows)
    return max(pairs, key=lambda pair: pair[0].shape[pair[1].axis])


def pooled(trace: Trace, call: Call, result: Tensor) -> Origin:
    """Of a statistic. If it happens to have as many rows as there are nodes, they are not nodes."""
    could_pass = any(size > 1 and size in trace.graph.counts.values() for size in result.shape)
    doubt = call.problem(MIXES) if could_pass and result.ndim > 1 else None
    return replace(merged(call.origins), doubt=doubt, from_edges=False)


def _checks_shapes(call: Call) -> bool:
    """Some kernels trust their arguments, and on other rows would read past their memory."""
    is_extension = isinstance(call.func, torch._ops.OpOverloadPacket | torch._ops.OpOverload)
    return not (is_extension or "segment" in call.name or call.name in rowwise.RECURRENT)


def _row_axes(x: Tensor, origin: Origin, size: int) -> tuple[int, ...]:
    if origin.second_axis is not None:
        return origin.axis, origin.second_axis
    return (origin.axis,) if origin.has_rows and not _is_lone(x, origin, size) else ()


def _is_lone(x: Tensor, origin: Origin, size: int) -> bool:
    """The only node of its type, beside many others, is as good as a statistic."""
    return origin.kind is Kind.NODES and x.shape[origin.axis] == 1 != size


def _lines_up(call: Call, axes: tuple[int | None, ...]) -> bool:
    """Whether the rows of every operand that has some are those that the call treats apart."""
    return all(
        not origin.has_rows or axis == origin.axis or (axis is None and _is_lone(x, origin, 0))
        for x, origin, axis in zip(call.operands, call.origins, axes, strict=True)
    )


def _origin_by_rows(trace: Trace, call: Call, axes: tuple[int | None, ...], size: int) -> Origin:
    triples = zip(call.operands, call.origins, axes, strict=True)
    lined = [(x, origin) for x, origin, axis in triples if axis is not None]
    picked = [origin for _, origin in lined if origin.kind is Kind.PICKED]
    on_edges, common = any(origin.on_edges for origin in picked), merged(call.origins)
    content, fault = common.content, common.fault
    for x, origin in (pair for pair in lined if not pair[1].has_rows):
        if not on_edges:  # a table with a row for each node
            fault = worst(fault, origin.doubt)
            if content == Content.DEGREE and _is_embedding(x, size):
                content = Content.FEATURES
    if not picked:
        return Origin(Kind.NODES, content=content, fault=fault)
    origin = Origin(content=content, on_edges=on_edges, doubt=picked[0].doubt, fault=fault)
    if all(other.selection is picked[0].selection for _, other in lined):
        origin = replace(origin, selection=picked[0].selection)
    elif any(other.selection for other in picked):
        origin = replace(origin, fault=picked[0].doubt)
    first, *others = (owners_of(o, size, x.device) for x, o in lined if o.has_rows)
    agree = first is not None and all(
        other is first or (other is not None and torch.equal(first, other)) for other in others
    )
    owners = first if agree else trace.links_at([first, *others])
    return replace(origin, kind=Kind.PICKED, owners=owners, slots=_slots([o for _, o in lined]))


def _slots(origins: list[Origin]) -> Tensor | None:
    first, *others = (origin.slots for origin in origins if origin.has_rows)
    return first if all(other is first for other in others) else None


def _padding_axes(x: Tensor, slots: Tensor) -> tuple[int, ...]:
    """Of a mask that tells a padded batch's nodes from its padding."""
    is_mask = x.ndim > 1 and len(x) == len(slots) and x.numel() == slots.numel()
    return (x.shape.index(slots.shape[1], 1),) if is_mask and slots.shape[1] in x.shape[1:] else ()


def _is_embedding(x: Tensor, rows: int) -> bool:
    return isinstance(x, Parameter) or (x.numel() > rows and not is_uniform(x))


def _statistic(trace: Trace, call: Call, trial: Trial | None) -> Any:
    """A call that reads many rows. Without a `trial`, it is known to treat them all alike."""
    if any(origin.on_edges for origin in call.origins):
        return call.failed(call.problem(_OVER_EDGES))
    for origin in (origin for origin in call.origins if origin.selection and origin.doubt):
        return call.failed(origin.doubt)  # type: ignore[arg-type]
    found, common = trial.node_axes() if trial else None, merged(call.origins)
    picked = [o for o in call.origins if o.kind is Kind.PICKED or o.was_picked]

    def origin_of(place: int, result: Tensor) -> Origin:
        axes = () if found is None else found[place] if place < len(found) else None
        # Comparing all pairs of nodes makes a graph, whose edges no path would name.
        if axes is None or (len(axes) == 2 and not result.is_floating_point()):
            by_matrix = any(trace.could_be_adjacency(x) for x in call.operands)
            fault = call.problem(BY_MATRIX if by_matrix and call.name in PRODUCTS else MIXES)
            fault.in_readout = not by_matrix
            return replace(common, fault=worst(fault, common.fault))
        if not axes:
            return pooled(trace, call, result)
        origin = Origin(Kind.NODES, axes[0], common.content, fault=common.fault)
        if picked:
            origin = replace(origin, kind=Kind.PICKED, slots=_slots(picked), doubt=picked[0].doubt)
        if len(axes) == 1:  # each row is still its owner's, if there is one such operand
            is_single = len({*picked}) == 1 and picked[0].kind is Kind.PICKED
            return replace(origin, owners=picked[0].owners if is_single else None)
        diagonal = trace.links_at([each.owners for each in picked]) if picked else None
        origin = replace(origin, owners=diagonal, doubt=origin.doubt or call.problem(MIXES))
        return replace(origin, kind=Kind.PAIRS, second_axis=axes[1], was_picked=bool(picked))

    return call.emit(origin_of)


def _sum_of_stack(call: Call) -> Tensor | None:
    """`stack(parts).sum(0)`, as `HeteroConv` writes it, needs no stack."""
    tape, x = call.tape, call.operands[0]
    stack = tape.live.get(id(x))
    if call.func not in rowwise.SUMS or stack is None or stack.name != "stack":
        return None
    is_plain = len(call.args) + len(call.kwargs) == 2 and x.is_floating_point()
    if not is_plain or stack.input_axes is None or rowwise.reduced_dims(call) != [0]:
        return None
    if stack.axis != 1 or any(stack.input_axes):  # then it was not stacked in front
        return None
    total = dense.add_up if call.name == "sum" else dense.average
    step = Step(call.name, total, stack.inputs, stack.input_axes, size=stack.size)
    step.origin = replace(stack.origin, axis=0)
    return tape.placeholder(tape.add(step), x, x.shape[1:])

"""Calls that rearrange rows: picking some, joining several tensors', or putting some in place."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.engines import rowwise
from gnnscope.paths.engines.call import Call, results_in
from gnnscope.paths.engines.origins import (
    Content,
    Ends,
    Kind,
    Origin,
    is_uniform,
    merged,
    owners_of,
    with_owners,
)
from gnnscope.paths.engines.row_calls import lead_of
from gnnscope.paths.engines.steps import Move, Step
from gnnscope.paths.engines.trace import Trace

_OTHER_ROWS = (
    "takes the rows of other nodes, by an index that is not the data's edge_index. Store those "
    "edges in the data, and use them from there"
)
_NOT_BY_SENDER = (
    "gathers rows that are not then summed into the receivers of the same edges. Messages must go "
    "from edge_index[0] to edge_index[1]"
)
_MOST_INDEX_ROWS = 4  # as in `z[edge_label_index]`


def rearrange(trace: Trace, call: Call) -> Any:
    """The call's result, or `NotImplemented` if it is of another kind."""
    for handle in (_by_key, _diagonal, _along_rows, _join, _put, _merge_axes):
        if (result := handle(trace, call)) is not NotImplemented:
            return result
    return NotImplemented


def constant_index(trace: Trace, index: Any) -> Tensor | None:
    """The values of an index or a mask, unless a cut could change them."""
    step = trace.tape.live.get(id(index))
    if step is None:
        return index if isinstance(index, Tensor) else None
    is_fixed = step.height == 0 and step.origin.content != Content.DEGREE
    return trace.tape.evaluate(step) if is_fixed else None


def along(index: Tensor, axis: int) -> Tensor | None:
    """The vector that `index` repeats along all its other axes, as `scatter` and `gather` ask."""
    line = index[tuple(slice(None) if n == axis else 0 for n in range(index.ndim))]
    is_view = all(s == 0 or n == axis or index.shape[n] == 1 for n, s in enumerate(index.stride()))
    return line if is_view or bool((index.movedim(axis, -1) == line).all()) else None


def _by_key(trace: Trace, call: Call) -> Any:
    is_lookup = call.func is F.embedding and call.kwargs.get("max_norm") is None
    if is_lookup and (call.origins[0].ends or call.origins[1].has_rows):
        return trace.dispatch(Tensor.__getitem__, call.args[1], call.args[0])
    if call.func is not Tensor.__getitem__:
        return NotImplemented
    x, origin = call.args[0], call.origins[0]
    parts = rowwise.key_by_axis(call.args[1], x.ndim)
    by_edges = [n for n, p in enumerate(parts) if isinstance(p, Tensor) and call.origin(p).ends]
    if origin.kind is Kind.PAIRS:
        return _pairs(trace, call, parts)
    if not origin.has_rows and (len(by_edges) != 1 or any(part is None for part in parts)):
        return NotImplemented
    axis = origin.axis if origin.has_rows else by_edges[0]
    place = rowwise.place_in_key(parts, axis)
    part, others = parts[place], parts[:place] + parts[place + 1 :]
    if rowwise.takes_all(part, x.shape[axis]) or not all(map(rowwise.is_basic, others)):
        return NotImplemented
    if not all(type(other) is slice and other == slice(None) for other in others):
        columns = trace.dispatch(call.func, x, (*parts[:place], slice(None), *parts[place + 1 :]))
        moved = sum(type(other) is not int for other in parts[:place])
        is_unmoved = type(part) is slice or int not in map(type, others)
        key = (*[slice(None)] * moved, part)
        return (
            trace.dispatch(call.func, columns, key) if is_unmoved or not moved else NotImplemented
        )
    if type(part) is slice:
        return _pick(trace, call, axis, torch.arange(x.shape[axis], device=x.device)[part], None)
    index = constant_index(trace, torch.tensor(part) if isinstance(part, list) else part)
    if index is None or index.ndim == 0:
        return NotImplemented
    if index.ndim == 1:
        ends = call.origin(part).ends if isinstance(part, Tensor) else None
        rows = index if ends else torch.arange(x.shape[axis], device=x.device)[index]
        return _pick(trace, call, axis, rows.long(), ends)
    if origin.slots is not None and index.shape == origin.slots.shape and (axis, place) == (1, 0):
        unpadded = with_owners(replace(origin, axis=0, slots=None), origin.slots[index])
        return call.emit(lambda *_: unpadded)
    if index.dtype == torch.bool:  # one that keeps everything only flattens
        shape = -1, *x.shape[index.ndim :]
        is_all = place == 0 and bool(index.all())
        return trace.dispatch(Tensor.reshape, x, shape) if is_all else NotImplemented
    if index.ndim > 2 or axis or min(index.shape) > _MOST_INDEX_ROWS:
        return NotImplemented
    short = int(index.shape[1] < index.shape[0] and not by_edges)
    lines = trace.dispatch(Tensor.unbind, part, short)
    return trace.dispatch(torch.stack, [trace.dispatch(call.func, x, n) for n in lines], short)


def _pairs(trace: Trace, call: Call, parts: list[Any]) -> Any:
    """`scores[sources, targets]`, from the scores of all pairs."""
    indices = [constant_index(trace, part) for part in parts]
    if len(parts) != 2 or any(i is None or i.shape != indices[0].shape[:1] for i in indices):  # type: ignore[union-attr]
        return NotImplemented
    if (links := trace.links_at(indices)) is None:
        return NotImplemented
    origin = replace(merged(call.origins), kind=Kind.PICKED, owners=links)
    return call.emit(lambda *_: replace(origin, doubt=call.problem(_OTHER_ROWS)))


def _diagonal(trace: Trace, call: Call) -> Any:
    origin, x = call.origins[0], call.operands[0]
    is_plain = call.name in ("diag", "diagonal") and len(call.args) + len(call.kwargs) == 1
    if not is_plain or origin.kind is not Kind.PAIRS or origin.owners is None or x.ndim != 2:
        return NotImplemented
    return call.emit(lambda *_: replace(origin, kind=Kind.PICKED, axis=0, second_axis=None))


def _along_rows(trace: Trace, call: Call) -> Any:
    """Calls that take a `dim`, where that is the axis of the rows."""
    name, origin = call.name, call.origins[0]
    if name not in ("index_select", "gather", "narrow", "flip") and call.func not in rowwise.SPLITS:
        return NotImplemented
    x, is_split = call.operands[0], call.func in rowwise.SPLITS
    dim = call.argument(2, "dim", default=0) if is_split else call.argument(1, "dim", "dims")
    dim = dim[0] if isinstance(dim, list | tuple) and len(dim) == 1 else dim
    ends = call.origins[1].ends if name in ("index_select", "gather") else None
    if type(dim) is not int or origin.kind is Kind.PAIRS or not (origin.has_rows or ends):
        return NotImplemented
    axis = dim % x.ndim
    if (origin.has_rows and axis != origin.axis) or (name == "flip" and len(call.args) > 2):
        return NotImplemented
    if name in ("index_select", "gather"):
        index = constant_index(trace, call.operands[1])
        if index is not None and name == "gather":
            fits = all(n == axis or size == x.shape[n] for n, size in enumerate(index.shape))
            index = along(index, axis) if fits and index.numel() else None
            ends = ends and index is not None and Ends(ends.link, along(ends.codes, axis))  # type: ignore[arg-type, assignment]
        if index is None or index.ndim != 1 or (ends and ends.codes is None):
            return NotImplemented
        return _pick(trace, call, axis, index.long(), ends or None)
    shape = [-1 if n == axis else 1 for n in range(x.ndim)]
    numbers = torch.arange(x.shape[axis], device=x.device).view(shape)
    parts = [
        part.flatten() for part in results_in(call.func(numbers, *call.args[1:], **call.kwargs))
    ]
    if not is_split:
        return _pick(trace, call, axis, parts[0], None)
    starts = [sum(map(len, parts[:n])) for n in range(len(parts))]
    return tuple(
        trace.dispatch(Tensor.narrow, x, axis, start, len(part))
        for start, part in zip(starts, parts, strict=True)
    )


def _pick(trace: Trace, call: Call, axis: int, rows: Tensor, ends: Ends | None) -> Any:
    tape, x, source = trace.tape, call.operands[0], call.origins[0]
    if not source.has_rows:
        assert ends is not None
        sizes = {trace.graph.counts[end] for end in (ends.link.sender, ends.link.receiver)}
        is_ones = id(x) not in tape.live and x.numel() == x.shape[axis] and is_uniform(x)
        if x.shape[axis] not in sizes or (is_ones and not source.doubt):
            return NotImplemented
        source = source.as_nodes(axis)
    is_message = ends is not None and trace.task.kind != "edge"  # whose owners nothing asks for
    owners = None if is_message else owners_of(source, x.shape[axis], x.device)
    origin = replace(
        source,
        slots=None,
        on_edges=source.on_edges or ends is not None,
        doubt=source.doubt or call.problem(_NOT_BY_SENDER if ends else _OTHER_ROWS),
    )
    origin = with_owners(origin, None if owners is None else owners[rows])
    if ends is None and not call.is_live:
        return call.emit(lambda *_: origin)
    step = tape.nodes_of(x, axis) if source.kind is Kind.NODES else tape.step_of(x)
    if ends is not None and step.origin.kind is not Kind.NODES:
        step, ends = _without_slicing(step, ends)
    # The model may go on to change its index in place.
    move = Move(rows.clone(), ends=ends)
    select = partial(torch.index_select, dim=axis, index=move.rows)
    step = Step(call.name, select, (step,), None, axis, len(rows), move=move, origin=origin)
    step.picks = None if axis else move.rows
    out = tape.placeholder(tape.add(step), x, (*x.shape[:axis], len(rows), *x.shape[axis + 1 :]))
    if len(call.operands) == 1 and call.name != "flip":
        tape.share_memory(out, x)
    return out


def _without_slicing(step: Step, ends: Ends) -> tuple[Step, Ends | None]:
    """Nodes that were only cut short, as by a scatter without `dim_size`, keep their numbers."""
    move = step.move
    if move is None or move.sources is not None or step.inputs[0].origin.kind is not Kind.NODES:
        return step, None
    is_prefix = torch.equal(move.rows, torch.arange(step.size, device=move.rows.device))
    return (step.inputs[0], ends) if is_prefix else (step, None)


def _join(trace: Trace, call: Call) -> Any:
    if call.func not in rowwise.JOINS or not any(origin.has_rows for origin in call.origins):
        return NotImplemented
    lead, origin = lead_of(call)
    dim = call.argument(1, "dim", "axis", default=0)
    same_axis = all(o.axis == origin.axis for o in call.origins if o.has_rows)
    if dim % lead.ndim != origin.axis or not same_axis:
        return NotImplemented
    if any(x.ndim != lead.ndim for x in call.operands):
        return NotImplemented
    sizes = torch.tensor([x.shape[dim] for x in call.operands], device=lead.device)
    rows = torch.cat([torch.arange(size, device=lead.device) for size in sizes.tolist()])
    return _combine(call, origin.axis, Move(rows, torch.repeat_interleave(sizes)))


def _put(trace: Trace, call: Call) -> Any:
    """`x[rows] = value`"""
    if call.name.rstrip("_") == "index_copy" and len(call.args) == 4:
        x, dim, part, value = call.args
        parts = [part if n == dim % x.ndim else slice(None) for n in range(x.ndim)]
    elif call.name == "__setitem__" and any(origin.has_rows for origin in call.origins):
        x, value = call.args[0], call.args[2]
        parts = rowwise.key_by_axis(call.args[1], x.ndim)
    else:
        return NotImplemented
    chosen = [n for n, p in enumerate(parts) if not (type(p) is slice and p == slice(None))]
    is_rows = isinstance(value, Tensor) and call.origin(value).has_rows
    if len(chosen) != 1 or parts[chosen[0]] is None or Kind.PAIRS in (o.kind for o in call.origins):
        return NotImplemented
    axis, part = chosen[0], parts[chosen[0]]
    is_number = not isinstance(value, Tensor) or (value.ndim == 0 and not is_rows)
    if is_number and isinstance(part, Tensor) and part.dtype == torch.bool:
        mask = trace.dispatch(Tensor.reshape, part, (*part.shape, *[1] * (len(parts) - axis - 1)))
        return call.returned(trace.dispatch(Tensor.masked_fill, x, mask, value))
    index = part if type(part) in (int, slice, list) else constant_index(trace, part)
    axes = {call.origin(t).axis for t in (x, value if is_rows else x) if call.origin(t).has_rows}
    if index is None or axes - {axis} or getattr(index, "ndim", 1) != 1:
        return NotImplemented
    places = torch.arange(x.shape[axis], device=x.device)
    rows = places[index].reshape(-1)
    if not is_rows:  # the same for each row, or a table of the model's own
        if any(origin.from_edges for origin in call.origins) and not call.origin(x).on_edges:
            return NotImplemented
        filled = torch.zeros(x.shape, dtype=x.dtype, device=x.device)
        filled[tuple(index if n == axis else slice(None) for n in range(x.ndim))] = value
        mask = torch.isin(places, rows).view(-1, *[1] * (x.ndim - axis - 1))
        if id(value) in trace.tape.live:
            return NotImplemented
        return call.returned(trace.dispatch(torch.where, mask, filled, x))
    if value.ndim != x.ndim or value.shape[axis] != len(rows) or len(rows.unique()) < len(rows):
        return NotImplemented
    put = partial(_put_rows, axis, rows)
    inner = replace(call, func=put, args=(x, value), kwargs={}, operands=[x, value], written=None)
    inner.origins = [call.origin(x), call.origin(value)]
    sources = torch.zeros_like(places).index_fill_(0, rows, 1)
    move = Move(places.index_put((rows,), places[: len(rows)]), sources)
    return call.returned(_combine(inner, axis, move))


def _put_rows(axis: int, rows: Tensor, x: Tensor, value: Tensor) -> Tensor:
    shape = (*x.shape[:axis], len(rows), *x.shape[axis + 1 :])
    return x.index_copy(axis, rows, value.to(x.dtype).expand(shape))


def _combine(call: Call, axis: int, move: Move) -> Any:
    """A result whose rows come from several operands."""
    assert move.sources is not None
    on_edges, common = any(origin.on_edges for origin in call.origins), merged(call.origins)
    owners: Tensor | None = torch.empty_like(move.rows)
    for number, (x, origin) in enumerate(zip(call.operands, call.origins, strict=True)):
        own, mine = owners_of(origin, x.shape[axis], x.device), move.sources == number
        if own is None or owners is None:
            owners = None
        else:
            owners[mine] = own[move.rows[mine]]
    doubts = [origin.doubt for origin in call.origins if not origin.has_rows and origin.doubt]
    origin = Origin(axis=axis, content=common.content, on_edges=on_edges, fault=common.fault)
    origin = replace(origin, doubt=common.doubt or call.problem(_OTHER_ROWS))
    origin = with_owners(origin, None if doubts else owners)
    return call.emit(lambda *_: origin, move=move)


def _merge_axes(trace: Trace, call: Call) -> Any:
    """A reshape that merges the rows with another axis, as `x.view(-1, width)`, or parts them."""
    x, origin = call.operands[0], call.origins[0]
    if call.func not in rowwise.RESHAPES or origin.kind not in (Kind.NODES, Kind.PICKED):
        return NotImplemented
    owners = owners_of(origin, x.shape[origin.axis], x.device)
    if owners is None or not x.numel() or rowwise.find_rows(call, x, origin.axis) is not None:
        return NotImplemented
    shape, inner = rowwise.shape_after(call), math.prod(x.shape[origin.axis + 1 :])
    # The trailing axes that lie inside one row on both sides need not be written out.
    tails = (math.prod(shape[n:]) for n in range(len(shape) + 1))
    kept = next(n for n, tail in enumerate(tails) if inner % tail == 0)
    grid = owners[:, None].expand(-1, inner // math.prod(shape[kept:]))
    grid = grid.expand(*x.shape[: origin.axis], -1, -1).reshape(shape[:kept])
    for axis in range(kept):
        if (line := along(grid, axis)) is not None:
            moved = replace(origin, axis=axis, doubt=origin.doubt or call.problem(_OTHER_ROWS))
            return call.emit(lambda *_: with_owners(moved, line))  # noqa: B023
    if kept == 2 and origin.axis == 0 and len(owners) == grid.numel() and not origin.on_edges:
        doubt = origin.doubt or call.problem(_OTHER_ROWS)  # as in `to_dense_batch`
        padded = replace(origin, kind=Kind.PICKED, axis=1, owners=None, slots=grid, doubt=doubt)
        return call.emit(lambda *_: padded)
    return NotImplemented

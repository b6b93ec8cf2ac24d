"""Masks that are computed from the nodes. They decide a shape, which a cut may change."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.call import Call
from gnnscope.paths.engines.moves import constant_index
from gnnscope.paths.engines.nesting import replace_tensors
from gnnscope.paths.engines.origins import Kind, Origin
from gnnscope.paths.engines.steps import Step
from gnnscope.paths.engines.trace import Trace

_CHANGING_SHAPE = "a tensor's shape depends on computed values"


def by_computed_mask(trace: Trace, call: Call) -> Any:
    """The call's result, or `NotImplemented` if it is of another kind.

    `y[mask] = f(x[mask])` is recorded as `where(mask, f(x), y)`.
    """
    tape, x = trace.tape, call.operands[0]
    if any(origin.selection for origin in call.origins):
        return _put_back(trace, call) if call.name == "__setitem__" else _keep_selected(trace, call)
    masks = [t for t in call.operands[1:] if t.dtype == torch.bool and id(t) in tape.live]
    if call.name != "__getitem__" or not masks:
        return NotImplemented
    values = {id(mask): constant_index(trace, mask) for mask in masks}
    origin = Origin(from_edges=any(call.origin(mask).on_edges for mask in masks))
    known = {key: tape.note(value, origin) for key, value in values.items() if value is not None}
    if len(known) == len(values):
        key = replace_tensors(call.args[1], lambda part: known.get(id(part), part))
        return trace.dispatch(call.func, x, key)
    if not _is_node_mask(call):
        raise tape.refuse(_CHANGING_SHAPE)
    trace.require_check("rows that are chosen by a mask")
    source, doubt = tape.nodes_of(x), tape.problem(_CHANGING_SHAPE)
    selected = Origin(Kind.PICKED, 0, source.origin.content, doubt=doubt)
    return _relabelled(trace, x, source, replace(selected, selection=tape.live[id(masks[0])]))


def _keep_selected(trace: Trace, call: Call) -> Any:
    """Its rows stand for more than the model has, so they may not be counted or rearranged."""
    name = call.name.strip("_")
    if name in ("getitem", "cat", "index_select", "flip") or "scatter" in name or "index" in name:
        raise trace.tape.refuse(_CHANGING_SHAPE)
    return NotImplemented


def _put_back(trace: Trace, call: Call) -> Any:
    x, mask, value = call.args
    chosen = call.origin(value).selection if isinstance(value, Tensor) else None
    if not (chosen and _is_node_mask(call) and _is_same(trace, chosen, trace.tape.step_of(mask))):
        raise trace.tape.refuse(_CHANGING_SHAPE)
    step = trace.tape.step_of(value)
    whole = _relabelled(trace, value, step, Origin(Kind.NODES, 0, step.origin.content))
    mask = trace.dispatch(Tensor.reshape, mask, (-1, *[1] * (x.ndim - 1)))
    return call.returned(trace.dispatch(torch.where, mask, whole, x))


def _is_node_mask(call: Call) -> bool:
    x, mask = call.args[:2]
    is_mask = isinstance(mask, Tensor) and mask.dtype == torch.bool and mask.shape == x.shape[:1]
    return is_mask and call.origin(mask).kind is Kind.NODES


def _is_same(trace: Trace, a: Step, b: Step) -> bool:
    """Whether these are one mask, or one test written twice."""
    is_alike = (a.name, a.inputs) == (b.name, b.inputs)
    return a is b or (is_alike and torch.equal(trace.tape.evaluate(a), trace.tape.evaluate(b)))


def _relabelled(trace: Trace, like: Tensor, source: Step, origin: Origin) -> Tensor:
    step = Step("clone", torch.clone, (source,), (0,), size=len(like), origin=origin)
    return trace.tape.placeholder(trace.tape.add(step), like, like.shape)

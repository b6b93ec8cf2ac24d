"""Calls that reduce rows by an index: a hop, a degree, or the pooling of a graph's nodes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import aggr

from gnnscope.paths.engines.call import Call
from gnnscope.paths.engines.edge_lists import are_receivers
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.messages import Reduction, record_hop
from gnnscope.paths.engines.moves import along
from gnnscope.paths.engines.origins import Content, Ends, Kind, Origin, is_uniform
from gnnscope.paths.engines.row_calls import pooled
from gnnscope.paths.engines.trace import Trace

# These lay each receiver's messages out in a row, and then treat the receivers apart.
_DENSE = frozenset(
    {
        aggr.GraphMultisetTransformer,
        aggr.GRUAggregation,
        aggr.LCMAggregation,
        aggr.LSTMAggregation,
        aggr.MedianAggregation,
        aggr.MLPAggregation,
        aggr.PatchTransformerAggregation,
        aggr.QuantileAggregation,
        aggr.SetTransformerAggregation,
        aggr.SortAggregation,
    }
)
_OTHER_EDGES = (
    "sends values along edges that are not the data's edge_index. Store those edges in the data, "
    "and use them from there"
)
_LOOPS_ACROSS = (
    "sends along self-loops between two node types, which join unrelated nodes. Build the layer "
    "with add_self_loops=False"
)
_BACKWARD = (
    "sends messages against the direction of the edges. Store the reversed edges in the data, and "
    "send from edge_index[0] to edge_index[1]"
)


@dataclass(frozen=True)
class Scatter:
    """Row `n` of `values` goes into row `index[n]` of `start`, along `axis`."""

    start: Tensor
    axis: int
    index: Tensor
    values: Tensor
    how: str = "sum"
    include_self: bool = True


def scatter(trace: Trace, call: Call) -> Any:
    """The call's result, or `NotImplemented` if it is of another kind."""
    if (job := _read(trace, call)) is None:
        return NotImplemented
    index, values = call.origin(job.index), trace.tape.origin_of(job.values)
    if index.ends is not None and (result := _by_edges(trace, call, job, index.ends)) is not None:
        return result
    if not values.has_rows or values.axis != job.axis:
        return NotImplemented
    return _pool(trace, call, job.index, values)


def is_dense_aggregation(module: Module) -> bool:
    if type(module) not in _DENSE:
        return False
    # Rounding half to even would make a receiver's result depend on the edges before its own.
    rounds = getattr(module, "interpolation", None) == "nearest"
    reads_batch = any(getattr(m, "track_running_stats", True) is False for m in module.modules())
    return not (rounds or reads_batch)


def aggregate(trace: Trace, call: Call) -> Any:
    """A call of a dense aggregation's `forward`, with keywords as `Aggregation` passes them."""
    x, index, size = call.args[0], call.kwargs["index"], call.kwargs["dim_size"]
    if index is None or x.ndim != 2 or call.kwargs["dim"] % 2:
        return call.failed(call.problem(_OTHER_EDGES))
    if (ends := call.origin(index).ends) is None:
        return _pool(trace, call, index, call.origins[0])
    count = trace.graph.counts[ends.link.receiver]
    if (
        not are_receivers(ends)
        or size != count
        or len(call.operands) > 2 + (call.kwargs["ptr"] is not None)
    ):
        return call.failed(call.problem(_BACKWARD))
    longest = int(torch.bincount(index).max()) if len(index) else 1
    options = {k: v for k, v in call.kwargs.items() if k not in ("index", "ptr", "dim_size")}
    reduction = Reduction(
        partial(_padded, partial(call.func, **options), longest), runs_user_code=True
    )
    return record_hop(trace, x, 0, trace.edge_lists.link_into(index, ends, count), ends, reduction)


def _padded(forward: Callable[..., Tensor], longest: int, messages: Tensor, edges: Edges) -> Tensor:
    """Adds a spare receiver at each end, with as many messages as any in the real graph.

    An LSTM reads the padding too, and a quantile fails if the first or last receiver has none.
    """
    count, (index, order) = edges.num_receivers, edges.dst.sort(stable=True)
    blanks, spare = messages.new_zeros(longest, messages.shape[1]), index.new_zeros(longest)
    index = torch.cat([spare, index + 1, spare + count + 1])
    messages = torch.cat([blanks, messages[order], blanks])
    return forward(messages, index=index, dim_size=count + 2)[1:-1]


def _read(trace: Trace, call: Call) -> Scatter | None:
    name, first = call.name.strip("_"), call.operands[0]
    if name == "bincount":
        if call.origins[0].ends is None:
            return None
        weights, least = call.argument(1, "weights"), call.argument(2, "minlength", default=0)
        values = torch.ones_like(first, dtype=torch.long) if weights is None else weights
        size = max(least, int(first.max()) + 1 if len(first) else 0)
        return Scatter(values.new_zeros(size), 0, first, values)
    if name == "index_put" and call.argument(3, "accumulate") and len(call.operands) == 3:
        return Scatter(first, 0, call.operands[1], call.operands[2])
    if len(call.operands) != 3 or type(dim := call.argument(1, "dim")) is not int:
        return None
    index, values = call.argument(2, "index"), call.argument(3, "src", "source")
    job = Scatter(first, dim % max(1, first.ndim), index, values)
    if name in ("scatter_reduce", "index_reduce"):
        include_self = call.kwargs.get("include_self", True)
        return replace(job, how=call.argument(4, "reduce"), include_self=include_self)
    if name == "index_add" and (alpha := call.kwargs.get("alpha", 1)) != 1:
        return replace(job, values=trace.dispatch(Tensor.mul, values, alpha))
    adds = name == "scatter" and call.kwargs.get("reduce") == "add"
    return job if adds or name in ("scatter_add", "index_add") else None


def _by_edges(trace: Trace, call: Call, job: Scatter, ends: Ends) -> Any:
    tape, start, axis, values, index = trace.tape, job.start, job.axis, job.values, job.index
    if index.ndim > 1 and index.shape == values.shape:
        has_entries = index.numel() > 0
        codes = along(ends.codes, axis) if has_entries else index.new_empty(0)
        index = along(index, axis) if has_entries else index.new_empty(0)  # type: ignore[assignment]
        if codes is None or index is None:
            return None
        ends = Ends(ends.link, codes)
    shape = (*start.shape[:axis], *index.shape, *start.shape[axis + 1 :])
    if index.ndim != 1 or values.shape != shape:
        return None
    count, size = trace.graph.counts[ends.link.receiver], start.shape[axis]
    is_filled = id(start) not in tape.live and not tape.origin_of(start).doubt and is_uniform(start)
    if not are_receivers(ends) or not (size == count or (size < count and is_filled)):
        return _into_senders(trace, call, replace(job, index=index), ends)
    fill = start.flatten()[0].item() if is_filled and start.numel() else 0
    reduction = Reduction(
        partial(_reduce, job.how, job.include_self, fill),
        None if is_filled else start,
        is_sum=is_filled and fill == 0 and job.how == "sum",
    )
    link = trace.edge_lists.link_into(index, ends, count)
    out = record_hop(trace, values, axis, link, ends, reduction)
    return call.returned(
        out if size == count else trace.dispatch(Tensor.narrow, out, axis, 0, size)
    )


def _into_senders(trace: Trace, call: Call, job: Scatter, ends: Ends) -> Any:
    """An out-degree. It changes only for a receiver whose cut relation also leaves that node."""
    is_senders = not bool((ends.codes[ends.codes >= 0] & 1).any())
    values, size = trace.tape.origin_of(job.values), job.start.shape[job.axis]
    is_count = job.values.numel() == len(ends.codes) or is_uniform(job.values)
    if is_senders and is_count and not call.is_live and not values.has_rows:
        is_whole = size == trace.graph.counts[ends.link.sender]
        fits = is_whole or (size < trace.graph.counts[ends.link.sender] and is_uniform(job.start))
        if ends.link.sender == ends.link.receiver and fits and not are_receivers(ends):
            return _by_edges(trace, call, job, trace.edge_lists.reversed(ends))
        degrees = Origin(Kind.NODES if is_whole else Kind.FREE, job.axis, Content.DEGREE)
        return call.emit(lambda *_: replace(degrees, fault=values.fault))
    has_loops = ends.link.sender != ends.link.receiver and bool((ends.codes < 0).any())
    fault = call.problem(_BACKWARD if is_senders else _LOOPS_ACROSS if has_loops else _OTHER_EDGES)
    fault.goes_backward = is_senders
    return call.failed(fault)


def _pool(trace: Trace, call: Call, index: Tensor, values: Origin) -> Any:
    """A statistic for each group of nodes, where the data says which group each node is in."""
    groups = call.origin(index)
    is_one_group = id(index) not in trace.tape.live and is_uniform(index)
    same_rows = groups.kind is values.kind and (
        values.kind is Kind.NODES
        or (
            not (groups.owners is None or values.owners is None)
            and torch.equal(groups.owners, values.owners)
        )
    )
    if (same_rows or is_one_group) and not values.on_edges:
        return call.emit(lambda _, out: pooled(trace, call, out[:, None] if out.ndim == 1 else out))
    fault = call.problem(_OTHER_EDGES)
    fault.in_readout = values.kind is Kind.NODES and not groups.from_edges
    return call.failed(fault)


def _reduce(
    how: str, include_self: bool, fill: float, messages: Tensor, edges: Edges, *start: Tensor
) -> Tensor:
    if start:
        out = start[0].clone(memory_format=torch.contiguous_format)
    else:
        out = messages.new_full((edges.num_receivers, *messages.shape[1:]), fill)
    index = edges.dst.view(-1, *[1] * (messages.ndim - 1)).expand_as(messages)
    return out.scatter_reduce_(0, index, messages, how, include_self=include_self)

"""What several rules ask about a call."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch_geometric.nn import aggr

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.trace import Trace

_REDUCTIONS = {aggr.SumAggregation: "sum", aggr.MeanAggregation: "mean", aggr.MaxAggregation: "max"}


def reduction_of(layer: Any) -> str | None:
    return _REDUCTIONS.get(type(layer.aggr_module)) if layer.flow == "source_to_target" else None


def plain_pair(trace: Trace, x: Any, edge_index: Any) -> tuple[Tensor, Tensor] | None:
    """Senders and receivers, if both are matrices and the edges carry no weights of their own."""
    link = trace.link(edge_index)
    pair = (x, x) if isinstance(x, Tensor) and link.sender == link.receiver else x
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return None
    if not all(isinstance(t, Tensor) and t.ndim == 2 and t.is_floating_point() for t in pair):
        return None
    if link.values is not None and (link.has_self_edges or bool((link.values != 1).any())):
        return None
    return pair[0], pair[1]


def is_constant(trace: Trace, tensor: Tensor | None) -> bool:
    return id(tensor) not in trace.tape.live


def aggregate_and_map(
    reduction: str, weight: Tensor | None = None, edge_weight: Tensor | None = None
) -> Callable[[Tensor, None, Edges], Tensor]:
    """A hop that aggregates and applies a linear map, in whichever order is cheaper."""

    def aggregate(x: Tensor, edges: Edges) -> Tensor:
        if reduction == "max":
            return edges.max(x)
        weights = None if edge_weight is None else edges.take(edge_weight.view(-1))
        return edges.sum(x, weights) if reduction == "sum" else edges.mean(x, weights)

    def hop(x: Tensor, _: None, edges: Edges) -> Tensor:
        if weight is None:
            return aggregate(x, edges)
        if len(edges) == 0:
            return x.new_zeros(edges.num_receivers, len(weight))
        width_out, width_in = weight.shape
        map_first = edges.num_senders * weight.numel() + 8 * len(edges) * width_out
        map_last = edges.num_receivers * weight.numel() + 8 * len(edges) * width_in
        if reduction != "max" and map_first < map_last:
            return aggregate(dense.linear(x, weight), edges)
        return dense.linear(aggregate(x, edges), weight)

    return hop

"""What several rules ask about a call."""

from typing import Any

from torch import Tensor
from torch_geometric.nn import aggr

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.trace import Trace

EDGE_COST = 8  # of a number that crosses an edge, in multiplications of a dense product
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


def aggregate(
    trace: Trace,
    senders: Tensor,
    edge_index: Tensor,
    reduction: str,
    weight: Tensor | None = None,
    edge_weight: Tensor | None = None,
) -> Tensor:
    """A hop that reduces the senders and applies a linear map, in whichever order is cheaper."""

    def prepare(x: Tensor, edges: Edges) -> tuple[Tensor, Tensor | None]:
        if weight is None or reduction == "max":
            return x, weight
        width_out, width_in = weight.shape
        map_first = edges.num_senders * weight.numel() + EDGE_COST * len(edges) * width_out
        map_last = edges.num_receivers * weight.numel() + EDGE_COST * len(edges) * width_in
        return (dense.linear(x, weight), None) if map_first <= map_last else (x, weight)

    def reduce(sent: tuple[Tensor, Tensor | None], _: None, edges: Edges) -> Tensor:
        x, weight_left = sent
        if len(edges) == 0:
            return dense.zeros(
                x, edges.num_receivers, x.shape[1] if weight is None else len(weight)
            )
        weights = None if edge_weight is None else edges.take(edge_weight.view(-1))
        out = edges.max(x) if reduction == "max" else getattr(edges, reduction)(x, weights)
        return out if weight_left is None else dense.linear(out, weight_left)

    return trace.hop(reduce, senders, None, edge_index, prepare=prepare)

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
    reduction = _REDUCTIONS.get(type(layer.aggr_module))
    # A sparse product goes by the name, and an edge list by the module.
    names = reduction, str(layer.aggr_module), "add" if reduction == "sum" else None
    return reduction if layer.aggr in names else None


def matrix_pair(trace: Trace, x: Any, edge_index: Any) -> tuple[Tensor, Tensor] | None:
    """Senders and receivers, if both are matrices."""
    link = trace.link(edge_index)
    pair = (x, x) if isinstance(x, Tensor) and link.sender == link.receiver else x
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return None
    if not all(isinstance(t, Tensor) and t.ndim == 2 and t.is_floating_point() for t in pair):
        return None
    return pair[0], pair[1]


def plain_pair(
    trace: Trace, x: Any, edge_index: Any, size: Any = None
) -> tuple[Tensor, Tensor] | None:
    """As `matrix_pair`, if the edges carry no weights of their own and `size` says nothing new."""
    pair, values = matrix_pair(trace, x, edge_index), trace.link(edge_index).values
    with trace.tape.pause():
        if pair is None or (values is not None and (values.ndim > 1 or bool((values != 1).any()))):
            return None
        return pair if size is None or tuple(size) == tuple(map(len, pair)) else None


def are_weights(trace: Trace, edge_weight: Tensor | None, edge_index: Tensor) -> bool:
    """Whether these are no weights, or one for each edge that no cut can change."""
    fits = edge_weight is None or edge_weight.shape == (len(trace.link(edge_index)),)
    return fits and trace.tape.is_constant(edge_weight)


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

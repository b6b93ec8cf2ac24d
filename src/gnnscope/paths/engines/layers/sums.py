"""Rules for layers that sum, average or take the maximum of their senders."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.layers.common import (
    aggregate,
    is_constant,
    plain_pair,
    reduction_of,
)
from gnnscope.paths.engines.trace import Trace, unchanged


def sage(trace: Trace, layer: Any, x: Any, edge_index: Tensor, size: Any = None) -> Any:
    pair, reduction = plain_pair(trace, x, edge_index), reduction_of(layer)
    if pair is None or reduction is None:
        return NotImplemented
    senders = layer.lin(pair[0]).relu() if layer.project else pair[0]
    out = aggregate(trace, senders, edge_index, reduction, layer.lin_l.weight)
    if layer.root_weight:
        out = out + F.linear(pair[1], layer.lin_r.weight, layer.lin_l.bias)
    elif layer.lin_l.bias is not None:
        out = out + layer.lin_l.bias
    return F.normalize(out, p=2.0, dim=-1) if layer.normalize else out


def graph_conv(
    trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_weight: Any = None, size: Any = None
) -> Any:
    pair, reduction = plain_pair(trace, x, edge_index), reduction_of(layer)
    if pair is None or reduction is None or not is_constant(trace, edge_weight):
        return NotImplemented
    if edge_weight is not None and (reduction == "max" or edge_index.layout != torch.strided):
        return NotImplemented
    own = F.linear(pair[1], layer.lin_root.weight, layer.lin_rel.bias)
    return aggregate(trace, pair[0], edge_index, reduction, layer.lin_rel.weight, edge_weight) + own


def gin(trace: Trace, layer: Any, x: Any, edge_index: Tensor, size: Any = None) -> Any:
    pair, reduction = plain_pair(trace, x, edge_index), reduction_of(layer)
    if pair is None or reduction is None:
        return NotImplemented
    gathered = aggregate(trace, pair[0], edge_index, reduction)
    return layer.nn(gathered + (1 + layer.eps) * pair[1])


def gcn(trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_weight: Any = None) -> Any:
    usable = isinstance(x, Tensor) and plain_pair(trace, x, edge_index) is not None
    if not usable or reduction_of(layer) != "sum" or not is_constant(trace, edge_weight):
        return NotImplemented
    if edge_index.layout != torch.strided and (edge_weight is not None or layer.improved):
        return NotImplemented
    h = layer.lin(x)
    if layer.normalize:
        out = _normalised(trace, layer, h, edge_index, edge_weight)
    else:
        out = aggregate(trace, h, edge_index, "sum", None, edge_weight)
    return out if layer.bias is None else out + layer.bias


def _normalised(
    trace: Trace, layer: Any, h: Tensor, edge_index: Tensor, edge_weight: Tensor | None
) -> Tensor:
    """A sender keeps its intact degree. A receiver's degree counts the edges that are left."""
    link = trace.link(edge_index)
    weights = h.new_ones(len(link)) if edge_weight is None else edge_weight.view(-1)
    # PyG applies `improved` only to weighted edges.
    fill = 2.0 if layer.improved and edge_weight is not None else 1.0
    loops = h.new_full((len(h),), fill * layer.add_self_loops)
    if layer.add_self_loops:
        # A self-edge takes the place of the layer's own loop, and like it is no hop.
        loops[link.dst[link.is_self_edge]] = weights[link.is_self_edge]
        edge_index = trace.without_self_edges(edge_index)
    kept = trace.link(edge_index)
    degrees = loops.index_add(0, kept.dst, weights if kept.ids is None else weights[kept.ids])

    def spread(sent: Tensor, own: tuple[Tensor, Tensor], edges: Edges) -> Tensor:
        (mine, loop), arriving = own, edges.take(weights)
        scale = _inverse_root(loop.index_add(0, edges.dst, arriving))
        return edges.sum(sent, arriving).addcmul_(mine, scale * loop[:, None]).mul_(scale)

    return trace.hop(spread, h * _inverse_root(degrees), (h, loops), edge_index, prepare=unchanged)


def _inverse_root(degrees: Tensor) -> Tensor:
    return degrees.rsqrt().masked_fill_(degrees == 0, 0)[:, None]

"""Rules for layers that sum, average or take the maximum of their senders."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.engines.layers.common import (
    aggregate,
    are_weights,
    plain_pair,
    reduction_of,
)
from gnnscope.paths.engines.trace import Trace


def sage(trace: Trace, layer: Any, x: Any, edge_index: Tensor, size: Any = None) -> Any:
    pair, reduction = plain_pair(trace, x, edge_index, size), reduction_of(layer)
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
    pair, reduction = plain_pair(trace, x, edge_index, size), reduction_of(layer)
    if pair is None or reduction is None or not are_weights(trace, edge_weight, edge_index):
        return NotImplemented
    if edge_weight is not None and (reduction == "max" or edge_index.layout != torch.strided):
        return NotImplemented
    own = F.linear(pair[1], layer.lin_root.weight, layer.lin_rel.bias)
    return aggregate(trace, pair[0], edge_index, reduction, layer.lin_rel.weight, edge_weight) + own


def gin(trace: Trace, layer: Any, x: Any, edge_index: Tensor, size: Any = None) -> Any:
    pair, reduction = plain_pair(trace, x, edge_index, size), reduction_of(layer)
    if pair is None or reduction is None:
        return NotImplemented
    gathered = aggregate(trace, pair[0], edge_index, reduction)
    return layer.nn(gathered + (1 + layer.eps) * pair[1])

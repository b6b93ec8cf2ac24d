"""The rule for `RGCNConv` and `FastRGCNConv`: one hop for each value of `edge_type`."""

from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.layers.common import aggregate, plain_pair, reduction_of
from gnnscope.paths.engines.trace import Trace


def rgcn(trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_type: Any = None) -> Any:
    reduction, link = reduction_of(layer), trace.link(edge_index)
    is_flat = link.key is None and edge_type is not None
    if not is_flat or edge_type is not trace.graph.data.get("edge_type") or reduction is None:
        return NotImplemented
    pair = plain_pair(trace, x, edge_index)
    if (x is not None and pair is None) or edge_index.layout != torch.strided:
        return NotImplemented
    weight = layer.weight
    if layer.num_bases is not None:
        weight = (layer.comp @ weight.flatten(1)).view(-1, *weight.shape[1:])
    terms = []
    for relation, edges in list(trace.split(edge_index).items())[: layer.num_relations]:
        matrix = (
            weight[relation] if layer.num_blocks is None else torch.block_diag(*weight[relation])
        )
        if pair is None:  # without features, a node sends its own row of the weight
            terms.append(aggregate(trace, matrix, edges, reduction))
        else:
            terms.append(aggregate(trace, pair[0], edges, reduction, matrix.T))
    out = trace.total(terms)
    if layer.root is not None:
        out = out + (layer.root if pair is None else pair[1] @ layer.root)
    return out if layer.bias is None else out + layer.bias

"""The rule for `RGCNConv` and `FastRGCNConv`: one hop for each value of `edge_type`."""

from functools import partial
from typing import Any

import torch
import torch_geometric
from torch import Tensor
from torch_geometric.nn import FastRGCNConv
from torch_geometric.utils import scatter

from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.layers.common import aggregate, plain_pair, reduction_of
from gnnscope.paths.engines.trace import Trace


def rgcn(trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_type: Any = None) -> Any:
    reduction, pair = reduction_of(layer), plain_pair(trace, x, edge_index)
    is_fast = isinstance(layer, FastRGCNConv)
    if reduction is None or (is_fast and reduction == "max") or isinstance(x, list):
        return NotImplemented
    if pair is None and (x is not None or layer.num_blocks is not None):
        return NotImplemented
    with trace.tape.pause():
        if not _are_the_relations(trace, edge_index, edge_type):
            return NotImplemented
        is_joint = pair is not None and not is_fast and _reduces_jointly(layer, edge_type)
        if is_joint and layer.is_sorted and bool((edge_type[1:] < edge_type[:-1]).any()):
            return NotImplemented
    if pair is not None and is_joint and reduction != "sum":
        joint = partial(_joint, layer.weight, edge_type, reduction)
        return _plus_own(layer, trace.hop(joint, pair[0], None, edge_index), pair)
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
    return _plus_own(layer, trace.total(terms), pair)


def _are_the_relations(trace: Trace, edge_index: Tensor, edge_type: Any) -> bool:
    link = trace.link(edge_index)
    if link.key is not None or link.values is not None or not isinstance(edge_type, Tensor):
        return False
    kinds = torch.zeros_like(link.src) if link.kinds is None else link.kinds
    return trace.tape.is_constant(edge_type) and torch.equal(edge_type.long(), kinds)


def _reduces_jointly(layer: Any, edge_type: Tensor) -> bool:
    """With pyg-lib, PyG picks by the graph's size a kernel that reduces all relations at once."""
    if not torch_geometric.typing.WITH_SEGMM or layer.num_bases or layer.num_blocks:
        return False
    if (chosen := torch_geometric.backend.use_segment_matmul) is not None:
        return chosen
    largest = int(torch.bincount(edge_type, minlength=layer.num_relations).max())
    sizes = layer.num_relations, largest, *layer.weight.shape[1:]
    return torch_geometric.backend.use_segment_matmul_heuristic(*sizes)


def _joint(
    weight: Tensor, edge_type: Tensor, reduction: str, x: Tensor, _: None, edges: Edges
) -> Tensor:
    kinds, order = edges.take(edge_type).sort(stable=True)
    groups = x[edges.src[order]].split(torch.bincount(kinds, minlength=len(weight)).tolist())
    messages = torch.cat([group @ matrix for group, matrix in zip(groups, weight, strict=True)])
    return scatter(messages, edges.dst[order], 0, edges.num_receivers, reduction)


def _plus_own(layer: Any, out: Tensor, pair: tuple[Tensor, Tensor] | None) -> Tensor:
    if layer.root is not None:
        out = out + (layer.root if pair is None else pair[1] @ layer.root)
    return out if layer.bias is None else out + layer.bias

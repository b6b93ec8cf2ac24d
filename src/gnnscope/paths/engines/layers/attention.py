"""Rules for layers that weigh their senders by attention."""

import math
from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn.attention import PerformerAttention
from torch_geometric.utils import to_dense_batch

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.layers.common import plain_pair, reduction_of
from gnnscope.paths.engines.trace import Trace, unchanged


def gat(
    trace: Trace,
    layer: Any,
    x: Any,
    edge_index: Tensor,
    edge_attr: Any = None,
    size: Any = None,
    return_attention_weights: Any = None,
) -> Any:
    pair = _gat_pair(trace, layer, x, edge_index, edge_attr, size)
    if pair is None or return_attention_weights:
        return NotImplemented
    lin_src, lin_dst = layer.lin or layer.lin_src, layer.lin or layer.lin_dst
    values = lin_src(pair[0]).view(-1, layer.heads, layer.out_channels)
    sent = values, F.linear(pair[0], _scorer(lin_src.weight, layer.att_src))
    own_scores = F.linear(pair[1], _scorer(lin_dst.weight, layer.att_dst))
    slope = layer.negative_slope
    if layer.add_self_loops:
        out, mass = _additive(trace, sent, own_scores, trace.without_self_edges(edge_index), slope)
        out = _with_loops(trace, out, values, mass, F.leaky_relu(sent[1] + own_scores, slope))
    else:
        out, _ = _additive(trace, sent, own_scores, edge_index, slope)
    return _gat_output(layer, out, pair[1])


def gat_v2(
    trace: Trace,
    layer: Any,
    x: Any,
    edge_index: Tensor,
    edge_attr: Any = None,
    return_attention_weights: Any = None,
) -> Any:
    pair = _gat_pair(trace, layer, x, edge_index, edge_attr)
    if pair is None or return_attention_weights:
        return NotImplemented
    heads, slope = layer.heads, layer.negative_slope
    scorer = torch.block_diag(*layer.att[0])
    values, own = layer.lin_l(pair[0]), layer.lin_r(pair[1])

    def attend(values: Tensor, own: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        pattern = edges.by_heads(1)
        pairs = values.index_select(0, pattern.columns).add_(own.index_select(0, pattern.rows))
        weights, mass = pattern.softmax(F.linear(F.leaky_relu_(pairs, slope), scorer))
        by_head = zip(values.chunk(heads, dim=1), weights.T.contiguous(), strict=True)
        return torch.stack([pattern.sum(*head) for head in by_head], dim=1), mass

    if not layer.add_self_loops:
        return _gat_output(layer, trace.hop(attend, values, own, edge_index)[0], pair[1])
    out, mass = trace.hop(attend, values, own, trace.without_self_edges(edge_index))
    loop_mass = F.linear(F.leaky_relu(values + own, slope), scorer)
    out = _with_loops(trace, out, values.view(-1, heads, layer.out_channels), mass, loop_mass)
    return _gat_output(layer, out, pair[1])


def transformer(
    trace: Trace,
    layer: Any,
    x: Any,
    edge_index: Tensor,
    edge_attr: Any = None,
    return_attention_weights: Any = None,
) -> Any:
    pair = plain_pair(trace, x, edge_index)
    plain = edge_attr is None and layer.lin_edge is None and return_attention_weights is None
    if pair is None or reduction_of(layer) != "sum" or not plain:
        return NotImplemented
    shape = -1, layer.heads, layer.out_channels
    sent = layer.lin_key(pair[0]).view(shape), layer.lin_value(pair[0]).view(shape)
    queries = layer.lin_query(pair[1]).view(shape) / math.sqrt(layer.out_channels)
    out, _ = trace.hop(dot_product, sent, queries, edge_index, prepare=unchanged)
    out = out.flatten(1) if layer.concat else out.mean(dim=1)
    if not layer.root_weight:
        return out
    own = layer.lin_skip(pair[1])
    if layer.lin_beta is None:
        return out + own
    beta = layer.lin_beta(torch.cat([out, own, out - own], dim=-1)).sigmoid()
    return beta * own + (1 - beta) * out


def han(
    trace: Trace,
    layer: Any,
    x_dict: Mapping[str, Tensor],
    edge_index_dict: Mapping[Any, Tensor],
    return_semantic_attention_weights: bool = False,
) -> Any:
    if reduction_of(layer) != "sum" or any(x.ndim != 2 for x in x_dict.values()):
        return NotImplemented
    shape = -1, layer.heads, layer.out_channels // layer.heads
    h = {node_type: layer.proj[node_type](x).view(shape) for node_type, x in x_dict.items()}
    arriving: dict[str, list[tuple[Tensor, Tensor]]] = {node_type: [] for node_type in x_dict}
    for (sender, name, receiver), edge_index in edge_index_dict.items():
        key = "__".join((sender, name, receiver))
        sent = h[sender], (h[sender] * layer.lin_src[key]).sum(dim=-1)
        own_scores = (h[receiver] * layer.lin_dst[key]).sum(dim=-1)
        out, _ = _additive(trace, sent, own_scores, edge_index, layer.negative_slope)
        arriving[receiver].append((edge_index, out.flatten(1).relu()))
    outs: dict[str, Tensor | None] = dict.fromkeys(x_dict)
    shares: dict[str, Tensor | None] = dict.fromkeys(x_dict)
    for node_type, parts in arriving.items():
        if parts:
            scores = [(layer.q * layer.k_lin(out).tanh().mean(0)).sum() for _, out in parts]
            share = shares[node_type] = torch.stack(scores).softmax(dim=0)
            outs[node_type] = trace.total([out * share[n] for n, (_, out) in enumerate(parts)])
            for n, (edge_index, _) in enumerate(parts):
                trace.note_attention(edge_index, share[n])
    return (outs, shares) if return_semantic_attention_weights else outs


def gps(
    trace: Trace, layer: Any, x: Tensor, edge_index: Any, batch: Any = None, **more: Any
) -> Any:
    """Its attention among all the nodes of a graph is a statistic, and no hop."""
    if x.ndim != 2 or type(layer.attn) not in (torch.nn.MultiheadAttention, PerformerAttention):
        return NotImplemented

    def attend(x: Tensor, batch: Tensor | None = None) -> Tensor:
        h, mask = to_dense_batch(x, batch)
        if isinstance(layer.attn, PerformerAttention):
            return layer.attn(h, mask=mask)[mask]
        return layer.attn(h, h, h, key_padding_mask=~mask, need_weights=False)[0][mask]

    def normed(norm: Any, h: Tensor) -> Tensor:
        keywords = {"batch": batch} if layer.norm_with_batch else {}
        return h if norm is None else norm(h, **keywords)

    out = normed(layer.norm2, trace.statistic(attend, x, *[batch] * (batch is not None)) + x)
    if layer.conv is not None:
        out = out + normed(layer.norm1, layer.conv(x, edge_index, **more) + x)
    return normed(layer.norm3, out + layer.mlp(out))


def dot_product(sent: tuple[Tensor, ...], queries: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
    """Attention over `[nodes, heads, width]` tensors: the output, and its log-sum-exp."""
    (keys, values), pattern = sent, edges.by_heads(queries.shape[1])
    weights, mass = pattern.softmax(pattern.dot(queries.flatten(0, 1), keys.flatten(0, 1)))
    out = pattern.sum(values.flatten(0, 1), weights)
    return out.view(len(queries), *values.shape[1:]), mass.view(queries.shape[:2])


def merge(outs: tuple[Tensor, ...], masses: tuple[Tensor, ...]) -> Tensor:
    """Attention over the union of several sets of senders, from the attention over each."""
    if len(outs) == 1:
        return outs[0]
    shares = torch.stack(masses).softmax(dim=0).to(outs[0].dtype)
    return dense.weighted_sum(outs, shares[..., None])


def _gat_pair(
    trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_attr: Any, size: Any = None
) -> tuple[Tensor, Tensor] | None:
    link = trace.link(edge_index)
    # GATv2Conv rejects attributes that it has no weights for, and GATConv ignores them.
    reads_edges = edge_attr is not None and (layer.lin_edge is not None or hasattr(layer, "att"))
    loops_across = layer.add_self_loops and link.sender != link.receiver
    if reduction_of(layer) != "sum" or reads_edges or loops_across:
        return None
    return plain_pair(trace, x, edge_index, size)


def _with_loops(trace: Trace, out: Tensor, own: Tensor, mass: Tensor, own_mass: Tensor) -> Tensor:
    return trace.rows(lambda *t: merge(t[:2], t[2:]), out, own, mass, own_mass.to(mass.dtype))


def _gat_output(layer: Any, heads: Tensor, x: Tensor) -> Tensor:
    out = heads.flatten(1) if layer.concat else heads.mean(dim=1)
    out = out if layer.res is None else out + layer.res(x)
    return out if layer.bias is None else out + layer.bias


def _scorer(weight: Tensor, attention: Tensor) -> Tensor:
    """One map from a layer's input to its attention scores, which skips the wide step between."""
    return (weight.view(*attention.shape[1:], -1) * attention[0, :, :, None]).sum(dim=1)


def _additive(
    trace: Trace, sent: tuple[Tensor, Tensor], own_scores: Tensor, edge_index: Tensor, slope: float
) -> tuple[Tensor, Tensor]:
    """GAT's attention over (values, scores) of the senders: the output, and its log-sum-exp."""

    def attend(sent: tuple[Tensor, Tensor], own: Tensor, edges: Edges) -> tuple[Tensor, Tensor]:
        values, scores = sent
        pattern = edges.by_heads(own.shape[1])
        pairs = scores.flatten().index_select(0, pattern.columns)
        pairs += own.flatten().index_select(0, pattern.rows)
        weights, mass = pattern.softmax(F.leaky_relu_(pairs, slope))
        out = pattern.sum(values.flatten(0, 1), weights)
        return out.view(len(own), *values.shape[1:]), mass.view(own.shape)

    return trace.hop(attend, sent, own_scores, edge_index, prepare=unchanged)

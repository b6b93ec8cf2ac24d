"""The rule for `HGTConv`: one hop for each relation, merged by their log-sum-exps."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.index import index2ptr

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.layers.attention import dot_product, merge
from gnnscope.paths.engines.layers.common import EDGE_COST, reduction_of
from gnnscope.paths.engines.sparse import NO_SCORE
from gnnscope.paths.engines.trace import Trace

OUT_OF_ORDER = (
    "HGTConv is given its relations in another order than its metadata's, so PyG applies some "
    "relations' weights to others. gnnscope explains the function that the model really computes. "
    "To use the weights as meant, order edge_index_dict like the metadata, and retrain."
)


def hgt(
    trace: Trace, layer: Any, x_dict: Mapping[str, Tensor], edge_index_dict: Mapping[Any, Tensor]
) -> Any:
    if reduction_of(layer) != "sum" or any(x.ndim != 2 for x in x_dict.values()):
        return NotImplemented
    with trace.tape.pause():
        slots = _weight_slots(layer, x_dict, edge_index_dict)
    if is_out_of_order(layer, edge_index_dict):
        trace.notes.append(OUT_OF_ORDER)
        trace.require_check("HGTConv's relations out of order")
    width, outs = layer.out_channels, {}
    for node_type in layer.kqv_lin.lins:
        if node_type not in x_dict or node_type not in layer.dst_node_types:
            continue
        x, lin = x_dict[node_type], layer.kqv_lin.lins[node_type]
        queries = trace.rows(partial(_queries, lin, layer.heads), x)
        incoming = {key: index for key, index in edge_index_dict.items() if key[2] == node_type}
        parts = []
        for key, edge_index in incoming.items():
            hop = _Relation(layer, key, slots[key])
            parts.append(trace.hop(hop, x_dict[key[0]], queries, edge_index, prepare=hop.prepare))
        messages, masses = [out for out, _ in parts], [mass for _, mass in parts]
        skip = layer.skip[node_type].sigmoid() if x.shape[-1] == width else None
        finish = _Output(layer.out_lin.lins[node_type], skip)
        outs[node_type] = trace.rows(finish, x, *messages, *masses)
        for n, edge_index in enumerate(incoming.values()):
            trace.note_attention(edge_index, trace.rows(partial(_share, n), *masses))
    return outs


def is_out_of_order(layer: Any, edge_index_dict: Mapping[Any, Any]) -> bool:
    order = [layer.edge_types_map[key] for key in edge_index_dict]
    return order != sorted(order)


def _weight_slots(
    layer: Any, x_dict: Mapping[str, Tensor], edge_index_dict: Mapping[Any, Tensor]
) -> dict[Any, list[int]]:
    """For each relation and head, which of the layer's relation weights PyG applies."""
    keys, heads, count = list(edge_index_dict), layer.heads, len(layer.edge_types)
    meant = [head * count + layer.edge_types_map[key] for head in range(heads) for key in keys]
    used = meant
    if is_out_of_order(layer, edge_index_dict):
        # HeteroLinear takes its type vector for sorted, and lets later ranges overwrite earlier.
        sizes = torch.tensor([len(x_dict[key[0]]) for key in keys] * heads)
        types = torch.tensor(meant).repeat_interleave(sizes).to(layer.k_rel.weight.device)
        bounds = index2ptr(types, heads * count).tolist()
        used = [
            max((n for n in range(heads * count) if bounds[n] <= row < bounds[n + 1]), default=0)
            for row in (sizes.cumsum(0) - sizes).tolist()
        ]
    return {key: used[n :: len(keys)] for n, key in enumerate(keys)}


def _queries(lin: Any, heads: int, x: Tensor) -> Tensor:
    return dense.linear(x, lin.weight.chunk(3)[1], lin.bias.chunk(3)[1]).view(len(x), heads, -1)


def _share(position: int, *masses: Tensor) -> Tensor:
    return torch.stack(masses).softmax(dim=0)[position] * (masses[position] > NO_SCORE)


class _Relation:
    """Attention over one relation, with the layer's chain of linear maps folded into one."""

    def __init__(self, layer: Any, key: tuple[str, str, str], slots: list[int]) -> None:
        self._layer, self._key, self._slots = layer, key, slots

    def prepare(self, x: Tensor, edges: Edges) -> tuple[Tensor, ...]:
        """The senders' keys and values, or the raw senders where they far outnumber receivers."""
        heads, width = self._layer.heads, self._layer.out_channels // self._layer.heads
        per_node, per_edge = heads * width * x.shape[1], EDGE_COST * len(edges) * heads
        map_senders = len(x) * per_node + per_edge * width
        map_receivers = heads * edges.num_receivers * per_node + per_edge * x.shape[1]
        if len(edges) == 0 or map_receivers < map_senders:
            return (x.contiguous(),)
        return tuple(
            dense.linear(x, weight.flatten(0, 1), bias.flatten()).view(len(x), heads, width)
            for weight, bias in self._maps
        )

    def __call__(
        self, sent: tuple[Tensor, ...], queries: Tensor, edges: Edges
    ) -> tuple[Tensor, Tensor]:
        (count, heads, width), x = queries.shape, sent[0]
        if len(edges) == 0:
            precise = torch.promote_types(x.dtype, torch.float32)
            mass = x.new_full((count, heads), NO_SCORE, dtype=precise)
            return dense.zeros(queries, count, heads, width), mass
        if len(sent) == 2:
            return dot_product(sent, queries, edges)
        # Attend to the raw senders, and map only the result.
        (key_map, key_bias), (value_map, value_bias) = self._maps
        pattern = edges.by_heads(heads, shared_senders=True)
        probes = dense.linear(queries.flatten(1), torch.block_diag(*key_map.mT))
        weights, mass = pattern.softmax(pattern.dot(probes.view(count * heads, -1), x))
        mass = mass.view(count, heads)
        gathered = pattern.sum(x, weights).view(count, -1)
        out = dense.linear(gathered, torch.block_diag(*value_map)).view(count, heads, width)
        out.addcmul_((mass > NO_SCORE).to(x.dtype)[..., None], value_bias)
        return out, mass + (queries * key_bias).sum(dim=-1)

    @cached_property
    def _maps(self) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Weights `[heads, width, inputs]` and biases `[heads, width]`, for keys and values."""
        layer = self._layer
        lin, heads = layer.kqv_lin.lins[self._key[0]], layer.heads
        width = layer.out_channels // heads
        affine = torch.cat([lin.weight, lin.bias[:, None]], dim=1).view(3, heads, width, -1)
        scale = layer.p_rel["__".join(self._key)].view(heads, 1, 1) / math.sqrt(width)
        keys = layer.k_rel.weight[self._slots].mT @ affine[0] * scale
        values = layer.v_rel.weight[self._slots].mT @ affine[2]
        return (keys[..., :-1].contiguous(), keys[..., -1].contiguous()), (
            values[..., :-1].contiguous(),
            values[..., -1].contiguous(),
        )


class _Output:
    def __init__(self, lin: Any, skip: Tensor | None) -> None:
        self._weight = lin.weight if skip is None else lin.weight * skip
        self._bias = lin.bias if skip is None else lin.bias * skip
        self._kept = 0.0 if skip is None else float(1 - skip)

    def __call__(self, x: Tensor, *parts: Tensor) -> Tensor:
        half = len(parts) // 2
        if parts:
            gathered = merge(parts[:half], parts[half:]).flatten(1)
        else:
            gathered = x.new_zeros(len(x), len(self._weight))
        out = dense.linear(F.gelu(gathered), self._weight, self._bias)
        return out.add_(x, alpha=self._kept) if self._kept else out

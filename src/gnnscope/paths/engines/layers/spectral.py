"""Rules for layers that multiply by a degree-normalised adjacency, once or many times."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.layers.common import aggregate, is_constant, plain_pair, reduction_of
from gnnscope.paths.engines.trace import Trace, unchanged

Spread = Callable[[Tensor], Tensor]  # one product with the adjacency


def _by_spreading(body: Callable[[Any, Tensor, Spread], Tensor]) -> Callable[..., Any]:
    """The rule of a layer that calls `gcn_norm`, from what it does with the result."""

    @wraps(body)
    def rule(trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_weight: Any = None) -> Any:
        if not _is_plain(trace, layer, x, edge_index, edge_weight):
            return NotImplemented
        if getattr(layer, "normalize", True):
            return body(layer, x, _normalised(trace, layer, x, edge_index, edge_weight))
        summed = partial(aggregate, trace, edge_index=edge_index, reduction="sum")
        return body(layer, x, partial(summed, edge_weight=edge_weight))

    return rule


@_by_spreading
def gcn(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    return _plus(spread(layer.lin(x)), layer.bias)


@_by_spreading
def appnp(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    out, restart = x, layer.alpha * x
    for _ in range(layer.K):
        out = spread(out) * (1 - layer.alpha) + restart
    return out


@_by_spreading
def sg(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    out = F.linear(x, layer.lin.weight)  # commutes with the hops, and is usually far narrower
    for _ in range(layer.K):
        out = spread(out)
    return _plus(out, layer.lin.bias)


@_by_spreading
def ssg(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    own, *powers = _powers(F.linear(x, layer.lin.weight), spread, layer.K)
    share = (1 - layer.alpha) / max(1, layer.K)
    return _plus(sum((share * power for power in powers), layer.alpha * own), layer.lin.bias)


@_by_spreading
def tag(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    return _mapped_sum(layer, _powers(x, spread, len(layer.lins) - 1))


@_by_spreading
def mix_hop(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    powers = _powers(x, spread, max(layer.powers))
    return _plus(torch.cat([layer.lins[p](powers[p]) for p in layer.powers], dim=-1), layer.bias)


@_by_spreading
def arma(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    def stack(k: int) -> Tensor:
        out = x
        for t in range(layer.num_layers):
            own, before = (0, 0) if layer.shared_weights else (t, t - 1)
            out = spread(out @ (layer.weight[before, k] if t else layer.init_weight[k]))
            out = out + x @ layer.root_weight[own, k]
            out = out if layer.bias is None else out + layer.bias[own, k, 0]
            out = out if layer.act is None else layer.act(out)
        return out

    first, *others = map(stack, range(layer.num_stacks))
    return sum(others, first) / layer.num_stacks


def cheb(
    trace: Trace,
    layer: Any,
    x: Any,
    edge_index: Tensor,
    edge_weight: Any = None,
    batch: Any = None,
    lambda_max: Any = None,
) -> Any:
    """It scales by out-degrees alone. Those are senders' degrees, so a cut leaves them intact."""
    usual = layer.normalization == "sym" and lambda_max is None
    if not (usual and _is_plain(trace, layer, x, edge_index, edge_weight)):
        return NotImplemented
    link = trace.link(edge_index)
    weights = x.new_ones(len(link)) if edge_weight is None else edge_weight.view(-1)
    weights = weights.masked_fill(link.is_self_edge, 0)
    if bool((weights < 0).any()):  # which would move PyG's estimate of lambda_max from 2
        return NotImplemented
    scale = _inverse_root(x.new_zeros(len(x)).index_add(0, link.src, weights))[:, 0]
    weights = -scale[link.src] * weights * scale[link.dst]
    kept, terms = trace.without_self_edges(edge_index), [x]
    for k in range(1, len(layer.lins)):
        moved = aggregate(trace, terms[-1], kept, "sum", None, weights)
        terms.append(moved if k == 1 else 2 * moved - terms[-2])
    return _mapped_sum(layer, terms)


def _is_plain(trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_weight: Any) -> bool:
    usable = isinstance(x, Tensor) and plain_pair(trace, x, edge_index) is not None
    if not usable or reduction_of(layer) != "sum" or not is_constant(trace, edge_weight):
        return False
    is_weighted = edge_weight is not None or getattr(layer, "improved", False)
    return edge_index.layout == torch.strided or not is_weighted


def _normalised(
    trace: Trace, layer: Any, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None
) -> Spread:
    """A sender keeps its intact degree. A receiver's degree counts the edges that are left."""
    link, adds_loops = trace.link(edge_index), getattr(layer, "add_self_loops", False)
    weights = x.new_ones(len(link)) if edge_weight is None else edge_weight.view(-1)
    # PyG applies `improved` only to weighted edges.
    fill = 2.0 if getattr(layer, "improved", False) and edge_weight is not None else 1.0
    loops = x.new_full((len(x),), fill * adds_loops)
    if adds_loops:
        # A self-edge takes the place of the layer's own loop, and like it is no hop.
        loops[link.dst[link.is_self_edge]] = weights[link.is_self_edge]
        edge_index = trace.without_self_edges(edge_index)
    kept = trace.link(edge_index)
    degrees = loops.index_add(0, kept.dst, weights if kept.ids is None else weights[kept.ids])
    sender_scale = _inverse_root(degrees)

    def spread(sent: Tensor, own: tuple[Tensor, Tensor], edges: Edges) -> Tensor:
        (mine, loop), arriving = own, edges.take(weights)
        scale = _inverse_root(loop.index_add(0, edges.dst, arriving))
        return edges.sum(sent, arriving).addcmul_(mine, scale * loop[:, None]).mul_(scale)

    return lambda h: trace.hop(spread, h * sender_scale, (h, loops), edge_index, prepare=unchanged)


def _powers(x: Tensor, spread: Spread, highest: int) -> list[Tensor]:
    powers = [x]
    for _ in range(highest):
        powers.append(spread(powers[-1]))
    return powers


def _mapped_sum(layer: Any, terms: list[Tensor]) -> Tensor:
    first, *others = (lin(term) for lin, term in zip(layer.lins, terms, strict=True))
    return _plus(sum(others, first), layer.bias)


def _plus(out: Tensor, bias: Tensor | None) -> Tensor:
    return out if bias is None else out + bias


def _inverse_root(degrees: Tensor) -> Tensor:
    return degrees.rsqrt().masked_fill_(degrees == 0, 0)[:, None]

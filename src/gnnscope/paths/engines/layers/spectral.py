"""Rules for layers that multiply by a degree-normalised adjacency, once or many times."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.layers.common import aggregate, are_weights, matrix_pair, reduction_of
from gnnscope.paths.engines.trace import Trace, unchanged

Spread = Callable[[Tensor], Tensor]  # one product with the adjacency
Body = Callable[[Any, Tensor, Spread], Tensor]
_ELEMENTWISE = (type(None), nn.Identity, nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Tanh)


def _by_spreading(*options: str) -> Callable[[Body], Callable[..., Any]]:
    """The rule of a layer that calls `gcn_norm`, from what it does with the result.

    `options` names the attributes that the layer has to steer that call.
    """

    def decorate(body: Body) -> Callable[..., Any]:
        @wraps(body)
        def rule(trace: Trace, layer: Any, x: Any, edge_index: Any, edge_weight: Any = None) -> Any:
            if not _is_plain(trace, layer, x, edge_index, edge_weight):
                return NotImplemented
            given, link = {name: getattr(layer, name) for name in options}, trace.link(edge_index)
            weights = edge_weight if link.values is None else link.values
            if given.pop("normalize", True):
                return body(layer, x, _normalised(trace, x, edge_index, weights, **given))
            summed = partial(aggregate, trace, edge_index=edge_index, reduction="sum")
            return body(layer, x, partial(summed, edge_weight=weights))

        return rule

    return decorate


@_by_spreading("normalize", "add_self_loops", "improved")
def gcn(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    return _plus(spread(layer.lin(x)), layer.bias)


@_by_spreading("normalize", "add_self_loops")
def appnp(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    out, restart = x, layer.alpha * x
    for _ in range(layer.K):
        out = spread(out) * (1 - layer.alpha) + restart
    return out


@_by_spreading("add_self_loops")
def sg(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    out = F.linear(x, layer.lin.weight)  # commutes with the hops, and is usually far narrower
    for _ in range(layer.K):
        out = spread(out)
    return _plus(out, layer.lin.bias)


@_by_spreading("add_self_loops")
def ssg(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    own, *powers = _powers(F.linear(x, layer.lin.weight), spread, layer.K)
    share = (1 - layer.alpha) / max(1, layer.K)
    return _plus(sum((share * power for power in powers), layer.alpha * own), layer.lin.bias)


@_by_spreading("normalize")
def tag(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    return _mapped_sum(layer, _powers(x, spread, len(layer.lins) - 1))


@_by_spreading("add_self_loops")
def mix_hop(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    powers = _powers(x, spread, max(layer.powers))
    return _plus(torch.cat([layer.lins[p](powers[p]) for p in layer.powers], dim=-1), layer.bias)


@_by_spreading()
def arma(layer: Any, x: Tensor, spread: Spread) -> Tensor:
    if type(layer.act) not in _ELEMENTWISE:  # PyG applies it to all the stacks at once
        return NotImplemented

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
    with trace.tape.pause():
        weights = x.new_ones(len(link)) if edge_weight is None else edge_weight
        weights = weights.masked_fill(link.is_self_edge, 0)
        # A negative weight would move PyG's estimate of lambda_max from 2.
        if link.values is not None or bool((weights < 0).any()):
            return NotImplemented
        scale = _inverse_root(x.new_zeros(len(x)).index_add(0, link.src, weights))[:, 0]
        weights = -scale[link.src] * weights * scale[link.dst]
    kept, terms = trace.without_self_edges(edge_index), [x]
    for k in range(1, len(layer.lins)):
        moved = aggregate(trace, terms[-1], kept, "sum", None, weights)
        terms.append(moved if k == 1 else 2 * moved - terms[-2])
    return _mapped_sum(layer, terms)


def _is_plain(trace: Trace, layer: Any, x: Any, edge_index: Tensor, edge_weight: Any) -> bool:
    values = trace.link(edge_index).values
    if values is not None and (values.ndim > 1 or edge_index.layout == torch.sparse_csc):
        return False
    usable = isinstance(x, Tensor) and matrix_pair(trace, x, edge_index) is not None
    return usable and reduction_of(layer) == "sum" and are_weights(trace, edge_weight, edge_index)


def _normalised(
    trace: Trace,
    x: Tensor,
    edge_index: Tensor,
    edge_weight: Tensor | None,
    add_self_loops: bool = False,
    improved: bool = False,
) -> Spread:
    """A sender keeps its intact degree. A receiver's degree counts the edges that are left."""
    link = trace.link(edge_index)
    with trace.tape.pause():
        weights = x.new_ones(len(link)) if edge_weight is None else edge_weight.clone()
        # PyG applies `improved` only to weighted edges.
        fill = 2.0 if improved and edge_weight is not None else 1.0
        loops = x.new_full((len(x),), fill * add_self_loops)
        kept = link.without_self_edges if add_self_loops else link.without_stays
        own = link.is_self_edge if add_self_loops else link.stays
        if own is not None and link.values is None:  # a self-edge takes the place of the loop
            loops[link.dst[own]] = weights[own]
        elif own is not None:  # in a sparse matrix, the two add up
            loops.index_add_(0, link.dst[own], weights[own])
        edge_index = trace.tape.name_link(edge_index.detach(), kept)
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

"""Traces a layer that has no rule, by calling it unchanged on rewired nodes.

A hop takes its senders in one state and its receivers in another. Which wiring gives a layer
both is found by trying each on a six-node graph, against the layer's own output there.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gnnscope.model.runner import close
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.nesting import replace_tensors, tensors_in
from gnnscope.paths.engines.steps import Step
from gnnscope.paths.engines.trace import Trace
from gnnscope.paths.graph import Link

# Node 2 is watched. 1 and 3 send to it, 0 is two hops away, 4 only listens and 5 is alone.
_PROBE_EDGES = [(0, 1), (3, 1), (1, 2), (3, 2), (2, 4)]
_PROBE_SELF_EDGES = [(1, 1), (2, 2)]
_MOST_PROBE_EDGES = len(_PROBE_EDGES) + len(_PROBE_SELF_EDGES)
_PROBE_NODES, _WATCHED, _NEAR, _FAR = 6, 2, [1, 2, 3], [0, 4, 5]
_EVERYONE = list(range(_PROBE_NODES))


@dataclass(frozen=True)
class Wiring:
    """How senders and receivers are laid out for one call of the layer."""

    form: str  # "pair": as PyG's bipartite input; "stack": as one graph, receivers first
    whole: bool = False  # whether the layer needs all nodes, and senders with all their edges
    keeps_loops: bool = False  # whether a self-edge stays on its receiver, as the layer's own loop


_SAME_TYPE = [Wiring("pair")] + [
    Wiring("stack", whole, loops) for whole in (False, True) for loops in (False, True)
]
Wirings = dict[Any, Wiring]


def trace_opaque(
    trace: Trace, layer: Any, forward: Callable[..., Any], args: Any, kwargs: Any, known: Wirings
) -> Any:
    tape, trace.runs_user_code = trace.tape, True
    with tape.pause(runs_user_code=True):
        call = _Call(trace, layer, forward, inspect.signature(forward).bind(*args, **kwargs))
        key = layer, call.link.key, call.link.has_self_edges, len(call.link) > 0, call.forms
        if key not in known:
            known[key] = call.find_wiring()
        wiring = known[key]
    senders, receivers = call.nodes()
    out = trace.hop(call.wired(wiring), senders, receivers, call.adjacency, whole=wiring.whole)
    if call.extras is None:
        return out
    with tape.pause():
        unknown = tape.add(Step("unknown", fault=f"the model reads {call.name}'s further outputs"))
        return out, *replace_tensors(call.extras, lambda t: tape.placeholder(unknown, t, t.shape))


class _Call:
    """One call of a layer, with its arguments sorted into nodes, edges and the rest."""

    def __init__(
        self, trace: Trace, layer: Any, forward: Callable[..., Any], bound: inspect.BoundArguments
    ) -> None:
        self.name = type(layer).__name__
        self.extras: tuple[Any, ...] | None = None
        self._tape, self._layer, self._forward = trace.tape, layer, forward
        self._signature, self._arguments = bound.signature, dict(bound.arguments)
        links = [name for name, value in bound.arguments.items() if id(value) in trace.tape.links]
        if (
            len(links) != 1
            or sum(id(t) in trace.tape.links for t in tensors_in(self._arguments)) > 1
        ):
            if any(id(t) in trace.tape.links for t in tensors_in(self._arguments)):
                raise self._refuse("takes several relations at once, and has no rule")
            raise self._refuse("is given edges that are not those in the data")
        if layer.flow != "source_to_target":
            raise self._refuse("sends messages against the direction of the edges")
        self._adjacency_name = links[0]
        self.adjacency = bound.arguments[links[0]]
        self.link: Link = trace.link(self.adjacency)
        self._same_type = self.link.sender == self.link.receiver
        self._counts = trace.graph.counts[self.link.sender], trace.graph.counts[self.link.receiver]
        self._pairs: dict[str, tuple[Any, Any]] = {}
        self._edge_names: list[str] = []
        for position, (name, value) in enumerate(bound.arguments.items()):
            if name != links[0] and tensors_in(value):
                self._sort_argument(position, name, value)
        self.forms = tuple(isinstance(self._arguments[name], Tensor) for name in self._pairs)
        if not any(t.is_floating_point() for t in tensors_in(self.nodes()[0])):
            raise self._refuse("takes no real-valued node features, and has no rule")

    def nodes(self) -> tuple[list[Any], list[Any]]:
        return [p[0] for p in self._pairs.values()], [p[1] for p in self._pairs.values()]

    def find_wiring(self) -> Wiring:
        if len(self.link) == 0:
            return Wiring("stack" if self._same_type else "pair", whole=True)
        if self._same_type:
            return self._probe_same_type()
        return self._probe_bipartite()

    def wired(self, wiring: Wiring) -> Callable[[Any, Any, Edges], Tensor]:
        return lambda senders, receivers, edges: self._run_wired(wiring, senders, receivers, edges)

    def _sort_argument(self, position: int, name: str, value: Any) -> None:
        is_tensor = isinstance(value, Tensor)
        rows = value.shape[0] if is_tensor and value.ndim else None
        per_node, per_edge = rows == self._counts[0], rows == len(self.link)
        if per_node and per_edge and position > 0:
            per_node = name.startswith(("x", "pos", "batch"))
        if isinstance(value, tuple | list) and len(value) == 2:
            self._pairs[name] = value[0], value[1]
        elif per_node and not name.startswith("edge"):
            self._pairs[name] = value, value if self._same_type else None
        elif any(id(tensor) in self._tape.live for tensor in tensors_in(value)):
            raise self._refuse(f"takes computed values that belong to no node, as {name!r}")
        elif per_edge:
            self._edge_names.append(name)

    def _run_wired(self, wiring: Wiring, senders: Any, receivers: Any, edges: Edges) -> Tensor:
        src, dst, count = edges.src, edges.dst, edges.num_receivers
        ids = torch.arange(len(src), device=src.device) if edges.ids is None else edges.ids
        if wiring.form == "pair":
            pairs = list(zip(senders, receivers, strict=True))
            if not self._same_type:
                pairs = [p[0] if alone else p for p, alone in zip(pairs, self.forms, strict=True)]
            return self._run(pairs, src, dst, ids, edges.num_senders, count)
        if len(edges) == 0:
            return self._run(self._as_given(receivers), src, dst, ids, count, count)
        stays = edges.link.is_self_edge[ids] & wiring.keeps_loops
        src = torch.where(stays, dst, src + count)
        if wiring.whole:
            # Each copy of the senders gets its edges too, and with them its intact degrees.
            link = edges.link
            starts = range(count, count + edges.num_senders, count)
            loops = link.is_self_edge & wiring.keeps_loops
            src = torch.cat([src, *(link.src + start * loops for start in starts)])
            dst = torch.cat([dst, *(link.dst + start for start in starts)])
            ids = torch.cat([ids, torch.arange(len(link), device=ids.device).repeat(len(starts))])
        stacked = [torch.cat([r, s]) for s, r in zip(senders, receivers, strict=True)]
        total = count + edges.num_senders
        return self._run(self._as_given(stacked), src, dst, ids, total, total)[:count]

    def _as_given(self, nodes: Sequence[Tensor]) -> list[Any]:
        return [x if alone else (x, x) for x, alone in zip(nodes, self.forms, strict=True)]

    def _run(
        self, nodes: Sequence[Any], src: Tensor, dst: Tensor, ids: Tensor, *size: int
    ) -> Tensor:
        arguments = self._arguments | dict(zip(self._pairs, nodes, strict=True))
        if len(self.link) < _MOST_PROBE_EDGES:  # the probe has more edges than there are to borrow
            ids = ids % max(1, len(self.link))
        arguments[self._adjacency_name], ids = self.link.as_input(src, dst, ids, *size)
        arguments |= {name: arguments[name].index_select(0, ids) for name in self._edge_names}
        if arguments.get("size") is not None:
            arguments["size"] = size
        bound = inspect.BoundArguments(self._signature, arguments)
        out = self._forward(*bound.args, **bound.kwargs)
        if isinstance(out, tuple):
            out, self.extras = out[0], out[1:]
        return out

    def _probe_same_type(self) -> Wiring:
        if any(s is not r for s, r in self._pairs.values()):
            # Senders and receivers are different tensors of one type: only a pair keeps them so.
            return self._probe_bipartite(must_be_local=True)
        nodes, _ = self._probe_nodes()
        edges = self._probe_edges(_EVERYONE, _EVERYONE)

        def run(nodes: list[Tensor]) -> Tensor:
            ids, size = torch.arange(len(edges)).to(edges.src), (_PROBE_NODES, _PROBE_NODES)
            return self._run(self._as_given(nodes), edges.src, edges.dst, ids, *size)

        copies = [x.clone() for x in nodes]
        expected = run(copies)
        if not all(map(torch.equal, nodes, copies)):
            raise self._refuse("writes into its input")
        far = torch.tensor(_FAR, device=edges.src.device)
        poisoned = [x.index_fill(0, far, torch.nan) if x.is_floating_point() else x for x in nodes]
        if not close(expected[_WATCHED], run(poisoned)[_WATCHED]):
            raise self._refuse("has several hops, or a statistic over all nodes, inside it")
        for wiring in _SAME_TYPE:
            if self._fits(wiring, nodes, nodes, expected):
                return wiring
        raise self._refuse("changes its output when senders are kept apart from receivers")

    def _probe_bipartite(self, must_be_local: bool = False) -> Wiring:
        if any(self.forms) and self._arguments.get("size") is None and len(self._pairs) == 1:
            raise self._refuse("gets one tensor for a relation between two node types")
        senders, receivers = self._probe_nodes()
        hops: list[None] = []
        copies = replace_tensors((senders, receivers), torch.clone)
        with self._layer.register_propagate_forward_pre_hook(lambda *_: hops.append(None)):
            expected = self._run_wired(
                Wiring("pair"), copies[0], copies[1], self._probe_edges(_EVERYONE, _EVERYONE)
            )
        if not all(map(torch.equal, tensors_in((senders, receivers)), tensors_in(copies))):
            raise self._refuse("writes into its input")
        sized = any(r is not None for r in receivers) or self._arguments.get("size") is not None
        if sized and self._fits(Wiring("pair"), senders, receivers, expected):
            return Wiring("pair")
        if must_be_local or len(hops) != 1:
            raise self._refuse("has several hops inside it, or mixes nodes that share no edge")
        return Wiring("pair", whole=True)

    def _fits(self, wiring: Wiring, senders: Any, receivers: Any, expected: Tensor) -> bool:
        def matches(sending: list[int], receiving: list[int]) -> bool:
            out = self._run_wired(
                wiring,
                replace_tensors(senders, lambda x: x[sending]),
                replace_tensors(receivers, lambda x: x[receiving]),
                self._probe_edges(sending, receiving),
            )
            return close(expected[receiving], out)

        try:
            if wiring.whole:
                return matches(_EVERYONE, _EVERYONE)
            # In one, row 0 of the senders is a neighbour and in the other it is not. Either
            # would fool a layer that takes equal row numbers for a self-edge.
            return matches(_NEAR, [_WATCHED]) and matches(_EVERYONE, [_WATCHED])
        except Exception:  # a layer may reject a form in any way it likes
            return False

    def _probe_nodes(self) -> tuple[list[Any], list[Any]]:
        generator = torch.Generator().manual_seed(0)

        def invent(x: Tensor) -> Tensor:
            if x.is_floating_point():
                return torch.rand(_PROBE_NODES, *x.shape[1:], generator=generator).to(x)
            return x[torch.arange(_PROBE_NODES, device=x.device) % len(x)]

        return replace_tensors(self.nodes(), invent)

    def _probe_edges(self, senders: list[int], receivers: list[int]) -> Edges:
        """The probe's edges into `receivers`, which borrow attributes from real edges."""
        link = self.link
        pairs = _PROBE_EDGES + (_PROBE_SELF_EDGES if link.has_self_edges else [])
        src, dst = torch.tensor(sorted(pairs, key=lambda p: p[::-1]), device=link.src.device).T
        probe = replace(link, src=src, dst=dst, kinds=None)
        ids = torch.isin(dst, dst.new_tensor(receivers)).nonzero()[:, 0]
        local = [
            torch.searchsorted(e.new_tensor(n), e[ids])
            for e, n in ((src, senders), (dst, receivers))
        ]
        return Edges(probe, local[0], local[1], len(senders), len(receivers), ids)

    def _refuse(self, reason: str) -> Exception:
        return self._tape.refuse(f"{self.name} {reason}")

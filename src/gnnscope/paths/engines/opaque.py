"""Traces a layer whose inside cannot be followed, by calling it unchanged on rewired nodes.

A hop takes its senders in one state and its receivers in another, so the layer gets them as
separate nodes. That is first held against the layer's own output, on the real edges.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gnnscope.model.tolerance import close
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.nesting import replace_tensors, tensors_in
from gnnscope.paths.engines.trace import Trace


def trace_opaque(
    trace: Trace, layer: Any, forward: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    tape = trace.tape
    with tape.pause(runs_user_code=True):
        call = _LayerCall(trace, forward, inspect.signature(forward).bind(*args, **kwargs))
        function = call.checked()
    trace.require_check(f"{type(layer).__name__}, which has no rule")
    out = trace.hop(function, *call.nodes(), call.adjacency, whole=True)
    if call.extras is None:
        return out
    with tape.pause():
        unknown = tape.unknown(tape.problem("the model reads a layer's further outputs"))
        return out, *replace_tensors(call.extras, lambda t: tape.placeholder(unknown, t, t.shape))


class _LayerCall:
    """One call of a layer, with its arguments sorted into nodes, edges and the rest."""

    def __init__(
        self, trace: Trace, forward: Callable[..., Any], bound: inspect.BoundArguments
    ) -> None:
        self.extras: tuple[Any, ...] | None = None
        self._tape, self._forward = trace.tape, forward
        self._signature, self._arguments = bound.signature, dict(bound.arguments)
        links = [name for name, value in bound.arguments.items() if id(value) in trace.tape.links]
        if (
            len(links) != 1
            or sum(id(t) in trace.tape.links for t in tensors_in(self._arguments)) > 1
        ):
            raise self._tape.refuse("a layer is not given the edges of one relation")
        self._adjacency_name, self.adjacency = links[0], bound.arguments[links[0]]
        self._link = link = trace.link(self.adjacency)
        self._same_type = link.sender == link.receiver
        self._counts = trace.graph.counts[link.sender], trace.graph.counts[link.receiver]
        self._pairs: dict[str, tuple[Any, Any]] = {}
        self._edge_names: list[str] = []
        for position, (name, value) in enumerate(bound.arguments.items()):
            if name != links[0] and tensors_in(value):
                self._sort_argument(position, name, value)
        self._is_single = [isinstance(self._arguments[name], Tensor) for name in self._pairs]
        if not any(t.is_floating_point() for t in tensors_in(self.nodes()[0])):
            raise self._tape.refuse("a layer takes no real-valued node features")

    def nodes(self) -> tuple[list[Any], list[Any]]:
        return [p[0] for p in self._pairs.values()], [p[1] for p in self._pairs.values()]

    def checked(self) -> Callable[[Any, Any, Edges], Tensor]:
        """A wiring under which half of the receivers, shuffled, get the layer's own output.

        That fails for several hops, a statistic, an out-degree, or edges of the layer's own.
        """
        link, generator = self._link, torch.Generator().manual_seed(0)
        noise = {id(x): _noise(x, generator) for x in tensors_in(self.nodes())}
        senders, receivers = replace_tensors(self.nodes(), lambda x: noise[id(x)])
        ids = torch.arange(len(link), device=link.src.device)
        given = replace_tensors(self._as_given(senders, receivers), torch.clone)
        untouched = [x.clone() for x in tensors_in(given)]
        expected = self._run(given, link.src, link.dst, ids, *self._counts)
        if not all(map(torch.equal, tensors_in(given), untouched)):
            raise self._tape.refuse("a layer writes into its input")
        count = self._counts[1]
        rows, wirings = torch.randperm(count, generator=generator).to(ids), self._all_wirings()
        for half in rows.chunk(2):
            places = torch.full_like(rows, -1).index_copy_(0, half, torch.arange(len(half)).to(ids))
            kept = (places[link.dst] >= 0).nonzero()[:, 0]
            edges = Edges(
                link, link.src[kept], places[link.dst[kept]], self._counts[0], len(half), kept
            )
            own = replace_tensors(receivers, lambda x: x[half])  # noqa: B023
            wirings = [
                w for w in wirings if _gives(expected[half], partial(w, senders, own, edges))
            ]
        if not wirings:
            raise self._tape.refuse("a layer's output changes when its senders are kept apart")
        return wirings[0]

    def _all_wirings(self) -> list[Callable[[Any, Any, Edges], Tensor]]:
        if self._same_type and all(s is r for s, r in self._pairs.values()):
            return [partial(self._stacked, keeps_loops) for keeps_loops in (False, True)]
        return [self._paired]

    def _sort_argument(self, position: int, name: str, value: Any) -> None:
        rows = value.shape[0] if isinstance(value, Tensor) and value.ndim else None
        per_node, per_edge = rows == self._counts[0], rows == len(self._link)
        if per_node and per_edge and position > 0:
            per_node = name.startswith(("x", "pos", "batch"))
        if isinstance(value, tuple | list) and len(value) == 2:
            self._pairs[name] = value[0], value[1]
        elif per_node and not name.startswith("edge"):
            self._pairs[name] = value, value if self._same_type else None
        elif not all(map(self._tape.is_constant, tensors_in(value))):
            raise self._tape.refuse(f"a layer takes computed values as {name!r}")
        elif per_edge:
            self._edge_names.append(name)

    def _paired(self, senders: Any, receivers: Any, edges: Edges) -> Tensor:
        size = edges.num_senders, edges.num_receivers
        return self._run(
            self._as_given(senders, receivers), edges.src, edges.dst, _ids(edges), *size
        )

    def _stacked(self, keeps_loops: bool, senders: Any, receivers: Any, edges: Edges) -> Tensor:
        """One graph: the receivers, each copy of the senders, and blanks that send to those.

        The blanks give each sender its intact degree. With `keeps_loops`, a self-edge stays on its
        node, for a layer that puts its own loop in that place.
        """
        link, ids, count, nodes = edges.link, _ids(edges), edges.num_receivers, self._counts[0]
        if len(edges) == 0:
            return self._run(self._as_given(receivers, receivers), ids, ids, ids, count, count)
        loops, blanks = link.is_self_edge & keeps_loops, count + edges.num_senders
        starts = range(count, blanks, max(1, nodes))
        src = [torch.where(loops[ids], edges.dst, edges.src + count)]
        src += [link.src + torch.where(loops, start, blanks) for start in starts]
        dst = torch.cat([edges.dst, *(link.dst + start for start in starts)])
        ids = torch.cat([ids, torch.arange(len(link), device=ids.device).repeat(len(starts))])
        stacked = [
            torch.cat([own, sent, torch.zeros_like(sent[:nodes])])
            for sent, own in zip(senders, receivers, strict=True)
        ]
        size = blanks + nodes, blanks + nodes
        return self._run(self._as_given(stacked, stacked), torch.cat(src), dst, ids, *size)[:count]

    def _as_given(self, senders: Sequence[Any], receivers: Sequence[Any]) -> list[Any]:
        triples = zip(senders, receivers, self._is_single, strict=True)
        return [sent if is_single else (sent, own) for sent, own, is_single in triples]

    def _run(
        self, nodes: Sequence[Any], src: Tensor, dst: Tensor, ids: Tensor, *size: int
    ) -> Tensor:
        arguments = self._arguments | dict(zip(self._pairs, nodes, strict=True))
        arguments[self._adjacency_name], ids = self._link.as_input(src, dst, ids, *size)
        arguments |= {name: arguments[name].index_select(0, ids) for name in self._edge_names}
        if arguments.get("size") is not None:
            arguments["size"] = size
        bound = inspect.BoundArguments(self._signature, arguments)
        out = self._forward(*bound.args, **bound.kwargs)
        if isinstance(out, tuple):
            out, self.extras = out[0], out[1:]
        return out


def _ids(edges: Edges) -> Tensor:
    return torch.arange(len(edges), device=edges.src.device) if edges.ids is None else edges.ids


def _noise(x: Tensor, generator: torch.Generator) -> Tensor:
    return torch.rand(x.shape, generator=generator).to(x) if x.is_floating_point() else x


def _gives(expected: Tensor, run: Callable[[], Tensor]) -> bool:
    try:
        return bool(expected.isfinite().all()) and close(expected, run())
    except Exception:  # a layer may reject a wiring in any way it likes
        return False

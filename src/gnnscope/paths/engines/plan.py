"""Turns a record into nodes that compute only the rows that the wanted outputs need."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.blocks import by_row_blocks, take_rows
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.nesting import replace_tensors
from gnnscope.paths.engines.steps import Hop, Step
from gnnscope.paths.engines.views import View, Views
from gnnscope.paths.states import STAY

Rows = Tensor | None  # sorted, or None for all

# Above this share of the rows, picking them out costs more than it saves.
_WORTH_PRUNING = 0.7
_WITH_SPARES = 2  # a cut holds a spare beside many an intact value
_INDEX_BYTES = 32  # for each edge, in the sparse patterns


@dataclass(eq=False, repr=False, slots=True)
class Node:
    order: int
    function: Callable[..., Any]
    inputs: tuple["Node", ...]
    view: View
    step: Step | None = None
    edges: Edges | None = None  # of a hop
    senders: int = 0  # how many of the inputs cross those edges
    sent: int = 0  # as `Hop.sent`
    relations: Sequence[int] = ()  # those that have edges here
    size: int = 0  # bytes
    is_shared: bool = False  # whether a reader can change while this value stays the same
    selections: dict[Any, "Node"] = field(default_factory=dict)


class Plan:
    """`outputs` are the steps asked for, each with the rows wanted (in any order) or None."""

    def __init__(
        self, steps: list[Step], outputs: Sequence[tuple[Step, Rows]], whole: Collection[Step] = ()
    ) -> None:
        self.nodes: list[Node] = []
        self._views = Views()
        self._rows: dict[Step, Rows] = {}
        self._wanted: dict[Step, list[Rows]] = {}
        self._edges: dict[Any, tuple[Edges, Rows]] = {}
        ends = [
            step if rows is None else Step("output", None, (step,), size=len(rows), picks=rows)
            for step, rows in outputs
        ]
        steps = [*steps, *(end for end in ends if end.name == "output")]
        self._find_rows(steps, ends, whole)
        made: dict[Step, Node] = {}
        for step in steps:
            if step in self._rows:
                made[step] = node = self._make_node(step, made)
                rows = self._rows[step]
                if step.value is None and not step.is_view:
                    row_bytes = step.row_bytes or (step.inputs[0].row_bytes if step.inputs else 0)
                    node.size = row_bytes * (step.size if rows is None else len(rows))
        self.outputs = [made[end] for end in ends]

    def working_bytes(self) -> int:
        """About the most that is held while one cut is evaluated, the memo apart."""
        last_use = {source: node.order for node in self.nodes for source in node.inputs}
        held = peak = 0
        for node in self.nodes:
            held += node.size
            hop, edges = node.step, node.edges
            # A layer that cannot be split into blocks holds a few rows for each edge.
            is_whole = isinstance(hop, Hop) and hop.input_axes is None
            peak = max(
                peak, held + (6 * len(edges) * hop.row_bytes if hop and edges and is_whole else 0)
            )
            held -= sum(
                source.size for source in set(node.inputs) if last_use[source] == node.order
            )
        indices = _INDEX_BYTES * sum(len(edges) for edges, _ in self._edges.values())
        return int(_WITH_SPARES * peak) + indices

    def _find_rows(self, steps: list[Step], ends: list[Step], whole: Collection[Step]) -> None:
        demands: dict[Step, list[Rows]] = defaultdict(list, {end: [None] for end in ends})
        for step in reversed(steps):
            if step not in demands:
                continue
            by_rows = step.input_axes is not None or step.picks is not None
            rows = _union(demands[step], step.size) if by_rows and step not in whole else None
            self._rows[step] = rows
            axes = step.input_axes or (None,) * len(step.inputs)
            wanted = [None if axis is None else rows for axis in axes]
            skipped = 0
            if step.picks is not None:
                picks = step.picks if rows is None else step.picks[rows]
                axes, wanted = (0,), [_rows_among(picks, step.inputs[0].size)]
            elif isinstance(step, Hop) and by_rows:
                edges, senders = self._prune(step, rows)
                wanted[: step.sent] = [senders] * step.sent
                skipped = 0 if len(edges) else step.sent
            self._wanted[step] = wanted
            for source, axis, part in list(zip(step.inputs, axes, wanted, strict=True))[skipped:]:
                demands[source].append(part if axis == source.axis else None)

    def _prune(self, hop: Hop, rows: Rows) -> tuple[Edges, Rows]:
        """The edges into these receivers, and the senders that they come from."""
        link, by_rows = hop.link, hop.input_axes is not None
        key = link, id(rows), by_rows
        if key not in self._edges:
            src, dst, ids, receivers = link.src, link.dst, link.ids, hop.size
            if rows is not None:
                dst = _positions(rows, hop.size).index_select(0, dst)
                kept = (dst >= 0).nonzero()[:, 0]
                src, dst, receivers = src[kept], dst[kept], len(rows)
                ids = kept if ids is None else ids[kept]
            senders = _rows_among(src, hop.sender_count) if by_rows else None
            count = hop.sender_count if senders is None else len(senders)
            if senders is not None:
                src = _positions(senders, hop.sender_count).index_select(0, src)
            self._edges[key] = Edges(link, src, dst, count, receivers, ids), senders
        return self._edges[key]

    def _make_node(self, step: Step, made: dict[Step, Node]) -> Node:
        rows, views = self._rows[step], self._views
        if step.picks is not None:
            source, picks = step.inputs[0], step.picks if rows is None else step.picks[rows]
            have = self._rows[source] if source.axis == 0 else None
            return self._add(_selector(picks, have, 0), (made[source],), step)
        if step.function is None:
            return self._add(lambda: step.value, (), step)
        axes = step.input_axes or (None,) * len(step.inputs)
        reads = list(zip(step.inputs, axes, self._wanted[step], strict=True))
        if not isinstance(step, Hop):
            inputs = tuple(self._select(made[s], self._rows[s], a, r) for s, a, r in reads)
            return self._add(_in_blocks(step, step.function), inputs, step)
        edges, _ = self._prune(step, rows)
        is_silent = not len(edges) and step.input_axes is not None
        senders, sent = (0, 0) if is_silent else (step.senders, step.sent)
        reads = reads[step.sent - sent :]
        inputs = tuple(self._select(made[s], self._rows[s], a, r) for s, a, r in reads)
        relations = edges.relations
        beyond = views.union(node.view for node in inputs[:senders])
        hops = [relation for relation in relations if relation != STAY]
        crossed = [views.hop(hops, beyond), *(node.view for node in inputs[senders:])]
        node = self._add(step.function, inputs, step, views.union(crossed))
        node.edges, node.senders, node.sent, node.relations = edges, senders, sent, relations
        return node

    def _select(self, node: Node, have: Rows, axis: int | None, wanted: Rows) -> Node:
        if wanted is None or axis is None or (have is not None and len(have) == len(wanted)):
            return node
        key = id(wanted), axis
        if key not in node.selections:
            node.selections[key] = self._add(_selector(wanted, have, axis), (node,))
        return node.selections[key]

    def _add(
        self,
        function: Callable[..., Any],
        inputs: tuple[Node, ...],
        step: Step | None = None,
        view: View | None = None,
    ) -> Node:
        view = view or self._views.union(node.view for node in inputs)
        for source in inputs:
            source.is_shared |= source.view is not view
        self.nodes.append(Node(len(self.nodes), function, inputs, view, step))
        return self.nodes[-1]


def _in_blocks(step: Step, function: Callable[..., Any]) -> Callable[..., Any]:
    axes = step.input_axes
    if axes is None or step.is_view or step.axis or any(axes) or 0 not in axes:
        return function
    has_rows = [axis == 0 for axis in axes]
    sources = [source for source, split in zip(step.inputs, has_rows, strict=True) if split]
    if any(source.value is not None and source.value.layout != torch.strided for source in sources):
        return function
    width = max(4, step.inner_bytes, *(each.row_bytes for each in (step, *sources))) // 4
    return lambda *inputs: by_row_blocks(function, inputs, has_rows, width)


def _selector(wanted: Tensor, have: Rows, axis: int) -> Callable[[Any], Any]:
    positions = wanted if have is None else torch.searchsorted(have, wanted)
    return lambda value: replace_tensors(value, lambda x: take_rows(x, axis, positions))


def _rows_among(ids: Tensor, size: int) -> Rows:
    mask = torch.zeros(size, dtype=torch.bool, device=ids.device).index_fill_(0, ids, True)
    return None if int(mask.count_nonzero()) > _WORTH_PRUNING * size else mask.nonzero()[:, 0]


def _union(demands: list[Rows], size: int) -> Rows:
    parts = list({id(rows): rows for rows in demands if rows is not None}.values())
    if any(rows is None for rows in demands):
        return None
    if len(parts) == 1:
        return parts[0]
    union, largest = _rows_among(torch.cat(parts), size), max(parts, key=len)
    return largest if union is not None and len(union) == len(largest) else union


def _positions(rows: Tensor, size: int) -> Tensor:
    """For each of `size` rows, its place among `rows`, or -1."""
    places = rows.new_full((size,), -1)
    places[rows] = torch.arange(len(rows), device=rows.device)
    return places

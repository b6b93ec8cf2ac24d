"""Turns hand-written message passing into a hop: rows gathered by edge, changed, and reduced."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.edge_lists import are_senders_of
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.origins import Content, Ends, Kind, Origin, Untraceable, is_uniform
from gnnscope.paths.engines.steps import Hop, Step
from gnnscope.paths.engines.trace import Trace, unchanged
from gnnscope.paths.graph import Link

_PRODUCTS = ("mul", "rmul", "imul", "multiply")
_SENDER, _RECEIVER, _WHOLE = range(3)

Inputs = tuple[Sequence[Tensor], Sequence[Tensor], Sequence[Tensor]]  # by those three roles
Instruction = Callable[[list[Tensor], Inputs, Edges], Tensor]  # reads the values before it


@dataclass(frozen=True)
class Reduction:
    """`function(messages, edges, *start)` gives a row for each receiver."""

    function: Callable[..., Tensor]
    start: Tensor | None = None  # the rows that it reduces into
    is_sum: bool = False  # into zeros
    runs_user_code: bool = False


def record_hop(
    trace: Trace, message: Tensor, axis: int, link: Link, ends: Ends, reduction: Reduction
) -> Tensor:
    """Reduce `message`, which has a row along `axis` for each edge of `link`."""
    tape, count = trace.tape, trace.graph.counts[link.receiver]
    program, root = _Program(trace, link, ends), tape.step_of(message)
    start = reduction.start
    starts = [] if start is None else [_rows_first(trace, tape.nodes_of(start, axis))]
    row_shape = message.shape[:axis] + message.shape[axis + 1 :]
    blank, is_narrow = message.new_zeros(0, *row_shape), math.prod(row_shape) == 1
    factors = _as_product(root, message) if reduction.is_sum and axis == 0 else None
    try:
        compute = program.compile(root, axis, factors if message.is_floating_point() else None)
    except Untraceable as fault:
        compute, program = None, _Program(trace, link, ends)
        program.inputs[_WHOLE].append(tape.unknown(fault))
    own, receivers, whole = program.inputs
    senders = [trace.degrees.as_sent(step, program.visited) for step in own]
    first, second = len(starts), len(starts) + len(receivers)

    def function(sent: Sequence[Tensor], others: Sequence[Tensor], edges: Edges) -> Tensor:
        if len(edges) == 0 or compute is None:
            return reduction.function(blank, edges, *others[:first])
        inputs = sent, others[first:second], others[second:]
        return compute(inputs, edges, lambda m: reduction.function(m, edges, *others[:first]))

    with tape.pause(reduction.runs_user_code):
        row = [] if start is None else [tape.stand_in(start, axis).movedim(axis, 0)]
        example = reduction.function(blank, Edges.none(link, 0, len(row[0]) if row else 1), *row)
    counts_edges = is_narrow or (root.value is not None and is_uniform(root.value))
    content = max(
        root.origin.content, Content.NONE if start is None else tape.origin_of(start).content
    )
    content = Content.DEGREE if counts_edges and content < Content.FEATURES else Content.FEATURES
    inputs = (*senders, *(own if link.stays is not None else ()), *starts, *receivers)
    hop = Hop(
        "hop",
        function,
        (*inputs, *whole),
        (0,) * len(inputs) + (None,) * len(whole),
        size=count,
        origin=Origin(Kind.NODES, 0, content),
        runs_user_code=reduction.runs_user_code or any(s.runs_user_code for s in program.visited),
        inner_bytes=max((step.row_bytes for step in program.visited), default=0),
        link=link,
        senders=len(senders),
        sender_count=trace.graph.counts[link.sender],
        blanks=(message.new_zeros(1),) * len(senders),
        prepare=unchanged,
        message=root,
    )
    hop.layer = max(1, trace.layer, hop.height)
    hop.inner_bytes *= not program.holds_no_wide_rows
    scales = any(a is not b and a.value is None for a, b in zip(senders, own, strict=True))
    trace.add_hand_written(hop, scales)
    out = tape.placeholder(hop, example, (count, *example.shape[1:]))
    if axis == 0:
        return out
    origin = replace(hop.origin, axis=axis)
    back = partial(torch.movedim, source=0, destination=axis)
    step = Step("movedim", back, (hop,), (0,), axis, count, origin=origin)
    return tape.placeholder(tape.add(step), example, back(out).shape)


class _Program:
    """The steps between the gathers and the reduction, to run on any part of the edges."""

    def __init__(self, trace: Trace, link: Link, ends: Ends) -> None:
        self._trace, self._link, self._ends = trace, link, ends
        self.inputs: tuple[list[Step], list[Step], list[Step]] = [], [], []
        self.visited: set[Step] = set()
        self.holds_no_wide_rows = False
        self._instructions: list[Instruction] = []
        self._done: dict[tuple[Step, int | None, int], int] = {}
        self._reads: list[list[int]] = [[]]  # of each instruction that is being translated
        self._last_reader: dict[int, int] = {}
        self._arrangements: list[Any] = []  # keeps alive those whose ids are keys
        self._sent: dict[int, int] = {}  # the input that each plain gather of senders reads

    def compile(
        self, root: Step, axis: int, factors: tuple[Step, Step | None] | None
    ) -> Callable[..., Tensor] | None:
        """A function of the inputs, the edges, and the reduction to apply."""
        if len(self._link) == 0:
            return None
        instructions, last_reader = self._instructions, self._last_reader

        def run(inputs: Inputs, edges: Edges, skipped: int | None = None) -> list[Tensor]:
            values: list[Any] = []
            for place, instruction in enumerate(instructions):
                values.append(None if place == skipped else instruction(values, inputs, edges))
                # Each value has a row for each edge, so it is freed as soon as it can be.
                for dead in (n for n, reader in last_reader.items() if reader == place):
                    values[dead] = None
            return values

        if factors is not None:  # a weighted sum of senders needs no row for each edge
            weights = None if factors[1] is None else self._place(factors[1], 0, None, None)
            count, gather = len(instructions), self._place(factors[0], 0, None, None)
            if gather == count and gather in self._sent:
                sent = self._sent[gather]
                self.holds_no_wide_rows = all(s.row_bytes <= 8 for s in self.visited - {factors[0]})

                def add_up(inputs: Inputs, edges: Edges, _: Any) -> Tensor:
                    scale = None if weights is None else run(inputs, edges, gather)[weights][:, 0]
                    return edges.sum(inputs[_SENDER][sent], scale)

                return add_up
        last = self._place(root, axis, None, None)
        return lambda inputs, edges, reduce: reduce(run(inputs, edges)[last].movedim(axis, 0))

    def _place(self, step: Step, axis: int | None, rows: Tensor | None, used: Tensor | None) -> int:
        """Where the step's value will be, with its row `rows[e]` for each edge `e`.

        `rows` is None for all in order. Only the edges in the mask `used` need the right values.
        """
        key = step, axis, id(rows) if axis is not None else 0
        if key not in self._done:
            if step.fault is not None:
                raise step.fault
            self._arrangements.append(rows)
            self._reads.append([])
            sent, instruction = self._translate(step, axis, rows, used)
            self._done[key] = len(self._instructions)
            self._last_reader.update(dict.fromkeys(self._reads.pop(), self._done[key]))
            self._instructions.append(instruction)
            if sent is not None:
                self._sent[self._done[key]] = sent
        self._reads[-1].append(self._done[key])
        return self._done[key]

    def _translate(
        self, step: Step, axis: int | None, rows: Tensor | None, used: Tensor | None
    ) -> tuple[int | None, Instruction]:
        origin, move = step.origin, step.move
        if axis is None:
            slot = self._input(_WHOLE, step)
            return None, lambda values, inputs, edges: inputs[_WHOLE][slot]
        if origin.kind is not Kind.NODES:
            self.visited.add(step)
        if not origin.has_rows:  # an edge attribute
            slot = self._input(_WHOLE, step)
            return None, lambda _, inputs, edges: _take(inputs[_WHOLE][slot], axis, rows, edges)
        if origin.kind is Kind.NODES:
            every = torch.arange(len(self._link), device=self._link.dst.device)
            return self._read(step, every if rows is None else rows, None, used, None)
        if move is not None:
            picks = move.rows if rows is None else move.rows[rows]
            if move.sources is not None:
                return None, self._join(step, picks, rows, used)
            if move.ends is None:
                place = self._place(step.inputs[0], axis, picks, used)
                return None, lambda values, inputs, edges: values[place]
            codes = move.ends.codes if rows is None else move.ends.codes[rows]
            is_same_link = move.ends.link is self._ends.link
            return self._read(step.inputs[0], picks, codes if is_same_link else None, used, origin)
        if step.input_axes is None or step.function is None:
            raise origin.doubt or self._trace.tape.problem("rows are mixed before they are sent")
        pairs = zip(step.inputs, step.input_axes, strict=True)
        function, places = step.function, [self._place(s, a, rows, used) for s, a in pairs]
        return None, lambda values, inputs, edges: function(*(values[n] for n in places))

    def _join(self, step: Step, picks: Tensor, rows: Tensor | None, used: Any) -> Instruction:
        """Each part is computed for all the edges, and then each edge takes its own."""
        assert step.move is not None and step.move.sources is not None
        axis, parts = step.axis, []
        sources = step.move.sources if rows is None else step.move.sources[rows]
        for number, source in enumerate(step.inputs):
            mine = sources == number if used is None else (sources == number) & used
            if mine.any():
                parts.append((self._place(source, axis, picks * mine, mine), mine))

        def choose(values: list[Tensor], _: Inputs, edges: Edges) -> Tensor:
            out = values[parts[0][0]]
            for place, mine in parts[1:]:
                mask = edges.take(mine).view(-1, *[1] * (out.ndim - axis - 1))
                out = torch.where(mask, values[place], out)
            return out

        return choose

    def _read(
        self, nodes: Step, index: Tensor, codes: Tensor | None, used: Any, gather: Origin | None
    ) -> tuple[int | None, Instruction]:
        """Rows of nodes, which must be the senders or the receivers of these very edges."""
        link, trace, axis, into = self._link, self._trace, nodes.axis, self._ends.codes
        some = slice(None) if used is None else used
        is_sent = codes is not None and bool((into[some] >= 0).any())
        if codes is not None and is_sent:
            is_sent = are_senders_of(codes[some], into[some])
        role, end, node_type = (
            (_SENDER, link.src, link.sender) if is_sent else (_RECEIVER, link.dst, link.receiver)
        )
        if nodes.size != trace.graph.counts[node_type] or bool((index != end)[some].any()):
            raise (gather and gather.doubt) or trace.tape.problem(
                "rows are sent along edges that they were not gathered by. Gather them with "
                "edge_index[0] of the same edges"
            )
        slot = self._input(role, _rows_first(trace, nodes))

        def read(values: list[Tensor], inputs: Inputs, edges: Edges) -> Tensor:
            rows = inputs[role][slot].index_select(0, edges.src if is_sent else edges.dst)
            return rows.movedim(0, axis).contiguous() if axis else rows

        return slot if is_sent else None, read

    def _input(self, role: int, step: Step) -> int:
        if step not in self.inputs[role]:
            self.inputs[role].append(step)
        return self.inputs[role].index(step)


def _as_product(step: Step, message: Tensor) -> tuple[Step, Step | None] | None:
    """A matrix of gathered rows, and the one number for each edge that it is multiplied by."""
    if message.ndim != 2 or message.shape[1] < 3:
        return None
    if step.move is not None:
        return step, None
    if step.name.strip("_") in _PRODUCTS and step.input_axes == (0, 0):
        narrow, wide = sorted(step.inputs, key=lambda source: source.row_bytes)
        if narrow.row_bytes == message.element_size() and wide.row_bytes == step.row_bytes:
            return wide, narrow
    return None


def _take(attribute: Tensor, axis: int, rows: Tensor | None, edges: Edges) -> Tensor:
    picks = edges.ids if rows is None else edges.take(rows)
    return attribute if picks is None else attribute.index_select(axis, picks)


def _rows_first(trace: Trace, nodes: Step) -> Step:
    if nodes.axis == 0:
        return nodes
    to_front = partial(torch.movedim, source=nodes.axis, destination=0)
    origin = replace(nodes.origin, axis=0)
    step = Step("movedim", to_front, (nodes,), (nodes.axis,), size=nodes.size, origin=origin)
    step.row_bytes = nodes.row_bytes
    return trace.tape.add(step)

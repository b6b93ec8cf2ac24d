"""What a rule uses to tell gnnscope where a layer's messages cross edges."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.degrees import Degrees
from gnnscope.paths.engines.edge_lists import EdgeLists
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.fusion import MOST_TERMS
from gnnscope.paths.engines.nesting import fill, template_of, tensors_in
from gnnscope.paths.engines.origins import FEATURES, LINKS, node_numbers
from gnnscope.paths.engines.steps import Hop, Step
from gnnscope.paths.engines.tape import Tape
from gnnscope.paths.graph import Link, TypedGraph
from gnnscope.paths.task import Task


class Declined(Exception):
    """A rule was given a call that it does not cover. The layer's own code is followed instead."""


class Trace:
    """Passed to each rule. Any other torch code in a rule is recorded as it stands."""

    dispatch: Callable[..., Any]  # records a torch call as if the model had made it

    def __init__(self, graph: TypedGraph, task: Task, backward: bool) -> None:
        self.graph, self.task, self.tape = graph, task, Tape()
        self.edge_lists, self.degrees = EdgeLists(self.tape, backward), Degrees(self.tape)
        self.layer = 0  # of the call in progress
        self.runs_user_code = True  # whether that call's functions are the user's
        self.notes: list[str] = []
        self.why_check: str | None = None
        self.counts_edges_in: set[Any] = set()  # layers, or None, whose code reads how many
        self.left_torch = self.has_hops_outside_layers = False
        self.attention: dict[tuple[int, int], list[Step]] = defaultdict(list)
        counts = graph.counts
        self._adjacency_shapes = {(counts[one.receiver], counts[one.sender]) for one in graph.links}

    def hop(
        self,
        function: Callable[[Any, Any, Edges], Any],
        senders: Any,
        receivers: Any,
        edge_index: Tensor,
        *,
        whole: bool = False,
        prepare: Callable[[Any, Edges], Any] | None = None,
    ) -> Any:
        """Record `function(senders, receivers, edges)`, which gives a row for each receiver.

        `senders` and `receivers` are each a tensor with a row for each node, or a tuple of them;
        `receivers` may be None. A receiver's row may depend only on itself and on its own edges
        and senders, unless `whole` is set. The function may return a tuple of tensors.

        On a large graph the function is called for a block of receivers at a time, with only their
        senders. With `prepare`, it gets `prepare(senders, edges)` of all the senders instead.
        """
        tape, link = self.tape, self.link(edge_index)
        with tape.pause(self.runs_user_code):
            sent, received = tensors_in(senders), tensors_in(receivers)
            counts = self.graph.counts[link.sender], self.graph.counts[link.receiver]
            for tensors, count in zip((sent, received), counts, strict=True):
                if any(tensor.shape[:1] != (count,) for tensor in tensors):
                    raise Declined
            as_senders, as_receivers = _shaped_like(senders), _shaped_like(receivers)

            def prepared(sent: Sequence[Tensor], edges: Edges) -> Any:
                return (prepare or unchanged)(as_senders(sent), edges)

            def call(sent: Any, received: Sequence[Tensor], edges: Edges) -> Any:
                return function(
                    sent if prepare else as_senders(sent), as_receivers(received), edges
                )

            blanks = tuple(tensor.new_zeros(1, *tensor.shape[1:]) for tensor in sent)
            if whole:
                tried = [[t.new_zeros(t.shape) for t in side] for side in (sent, received)]
                example = call(tried[0], tried[1], Edges.none(link, *counts))
            else:
                row = [tensor.new_zeros(1, *tensor.shape[1:]) for tensor in received]
                edges = Edges.none(link, 1, 1)
                example = call(prepared(blanks, edges) if prepare else blanks, row, edges)
            own = [tape.nodes_of(tensor) for tensor in sent]
            steps = [*map(self.degrees.as_sent, own), *(own if link.stays is not None else ())]
            inputs = (*steps, *map(tape.nodes_of, received))
            hop = Hop(
                "hop",
                call,
                inputs,
                None if whole else (0,) * len(inputs),
                size=len(tensors_in(example)[0]) if whole else counts[1],
                link=link,
                senders=len(sent),
                sender_count=counts[0],
                blanks=blanks,
                layer=max(self.layer, *(1 + step.height for step in inputs)),
                prepare=prepared if prepare else None,
            )
            return self._emit(hop, example)

    def rows(self, function: Callable[..., Any], *tensors: Tensor) -> Any:
        """Record `function(*tensors)` as one step. It must treat each row apart."""
        tape = self.tape
        with tape.pause(self.runs_user_code):
            example = function(*(tape.stand_in(tensor, 0) for tensor in tensors))
            inputs = tuple(map(tape.nodes_of, tensors))
            step = Step("rows", function, inputs, (0,) * len(inputs), size=len(tensors[0]))
            return self._emit(step, example)

    def statistic(self, function: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """Record `function(*tensors)` as one step over all nodes, which it must treat alike.

        Its result has the form of the first tensor.
        """
        with self.tape.pause():
            inputs = tuple(map(self.tape.nodes_of, tensors))
            return self._emit(Step("statistic", function, inputs, size=len(tensors[0])), tensors[0])

    def total(self, terms: Sequence[Tensor]) -> Tensor:
        """The sum, as a tree, so that a change to one of many terms adds up only a few again."""
        while len(terms) > 1:
            starts = range(0, len(terms), MOST_TERMS)
            terms = [self.rows(dense.add_up, *terms[n : n + MOST_TERMS]) for n in starts]
        return terms[0]

    def split(self, edge_index: Tensor) -> dict[int, Tensor]:
        """For a flat graph: an `edge_index` to pass to `hop` for each value of `edge_type`."""
        with self.tape.pause():
            parts = self.link(edge_index).by_relation
            return {r: self.tape.name_link(edge_index.detach(), one) for r, one in parts.items()}

    def without_self_edges(self, edge_index: Tensor) -> Tensor:
        """For a layer that puts a loop of its own in the place of each self-edge."""
        with self.tape.pause():
            link = self.link(edge_index).without_self_edges
            return self.tape.name_link(edge_index.detach(), link)

    def note_attention(self, edge_index: Tensor, shares: Tensor) -> None:
        """`shares` is how much of each receiver's attention goes to this relation."""
        with self.tape.pause():
            relation = self.link(edge_index).relations[0]
            self.attention[self.layer, relation].append(self.tape.step_of(shares))

    def link(self, edge_index: Any) -> Link:
        if id(edge_index) not in self.tape.links:
            raise Declined
        return self.tape.links[id(edge_index)]

    def find_link(self, tensor: Tensor) -> Link | None:
        """The link that this tensor holds, be it the data's own or one made from that."""
        is_new = id(tensor) not in self.tape.links and tensor.layout == torch.strided
        if is_new and (link := self.edge_lists.as_link(tensor, self.graph.counts)):
            self.require_check("edges that the model has changed")
            self.tape.name_link(tensor, link)
        return self.tape.links.get(id(tensor))

    def require_check(self, why: str) -> None:
        """Have the record held against a real pass of the model."""
        self.why_check = self.why_check or why

    def add_hand_written(self, hop: Hop, scales_senders: bool) -> None:
        layer = self.tape.layer
        name = "hand-written message passing" if layer is None else type(layer).__name__
        self.require_check(f"{name}, which has no rule")
        self.has_hops_outside_layers |= layer is None and hop.senders > 0
        self.degrees.note_hop(self.tape.add(hop), scales_senders)

    def could_be_adjacency(self, x: Tensor) -> bool:
        shape = tuple(x.shape[-2:])
        is_sized = shape in self._adjacency_shapes or shape[::-1] in self._adjacency_shapes
        return is_sized and min(shape) > 1

    def links_at(self, owners: Sequence[Any]) -> Tensor | None:
        """Owners for rows that mix these, if each row holds only the ends of one scored link."""
        if self.task.kind != "edge" or any(own is None for own in owners):
            return None
        pairs = self.task.pairs(self.graph)
        links = torch.arange(pairs.shape[1], device=pairs.device) + LINKS
        if not len(links) or len(owners[0]) % len(links):
            return None
        for turn in (turn for own in owners for turn in own.view(-1, len(links))):
            if not (torch.equal(turn, links) or (pairs == node_numbers(turn)).all(1).any()):
                return None
        return links.repeat(len(owners[0]) // len(links))

    def _emit(self, step: Step, example: Any) -> Any:
        tape = self.tape
        step.origin, step.runs_user_code = FEATURES, self.runs_user_code
        tape.add(step)
        if isinstance(example, Tensor):
            return tape.placeholder(step, example, (step.size, *example.shape[1:]))
        items = tuple(
            self._emit(
                Step("item", itemgetter(n), (step,), (0,), size=step.size, is_view=True), item
            )
            for n, item in enumerate(example)
        )
        step.note_form(*items)
        return items


def unchanged(senders: Any, edges: Edges) -> Any:
    """The `prepare` of a hop that reads its senders only through `edges`."""
    return senders


def _shaped_like(held: Any) -> Callable[[Sequence[Tensor]], Any]:
    """Puts tensors in the places of those in `held`."""
    template = template_of(held)
    return lambda tensors: fill(template, tensors)

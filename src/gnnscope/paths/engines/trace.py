"""What a rule uses to tell gnnscope where a layer's messages cross edges."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from torch import Tensor

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.fusion import MOST_TERMS
from gnnscope.paths.engines.nesting import fill, template_of, tensors_in
from gnnscope.paths.engines.steps import Hop, Step
from gnnscope.paths.engines.tape import Tape
from gnnscope.paths.graph import Link, TypedGraph


class Trace:
    """Passed to each rule. Any other torch code in a rule is recorded as it stands."""

    def __init__(self, tape: Tape, graph: TypedGraph) -> None:
        self.tape, self.graph = tape, graph
        self.layer = 0  # of the call in progress
        self.runs_user_code = True  # whether that call's functions are the user's
        self.notes: list[str] = []
        self.needs_full_check = False
        self.attention: dict[tuple[int, int], list[Step]] = defaultdict(list)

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
                    raise tape.refuse("a layer's input does not have a row for each node")
            as_senders, as_receivers = _shaped_like(senders), _shaped_like(receivers)

            def prepared(sent: Sequence[Tensor], edges: Edges) -> Any:
                return (prepare or unchanged)(as_senders(sent), edges)

            def call(sent: Any, received: Sequence[Tensor], edges: Edges) -> Any:
                return function(
                    sent if prepare else as_senders(sent), as_receivers(received), edges
                )

            blanks = tuple(tensor.new_zeros(1, *tensor.shape[1:]) for tensor in sent)
            if whole:
                tried = [tape.stand_in(t) for t in sent], [tape.stand_in(t) for t in received]
                example = call(*tried, Edges.none(link, *counts))
            else:
                row = [tensor.new_zeros(1, *tensor.shape[1:]) for tensor in received]
                edges = Edges.none(link, 1, 1)
                example = call(prepared(blanks, edges) if prepare else blanks, row, edges)
            inputs = tuple(tape.step_of(tensor) for tensor in sent + received)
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
            inputs = tuple(tape.step_of(tensor) for tensor in tensors)
            step = Step("rows", function, inputs, (0,) * len(inputs), size=len(tensors[0]))
            return self._emit(step, example)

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
            raise self.tape.refuse("a layer is given edges that are not those in the data")
        return self.tape.links[id(edge_index)]

    def _emit(self, step: Step, example: Any) -> Any:
        tape = self.tape
        tape.add(step).runs_user_code = self.runs_user_code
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

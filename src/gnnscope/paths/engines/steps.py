"""The record of one forward pass: steps, and the steps that they read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from gnnscope.paths.graph import Link


class Untraceable(Exception):
    """The model does something that the record cannot follow. The message says what."""


@dataclass(eq=False, repr=False)  # a repr would print the whole record, over and over
class Step:
    """`function(*inputs)`. A step without a function is the constant `value`."""

    name: str
    function: Callable[..., Any] | None = None
    inputs: tuple["Step", ...] = ()
    # Where each slice along `axis` is computed from the same slices of the inputs, `input_axes`
    # gives each input's matching axis (None for one that is read whole, such as a weight).
    input_axes: tuple[int | None, ...] | None = None
    axis: int = 0
    size: int = 0  # along `axis`
    value: Tensor | None = None
    picks: Tensor | None = None  # the step is only these rows of its one input
    fault: str | None = None  # why the value is unknown, which matters only if it is read
    is_view: bool = False  # of its input's memory, so it costs nothing
    runs_user_code: bool = False
    row_bytes: int = 0  # of one slice along `axis`
    inner_bytes: int = 0  # of the widest such slice that a fused function makes on its way
    height: int = field(init=False)  # hops in the longest chain up to here

    def __post_init__(self) -> None:
        self.height = max((step.height for step in self.inputs), default=0)

    def note_form(self, *like: Tensor) -> None:
        """`like` has the shape and type of the step's value, or of each item of it."""
        self.row_bytes = sum(t.numel() * t.element_size() for t in like) // max(1, self.size)


def constant(value: Tensor) -> Step:
    step = Step("constant", value=value, size=len(value) if value.ndim else 0)
    step.note_form(value)
    return step


@dataclass(eq=False, repr=False, kw_only=True)
class Hop(Step):
    """`function(senders, receivers, edges)`, where the first `senders` inputs cross `link`.

    Without `input_axes`, the function needs every node, and its senders even when they are cut.
    """

    link: Link
    senders: int
    sender_count: int
    blanks: tuple[Tensor, ...]  # the senders of a cut hop: the right shapes, with no rows
    layer: int = 0
    # Turns the senders, once, into what `function` reads at any row without further cost.
    prepare: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.height = max(self.height, 1 + max(s.height for s in self.inputs[: self.senders]))


@dataclass
class Record:
    steps: list[Step]  # in the order of the forward pass
    output: Step
    embeddings: dict[Step, set[tuple[int, str]]]  # (layer, node type) of what enters each layer
    attention: dict[tuple[int, int], list[Step]]  # by (layer, relation): each receiver's share
    notes: list[str] = field(default_factory=list)
    needs_full_check: bool = False  # what the model computes depends on the graph's size

    def needed_for(self, outputs: Sequence[Step]) -> list[Step]:
        needed = set(outputs)
        for step in reversed(self.steps):
            if step in needed:
                needed.update(step.inputs)
        return [step for step in self.steps if step in needed]

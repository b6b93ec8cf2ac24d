"""The record of one forward pass: steps, and the steps that they read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from gnnscope.paths.engines.origins import FREE, Content, Ends, Origin, Untraceable
from gnnscope.paths.graph import Link


@dataclass(frozen=True, eq=False)
class Move:
    """Row `r` of a step is row `rows[r]` of its input number `sources[r]`, or of its only one."""

    rows: Tensor
    sources: Tensor | None = None
    ends: Ends | None = None  # where `rows` are one end of some edges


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
    move: Move | None = None  # the step only rearranges rows
    origin: Origin = FREE
    is_view: bool = False  # of its input's memory, so it costs nothing
    runs_user_code: bool = False
    row_bytes: int = 0  # of one slice along `axis`
    inner_bytes: int = 0  # of the widest such slice that a fused function makes on its way
    height: int = field(init=False)  # hops in the longest chain up to here
    order: int = 0  # on the tape

    def __post_init__(self) -> None:
        self.height = max((step.height for step in self.inputs), default=0)

    @property
    def fault(self) -> Untraceable | None:
        """Why the value is unknown, which matters only if it is read."""
        return self.origin.fault

    def note_form(self, *like: Tensor) -> None:
        """`like` has the shape and type of the step's value, or of each item of it."""
        self.row_bytes = sum(t.numel() * t.element_size() for t in like) // max(1, self.size)


def constant(value: Tensor, origin: Origin = FREE) -> Step:
    size = value.shape[origin.axis] if value.ndim else 0
    step = Step("constant", value=value, axis=origin.axis, size=size, origin=origin)
    step.note_form(value)
    return step


@dataclass(eq=False, repr=False, kw_only=True)
class Hop(Step):
    """`function(senders, receivers, edges)`, where the first `senders` inputs cross `link`.

    If the link has stays, as many inputs follow that hold what each node sends to itself.
    Without `input_axes`, the function needs every node, and its senders even when they are cut.
    """

    link: Link
    senders: int
    sender_count: int
    blanks: tuple[Tensor, ...]  # the senders of a cut hop: the right shapes, with no rows
    layer: int = 0
    # Turns the senders, once, into what `function` reads at any row without further cost.
    prepare: Callable[..., Any] | None = None
    message: Step | None = None  # of a hand-written hop: the value on the edges that it reduces

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.origin.content != Content.DEGREE:  # a degree adds nothing to the model's reach
            beyond = max((step.height for step in self.inputs[: self.senders]), default=0)
            self.height = max(self.height, 1 + beyond)

    @property
    def sent(self) -> int:
        """How many inputs have a row for each sender."""
        return self.senders * (1 if self.link.stays is None else 2)


@dataclass
class Record:
    steps: list[Step]  # in the order of the forward pass
    output: Step
    embeddings: dict[Step, set[tuple[int, str]]]  # (layer, node type) of what enters each layer
    attention: dict[tuple[int, int], list[Step]]  # by (layer, relation): each receiver's share
    notes: list[str] = field(default_factory=list)
    why_check: str | None = None  # why it must be held against a real pass, if it must
    left_torch: bool = False  # node features went where their use cannot be followed
    has_hops_outside_layers: bool = False
    counts_edges_in: set[Any] = field(default_factory=set)  # as `Trace`'s

    def needed_for(self, outputs: Sequence[Step]) -> list[Step]:
        return needed_for(self.steps, outputs)


def needed_for(steps: list[Step], outputs: Sequence[Step]) -> list[Step]:
    needed = set(outputs)
    for step in reversed(steps):
        if step in needed:
            needed.update(step.inputs)
    return [step for step in steps if step in needed]

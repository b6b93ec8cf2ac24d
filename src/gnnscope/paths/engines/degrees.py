"""A sender keeps its intact degree, and a receiver's degree counts the edges that are left.

A degree that is gathered along an edge is plainly the sender's. One that is applied to a node's
row between two hops could be either: it may finish the first hop, as in a mean, or prepare the
second, as in `x / deg.sqrt()`. This file tells which.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from operator import is_
from types import FrameType
from typing import Any

from gnnscope.paths.engines.origins import Content, Kind, Untraceable
from gnnscope.paths.engines.steps import Hop, Record, Step, constant
from gnnscope.paths.engines.tape import Tape, call_stack

_LINEAR = frozenset(
    """add radd iadd sub mul rmul imul truediv div linear matmul mm cat stack sum mean view reshape
    flatten squeeze unsqueeze clone contiguous to item rows movedim""".split()  # noqa: SIM905
)
_UNCLEAR = (
    "a degree scales the nodes between two hops, and could belong to either. Put each layer into "
    "a function or module of its own, or look the degree up by edge, as in deg[edge_index[0]]"
)


@dataclass
class _Place:
    """Where in the model's code a step was made."""

    frames: list[FrameType]
    line: tuple[int, ...]  # the place in each of them, which is equal for each turn of a loop
    layer: Any
    problem: Untraceable | None = None
    scales_senders: bool = False


class Degrees:
    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._places: dict[Step, _Place] = {}  # of hops, and of steps that apply a degree
        self._for_senders: set[Step] = set()  # the latter, where they prepare a hop
        self._intact: dict[Step, Step] = {}
        self.in_use = False
        tape.on_step = self._note

    def _note(self, step: Step) -> None:
        if isinstance(step, Hop) and _is_degree(step):
            self.in_use = True
        elif self.in_use and _applies_degree(step):
            self._places[step] = self._here()
            self._places[step].problem = self._tape.problem(_UNCLEAR)

    def note_hop(self, hop: Step, scales_senders: bool) -> None:
        """For a hand-written hop, whose code may go on to normalise it."""
        self._places[hop] = replace(self._here(), scales_senders=scales_senders)

    def as_sent(self, step: Step, messages: Collection[Step] = ()) -> Step:
        """This value as its node sends it. `messages` are the other values on those edges."""
        if _is_degree(step) or _sums_only(step, messages):
            return self._as_constant(step)
        if not self.in_use:
            return step
        since, last_hop = _since_last_hop(step)
        uses = [use for use in since if use in self._places]
        chosen = {use for use in uses if self._is_senders(use, last_hop, since)}
        self._for_senders |= chosen
        new: dict[Step, Step] = {}
        for old in since:
            if old in chosen or any(source in new for source in old.inputs):
                inputs = tuple(
                    self._as_constant(s) if old in chosen and _is_degree(s) else new.get(s, s)
                    for s in old.inputs
                )
                new[old] = self._tape.add(replace(old, inputs=inputs))
                self._places.pop(new[old], None)
        return new.get(step, step)

    def assign_layers(self, record: Record) -> None:
        """Count a degree anew for each layer that uses it, so that a cut at one layer is exact."""
        steps: list[Step] = []
        copies: dict[tuple[Step, int], Step] = {}

        def at_layer(step: Step, layer: int) -> Step:
            if _is_degree(step) and (step, layer) not in copies:
                inputs = tuple(at_layer(source, layer) for source in step.inputs)
                steps.append(copy := replace(step, inputs=inputs))
                copies[step, layer] = copy
                if isinstance(copy, Hop):
                    copy.layer = layer
            return copies.get((step, layer), step)

        for step in record.steps:
            if step.origin.content == Content.FEATURES:
                own = max(1, step.height + (step in self._for_senders))
                layer = step.layer if isinstance(step, Hop) else own
                step.inputs = tuple(at_layer(source, layer) for source in step.inputs)
            steps.append(step)
        record.steps = steps

    def _is_senders(self, use: Step, last_hop: Step | None, since: list[Step]) -> bool:
        own, before, after = self._places[use], self._places.get(last_hop), self._here()  # type: ignore[arg-type]
        if before is None or before.layer not in (None, own.layer):
            return True  # no hop came before, or its layer has returned
        # It belongs to the hop with which it shares more of the running functions.
        shared = [_shared_frames(own, hop) for hop in (before, after)]
        if shared[0] != shared[1]:
            return shared[1] > shared[0]
        if own.line < before.line:
            return True  # a loop has come round since the last hop
        raw, downstream, later = {last_hop}, {last_hop}, {use}
        for step in since:
            if step is not use and step not in self._places and step.name.strip("_") in _LINEAR:
                raw |= {step} if raw & set(step.inputs) else set()
            downstream |= {step} if downstream & set(step.inputs) else set()
            later |= {step} if later & set(step.inputs) else set()
        if use not in downstream:
            return False  # a node's own term, which is added to what has arrived
        # Two signs must agree: that this hop is written like the last, and that the last one's sum
        # has been worked on since.
        is_last = not any(step in self._places for step in later - {use})
        is_senders = before.scales_senders and is_last
        if before.line == after.line and not is_senders:
            return False  # it follows the hop within one turn of a loop
        if is_senders == bool(raw & set(use.inputs)):
            raise self._tape.refuse(own.problem or _UNCLEAR)
        return is_senders

    def _as_constant(self, step: Step) -> Step:
        if step not in self._intact:
            self._intact[step] = self._tape.add(constant(self._tape.evaluate(step), step.origin))
        return self._intact[step]

    def _here(self) -> _Place:
        frames = [
            f for f in call_stack() if not f.f_globals.get("__name__", "").startswith("gnnscope.")
        ]
        return _Place(frames, tuple(frame.f_lasti for frame in frames), self._tape.layer)


def _shared_frames(a: _Place, b: _Place) -> int:
    return sum(map(is_, a.frames, b.frames))


def _is_degree(step: Step) -> bool:
    return step.origin.content == Content.DEGREE and step.value is None


def _applies_degree(step: Step) -> bool:
    is_features = step.origin.content == Content.FEATURES and step.origin.kind is Kind.NODES
    return is_features and not isinstance(step, Hop) and any(map(_is_degree, step.inputs))


def _sums_only(step: Step, weights: Collection[Step]) -> bool:
    """Whether this follows from sums of those edge weights alone: a degree of learned weights."""
    if isinstance(step, Hop):
        return step.message in weights and step.row_bytes <= 8
    sources = [s for s in step.inputs if s.origin.content or s.value is None]
    is_narrow = bool(weights and sources) and step.row_bytes <= 8
    return is_narrow and all(_sums_only(source, weights) for source in sources)


def _since_last_hop(step: Step) -> tuple[list[Step], Step | None]:
    """The latest hop that this value reads, and the steps that lead to the value since then."""
    found, waiting = {step}, [step]
    while waiting:
        last = waiting.pop()
        new = [] if isinstance(last, Hop) or _is_degree(last) else set(last.inputs) - found
        found.update(new)
        waiting += new
    ordered = sorted((s for s in found if not _is_degree(s)), key=lambda s: s.order)
    hops = [n for n, source in enumerate(ordered) if isinstance(source, Hop)]
    return (ordered[hops[-1] + 1 :], ordered[hops[-1]]) if hops else (ordered, None)

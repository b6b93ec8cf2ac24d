"""Ties the tensors that a model holds to the steps that compute them.

While it is recorded, the model gets a placeholder in place of any value that depends on a hop: a
single NaN, expanded to the right shape. Recording thus costs little on any graph. All other values
are constants, which are computed for real.
"""

import linecache
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import PurePath
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from gnnscope.model.guard import storage_key
from gnnscope.model.reach import is_users
from gnnscope.paths.engines.kernels import outside_kernel_watch
from gnnscope.paths.engines.memo import Memo
from gnnscope.paths.engines.origins import FREE, Kind, Origin, Untraceable, merged
from gnnscope.paths.engines.plan import Plan
from gnnscope.paths.engines.replay import Replay
from gnnscope.paths.engines.steps import Step, constant, needed_for
from gnnscope.paths.graph import Link
from gnnscope.paths.states import INTACT

_ALIASED = "a tensor is changed in place, and then read through another view of its memory"


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.paused = False
        self.refusal: Untraceable | None = None
        self.on_step: Callable[[Step], None] = lambda _: None
        self.layer: Any = None  # the message-passing layer that is running
        # Keyed by id(). `_held` keeps each tensor alive, so that no id is used twice.
        self.live: dict[int, Step] = {}
        self.links: dict[int, Link] = {}
        self._constants: dict[int, Step] = {}
        self._held: list[Tensor] = []
        self._aliases: dict[int, list[Tensor]] = {}
        self._constants_in: dict[int, list[Tensor]] = defaultdict(list)
        self._overwritten: set[int] = set()
        # The origins of constants, which may die. A note is void if its memory was rewritten since.
        self._notes: dict[int, tuple[weakref.ref[Tensor], Origin, int]] = {}
        self._rewrites: list[tuple[int, Tensor, Origin]] = []

    def problem(self, what: str) -> Untraceable:
        """An error that says where in the user's code the model is now, and then any remedy."""
        cause, stop, remedy = what.partition(". ")
        inside = f" in {type(self.layer).__name__}" if self.layer is not None else ""
        error = Untraceable(f"{cause}{inside}{users_line()}{stop}{remedy}")
        error.layer = self.layer
        return error

    def refuse(self, reason: str | Untraceable) -> Untraceable:
        """The error to raise. It is kept too, in case the model catches it."""
        self.refusal = self.refusal or (self.problem(reason) if isinstance(reason, str) else reason)
        return self.refusal

    @contextmanager
    def pause(self, runs_user_code: bool = False) -> Iterator[None]:
        """For torch calls that are no part of the model. Only the user's code needs the guard."""
        before, self.paused = self.paused, True
        try:
            unguarded = nullcontext() if runs_user_code else torch._C.DisableTorchFunction()
            with unguarded, nullcontext() if before else outside_kernel_watch():
                yield
        finally:
            self.paused = before

    def name_link(self, adjacency: Tensor, link: Link) -> Tensor:
        self.links[id(adjacency)] = link
        self._held.append(adjacency)
        return adjacency

    def origin_of(self, tensor: Tensor) -> Origin:
        if (step := self.live.get(id(tensor))) is not None:
            return step.origin
        holder, origin, noted_at = self._notes.get(id(tensor), (None, FREE, 0))
        if holder is not None and holder() is not tensor:
            origin, noted_at = FREE, 0
        for storage, written, new in self._rewrites[noted_at:]:
            if storage == storage_key(tensor):
                origin = _after_rewrite(tensor, origin, written, new)
        return origin

    def is_constant(self, tensor: Tensor | None) -> bool:
        """Whether it is known already, and holds nothing of any node."""
        origin = FREE if tensor is None else self.origin_of(tensor)
        return id(tensor) not in self.live and not (origin.has_rows or origin.fault)

    def note(self, tensor: Tensor, origin: Origin) -> Tensor:
        """Remember the origin of a constant."""
        self._notes[id(tensor)] = weakref.ref(tensor), origin, len(self._rewrites)
        return tensor

    def note_rewrite(self, written: Tensor, origin: Origin) -> None:
        """A constant was changed in place, and with it every view of its memory."""
        storage = storage_key(written)
        self._rewrites.append((storage, written, origin))
        self.note(written, origin)
        for tensor in self._held:
            if id(tensor) in self.links and storage_key(tensor) == storage:
                del self.links[id(tensor)]

    def step_of(self, tensor: Tensor) -> Step:
        step = self.live.get(id(tensor)) or self._constants.get(id(tensor))
        if step is None:
            self.check_current([tensor])
            step = self.add(constant(tensor.detach(), self.origin_of(tensor)))
            self._constants[id(tensor)] = step
            self._constants_in[storage_key(tensor)].append(tensor)
            self._held.append(tensor)
        return step

    def nodes_of(self, tensor: Tensor, axis: int = 0) -> Step:
        """The step of a tensor that is used as if it had a row for each node along `axis`."""
        step = self.step_of(tensor)
        origin = step.origin.as_nodes(axis)
        if origin is step.origin:
            return step
        if step.origin.has_rows and origin.fault is None:
            fault = self.problem("columns are taken for nodes, which mixes the rows of all nodes")
            origin = replace(origin, fault=fault)
        if step.value is not None and not (step.origin.has_rows or axis):
            step.origin = origin  # a table with a row for each node
            return step
        adopted = Step("nodes", _same, (step,), axis=axis, size=tensor.shape[axis], origin=origin)
        adopted.note_form(tensor)
        return self.add(adopted)

    def follow(self, tensor: Tensor, step: Step | None = None) -> Step:
        """From now on, record what is computed from this tensor, even if it is a constant."""
        step = self.live[id(tensor)] = step or self.step_of(tensor)
        return step

    def add(self, step: Step) -> Step:
        step.order = len(self.steps)
        self.steps.append(step)
        self.on_step(step)
        return step

    def unknown(self, fault: Untraceable) -> Step:
        return self.add(Step("unknown", origin=Origin(fault=fault)))

    def placeholder(self, step: Step, like: Tensor, shape: Sequence[int]) -> Tensor:
        fill = torch.nan if like.is_floating_point() else 0
        tensor = torch.full((), fill, dtype=like.dtype, device=like.device).expand(shape)
        step.note_form(tensor)
        self.live[id(tensor)] = step
        self._held.append(tensor)
        return tensor

    def evaluate(self, step: Step) -> Tensor:
        """The step's value with nothing cut."""
        steps = needed_for(self.steps, [step])
        for fault in filter(None, (source.fault for source in steps)):
            raise self.refuse(fault)
        found: dict[int, Tensor] = {}
        output = Plan(steps, [(step, None)]).outputs[0]
        with self.pause(runs_user_code=True):
            Replay(Memo(0), nullcontext()).run(output, [INTACT], found.__setitem__)
        return found[0]

    def share_memory(self, view: Tensor, base: Tensor) -> None:
        self.live[id(view)].is_view = True
        group = self._aliases.setdefault(id(base), [base])
        group.append(view)
        self._aliases[id(view)] = group

    def overwrite(self, tensor: Tensor, step: Step) -> None:
        """`tensor` was changed in place by a recorded call, which leaves its memory untouched."""
        members, unknown = self._aliases.get(id(tensor), [tensor]), None
        if id(tensor) not in self.live:
            self.step_of(tensor)
        for member in members:
            others = [member]
            if id(member) in self._constants:
                self._overwritten.add(storage_key(member))
                others += self._constants_in[storage_key(member)]
            for other in (other for other in others if other is not tensor):
                unknown = self.live[id(other)] = unknown or self.unknown(self.problem(_ALIASED))
        step.note_form(tensor)
        self.live[id(tensor)] = step

    def check_current(self, constants: Iterable[Tensor]) -> None:
        if self._overwritten and any(storage_key(t) in self._overwritten for t in constants):
            raise self.refuse(_ALIASED)

    def keep_constants_in(self, storage: int) -> None:
        """This memory is about to change: give the steps that read it their own copies."""
        for tensor in self._constants_in.pop(storage, []) if storage else []:
            self._constants.pop(id(tensor)).value = tensor.clone()
            self.live.pop(id(tensor), None)
            for view in self._aliases.pop(id(tensor), [tensor])[1:]:
                self.live[id(view)] = self.unknown(self.problem(_ALIASED))

    def stand_in(self, tensor: Tensor, axis: int | None = None) -> Tensor:
        """A real tensor to try a call on: all of `tensor`, or one slice along `axis`."""
        if tensor.layout != torch.strided:
            return tensor if axis is None else tensor.to_sparse_coo().narrow_copy(axis, 0, 1)
        if axis is not None:
            tensor = tensor.narrow(axis, 0, min(1, tensor.shape[axis]))
        return tensor.contiguous()


def call_stack() -> list[FrameType]:
    """The running frames, outermost first, from the model's own call on."""
    frames, frame = [], sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") != "gnnscope.model.runner":
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def is_called_by_user() -> bool:
    """Whether the torch call in progress comes straight from the user's code."""
    homes = (frame.f_globals.get("__name__") or "" for frame in reversed(call_stack()))
    return is_users(next((h for h in homes if not h.startswith(("torch.", "gnnscope."))), "torch"))


def users_line() -> str:
    """Where the user's code is now, to end a sentence with."""
    for frame in reversed(call_stack()):
        if is_users(frame.f_globals.get("__name__")):
            file, number = frame.f_code.co_filename, frame.f_lineno
            code = linecache.getline(file, number).strip()
            return f", at {PurePath(file).name} line {number}" + (f" (`{code}`)" if code else "")
    return ""


def _same(value: Tensor) -> Tensor:
    return value


def _after_rewrite(tensor: Tensor, old: Origin, written: Tensor, new: Origin) -> Origin:
    """The origin of `tensor`, now that the view `written` of its memory has the origin `new`."""
    both = merged([old, new])
    if not (old.has_rows or new.has_rows):
        return both
    rows = new if new.has_rows else old
    lines_up = all(o.kind in (Kind.FREE, Kind.NODES) and o.axis == 0 for o in (old, new)) and (
        tensor.shape[:1] == written.shape[:1] and tensor.stride()[:1] == written.stride()[:1]
    )
    fault = both.fault or both.doubt or (None if lines_up else Untraceable(_ALIASED))
    return replace(rows, content=both.content, fault=fault)

"""Ties the tensors that a model holds to the steps that compute them.

While it is recorded, the model gets a placeholder in place of any value that depends on a hop: a
single NaN, expanded to the right shape. Recording thus costs the same on any graph, and a value
that slips past the record comes back as NaN, which the self-check cannot miss.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from gnnscope.model.isolation import storage_key
from gnnscope.paths.engines.steps import Step, Untraceable, constant
from gnnscope.paths.graph import Link

_ALIASED = "a tensor is changed in place, and then read through another view of its memory"


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.paused = False
        self.refusal: Untraceable | None = None
        # Keyed by id(). `_held` keeps each tensor alive, so that no id is used twice.
        self.live: dict[int, Step] = {}
        self.links: dict[int, Link] = {}
        self._constants: dict[int, Step] = {}
        self._held: list[Tensor] = []
        self._aliases: dict[int, list[Tensor]] = {}
        self._constants_in: dict[int, list[Tensor]] = defaultdict(list)
        self._overwritten: set[int] = set()

    def refuse(self, reason: str) -> Untraceable:
        """The error to raise. It is kept too, in case the model catches it."""
        self.refusal = self.refusal or Untraceable(reason)
        return self.refusal

    @contextmanager
    def pause(self, runs_user_code: bool = False) -> Iterator[None]:
        """For torch calls that are no part of the model. Only the user's code needs the guard."""
        before, self.paused = self.paused, True
        try:
            with nullcontext() if runs_user_code else torch._C.DisableTorchFunction():
                yield
        finally:
            self.paused = before

    def name_link(self, adjacency: Tensor, link: Link) -> Tensor:
        self.links[id(adjacency)] = link
        self._held.append(adjacency)
        return adjacency

    def step_of(self, tensor: Tensor) -> Step:
        step = self.live.get(id(tensor)) or self._constants.get(id(tensor))
        if step is None:
            self.check_current([tensor])
            step = self._constants[id(tensor)] = self.add(constant(tensor))
            self._constants_in[storage_key(tensor)].append(tensor)
            self._held.append(tensor)
        return step

    def follow(self, tensor: Tensor) -> Step:
        """From now on, record what is computed from this tensor, even if it is a constant."""
        step = self.live[id(tensor)] = self.step_of(tensor)
        return step

    def add(self, step: Step) -> Step:
        self.steps.append(step)
        return step

    def placeholder(self, step: Step, like: Tensor, shape: Sequence[int]) -> Tensor:
        fill = torch.nan if like.is_floating_point() else 0
        tensor = torch.full((), fill, dtype=like.dtype, device=like.device).expand(shape)
        step.note_form(tensor)
        self.live[id(tensor)] = step
        self._held.append(tensor)
        return tensor

    def share_memory(self, view: Tensor, base: Tensor) -> None:
        self.live[id(view)].is_view = True
        group = self._aliases.setdefault(id(base), [base])
        group.append(view)
        self._aliases[id(view)] = group

    def overwrite(self, tensor: Tensor, step: Step) -> None:
        """`tensor` was changed in place by a recorded call, which leaves its memory untouched."""
        unknown = self.add(Step("unknown", fault=_ALIASED))
        for member in self._aliases.get(id(tensor), [tensor]):
            if id(member) in self._constants:
                self._overwritten.add(storage_key(member))
                others = self._constants_in[storage_key(member)]
                self.live.update((id(other), unknown) for other in others)
            self.live[id(member)] = unknown
        step.note_form(tensor)
        self.live[id(tensor)] = step

    def check_current(self, constants: Iterable[Tensor]) -> None:
        if self._overwritten and any(storage_key(t) in self._overwritten for t in constants):
            raise self.refuse(_ALIASED)

    def keep_constants_in(self, storage: int, forget: bool = True) -> None:
        """This memory is about to change: give the steps that read it their own copies."""
        for tensor in self._constants_in.pop(storage, []) if storage else []:
            self._constants.pop(id(tensor)).value = tensor.clone()
            if not forget:
                continue
            self.live.pop(id(tensor), None)
            for view in self._aliases.pop(id(tensor), [tensor])[1:]:
                self.live[id(view)] = self.add(Step("unknown", fault=_ALIASED))

    def stand_in(self, tensor: Tensor, axis: int | None = None) -> Tensor:
        """A real tensor to try a call on: all of `tensor`, or one slice along `axis`."""
        if axis is not None:
            tensor = tensor.narrow(axis, 0, min(1, tensor.shape[axis]))
        return tensor.contiguous() if tensor.layout == torch.strided else tensor

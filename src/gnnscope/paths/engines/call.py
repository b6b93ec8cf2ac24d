"""One torch call of the model's, and how its result is made: for real, or as a step."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.model.guard import storage_key
from gnnscope.paths.engines import dense
from gnnscope.paths.engines.nesting import fill, template_of, tensors_in
from gnnscope.paths.engines.origins import Origin, Untraceable, merged, worst
from gnnscope.paths.engines.steps import Move, Step
from gnnscope.paths.engines.tape import Tape
from gnnscope.paths.room import WORTH_CHECKING, require_room

_ADDITIONS = frozenset({torch.add, Tensor.add, Tensor.add_, Tensor.__add__, Tensor.__iadd__})

OriginOf = Callable[[int, Tensor], Origin]  # from a result's place among the results, and its form


@dataclass
class Call:
    tape: Tape
    name: str
    func: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: list[Tensor]
    origins: list[Origin]
    written: Tensor | None  # the operand that it changes in place

    @property
    def is_live(self) -> bool:
        """Whether it reads a value that a cut may change."""
        return any(id(operand) in self.tape.live for operand in self.operands)

    def argument(self, position: int, *names: str, default: Any = None) -> Any:
        given = self.args[position] if len(self.args) > position else default
        return next((self.kwargs[name] for name in names if name in self.kwargs), given)

    def origin(self, operand: Tensor) -> Origin:
        return next(o for t, o in zip(self.operands, self.origins, strict=True) if t is operand)

    def problem(self, what: str) -> Untraceable:
        return self.tape.problem(f"`{self.name.strip('_')}` {what}")

    def failed(self, fault: Untraceable) -> Any:
        """The result, marked as one that the model's output must not depend on."""
        origin = merged(self.origins)
        return self.emit(lambda *_: replace(origin, fault=worst(fault, origin.fault)))

    def pure(self) -> Callable[..., Any]:
        """The call as a function of its operands, which changes none of them."""
        func, args, kwargs, in_place = self.func, self.args, self.kwargs, self.written is not None
        if not kwargs and all(isinstance(arg, Tensor) or arg is None for arg in args):
            # Named, so that the record's sums can be fused.
            if func is F.linear:
                return dense.linear
            if func in _ADDITIONS and len({(arg.shape, arg.dtype) for arg in args}) == 1:
                return dense.add_up
        if in_place and kwargs.get("inplace"):
            kwargs, in_place = {**kwargs, "inplace": False}, False
        template = template_of((args, kwargs))
        func = dense.linear if func is F.linear else func
        if func is Tensor.view and not isinstance(args[-1], torch.dtype) and not kwargs:
            func = Tensor.reshape  # a replayed value may lie in memory otherwise than the model's

        def call(*operands: Tensor) -> Any:
            if in_place:
                operands = (operands[0].clone(memory_format=torch.contiguous_format), *operands[1:])
            filled_args, filled_kwargs = fill(template, operands)
            result = func(*filled_args, **filled_kwargs)
            return operands[0] if in_place else result

        return call

    def emit(
        self,
        origin_of: OriginOf,
        axes: Sequence[int | None] | None = None,
        function: Callable[..., Any] | None = None,
        move: Move | None = None,
    ) -> Any:
        """Run the call if it is on constants, and otherwise record it.

        `axes` are those of the operands' rows, if each row of the result is computed apart.
        `function` stands in for a call that names the number of rows.
        """
        if not self.is_live:
            return self._run(origin_of)
        tape, function = self.tape, function or self.pure()
        pairs = list(zip(self.operands, axes or [None] * len(self.operands), strict=True))
        stand_ins = [tape.stand_in(*pair) for pair in pairs]
        inputs, result = tuple(map(tape.step_of, self.operands)), function(*stand_ins)
        rows = next((x.shape[axis] for x, axis in pairs if axis is not None), None)

        def placeholder(place: int, example: Tensor, function: Callable[..., Any]) -> Tensor:
            origin, shape = origin_of(place, example), list(example.shape)
            if rows is not None:
                shape[origin.axis] = rows
            step = Step(self.name, function, inputs, axes and tuple(axes), origin.axis, move=move)  # type: ignore[arg-type]
            step.origin, step.size = origin, shape[origin.axis] if shape else 0
            tensor = tape.placeholder(tape.add(step), example, shape)
            if self.written is None and storage_key(example) == storage_key(stand_ins[0]) != 0:
                tape.share_memory(tensor, self.operands[0])
            return tensor

        if isinstance(result, Tensor):
            return self.returned(placeholder(0, result, function))
        items = [r for r in result if r is not None] if isinstance(result, tuple | list) else []
        if not (items and all(map(torch.is_tensor, items))):
            raise tape.refuse(f"computed values leave torch (in `{self.name}`)")
        made = iter(range(len(items)))
        return type(result)(
            [
                item if item is None else placeholder(next(made), item, _item_of(function, n))
                for n, item in enumerate(result)
            ]
        )

    def returned(self, result: Tensor) -> Any:
        """What the call returns if `result` is its value, which may go into an operand."""
        if self.written is None:
            return result
        if id(result) in self.tape.live:
            self.tape.overwrite(self.written, self.tape.live[id(result)])
        else:
            self.tape.keep_constants_in(storage_key(self.written))
            self.tape.note_rewrite(self.written.copy_(result), self.tape.origin_of(result))
        return None if self.name == "__setitem__" else self.written

    def _run(self, origin_of: OriginOf) -> Any:
        tape, args, written = self.tape, self.args, self.written
        tape.check_current(self.operands)
        if written is not None:
            tape.keep_constants_in(storage_key(written))
        if self.func is F.linear and len(args) > 1:
            needed = math.prod(args[0].shape[:-1]) * len(args[1]) * args[1].element_size()
            if needed > WORTH_CHECKING:
                require_room(2 * needed, args[0].device, "The model's input layer")
        result = (dense.linear if self.func is F.linear else self.func)(*args, **self.kwargs)
        if written is not None:
            old, new = self.origin(written), origin_of(0, written)
            if not new.is_like(old):
                tape.note_rewrite(written, new)
            return result
        for place, tensor in enumerate(results_in(result)):
            if not any(tensor is operand for operand in self.operands):
                tape.note(tensor, origin_of(place, tensor))
        return result


def results_in(result: Any) -> list[Tensor]:
    return tensors_in(list(result) if isinstance(result, tuple) else result)


def _item_of(call: Callable[..., Any], position: int) -> Callable[..., Tensor]:
    return lambda *operands: call(*operands)[position]

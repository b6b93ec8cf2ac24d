"""Tensors inside tuples, lists and dicts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

_SLOT = torch.empty(0)


def replace_tensors(held: Any, replace: Callable[[Tensor], Any]) -> Any:
    """`held`, with each tensor in it replaced. Much quicker than torch's pytree."""
    if isinstance(held, Tensor):
        return replace(held)
    if type(held) in (tuple, list):
        return type(held)([replace_tensors(item, replace) for item in held])
    if type(held) is dict:
        return {key: replace_tensors(item, replace) for key, item in held.items()}
    return held


def tensors_in(held: Any) -> list[Tensor]:
    found: list[Tensor] = []
    replace_tensors(held, found.append)
    return found


def template_of(held: Any) -> Any:
    """`held` without its tensors, for `fill` to put others in their places."""
    return replace_tensors(held, lambda _: _SLOT)


def fill(template: Any, tensors: Sequence[Tensor]) -> Any:
    values = iter(tensors)
    return replace_tensors(template, lambda _: next(values))

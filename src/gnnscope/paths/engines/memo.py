"""Values kept between cuts, within a budget of bytes."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.nesting import tensors_in

NEVER = math.inf


@dataclass(slots=True)
class _Entry:
    value: Any
    size: int
    next_use: float


class Memo:
    """When full, drops what will be used last. What has no known use goes first, oldest first."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._entries: dict[Hashable, _Entry] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def __getitem__(self, key: Hashable) -> Any:
        return self._entries[key].value

    def put(self, key: Hashable, value: Any, next_use: float) -> None:
        self.drop(key)
        size = sum(map(_bytes_of, tensors_in(value)))
        if size > self.budget:
            return
        self._entries[key] = _Entry(value, size, next_use)
        self.size += size
        if self.size > self.budget:
            # Going below the budget spares the next few calls this sort.
            for victim in sorted(self._entries, key=lambda k: -self._entries[k].next_use):
                if self.size <= 0.95 * self.budget:
                    break
                self.drop(victim)

    def expect(self, key: Hashable, next_use: float) -> None:
        if key in self._entries:
            self._entries[key].next_use = next_use

    def clear(self) -> None:
        self._entries, self.size = {}, 0

    def drop(self, key: Hashable) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self.size -= entry.size


def _bytes_of(tensor: Tensor) -> int:
    size = tensor.numel() * tensor.element_size()
    return min(size, tensor.untyped_storage().nbytes()) if tensor.layout == torch.strided else size

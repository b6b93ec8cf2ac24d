"""Memory for large values. The allocator maps each afresh, and its page faults are slow."""

import math
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_MAPPED_AFRESH = 1 << 24  # bytes
_CACHE_LINE = 64


class _Pool:
    """The buffers of values that died. It grows only when all are in use, so it adds no peak."""

    def __init__(self) -> None:
        self.free: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        if not self.free:
            return np.empty(size, np.uint8)  # NumPy asks for huge pages, where torch does not
        buffer = self.free.pop(int(np.argmin([abs(len(b) - size) for b in self.free])))
        buffer.resize(size, refcheck=False)  # keeps the pages that it has
        return buffer


_pool: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def reusing_buffers() -> Iterator[None]:
    token = _pool.set(_Pool())
    try:
        yield
    finally:
        _pool.reset(token)


def allocate(shape: Sequence[int], like: Tensor) -> Tensor:
    size = math.prod(shape) * like.element_size()
    if not like.is_cpu or size < _MAPPED_AFRESH:
        return like.new_empty(shape)
    buffer = (_pool.get() or _Pool()).take(size + _CACHE_LINE)
    start = -buffer.ctypes.data % _CACHE_LINE
    lent = buffer[start : start + size]  # lives as long as the tensor's storage does
    weakref.finalize(lent, _give_back, buffer).atexit = False
    return torch.from_numpy(lent).view(like.dtype).view(*shape)


def _give_back(buffer: np.ndarray) -> None:
    if pool := _pool.get():
        pool.free.append(buffer)

"""Memory for large values. The allocator maps each afresh, and its page faults are slow."""

import math
import mmap
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

_MAPPED_AFRESH = 1 << 24  # bytes
# NumPy is slow to resize a buffer of this size. Linux can move a mapping's pages instead.
_REMAPPED = 1 << 25 if sys.platform == "linux" else math.inf
_CACHE_LINE, _HUGE_PAGE = 64, 1 << 21

Buffer = np.ndarray | mmap.mmap


class _Pool:
    """The buffers of values that died. It grows only when all of a kind are in use."""

    def __init__(self) -> None:
        self.free: list[Buffer] = []

    def take(self, size: int) -> Buffer:
        is_mapped = size >= _REMAPPED
        size += -size % _HUGE_PAGE if is_mapped else 0
        fitting = [n for n, b in enumerate(self.free) if isinstance(b, mmap.mmap) == is_mapped]
        if not fitting:  # NumPy too asks for huge pages, where torch does not
            return _mapping(size) if is_mapped else np.empty(size, np.uint8)
        buffer = self.free.pop(min(fitting, key=lambda n: abs(len(self.free[n]) - size)))
        if isinstance(buffer, mmap.mmap):
            buffer.resize(size)
        else:
            buffer.resize(size, refcheck=False)
        return buffer


def _mapping(size: int) -> mmap.mmap:
    buffer = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # a kernel without huge pages
        buffer.madvise(mmap.MADV_HUGEPAGE)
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
    start = -np.frombuffer(buffer, np.uint8).ctypes.data % _CACHE_LINE
    lent = np.frombuffer(buffer, np.uint8, size, start)  # lives as long as the tensor's storage
    weakref.finalize(lent, _give_back, buffer).atexit = False
    return torch.from_numpy(lent).view(like.dtype).view(*shape)


def _give_back(buffer: Buffer) -> None:
    if pool := _pool.get():
        pool.free.append(buffer)

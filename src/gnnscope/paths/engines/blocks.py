"""Computes large values a block of rows at a time.

The allocator maps each large tensor afresh, and on a graph of millions of nodes the page faults
then cost as much as the arithmetic. Temporaries of a block are reused and stay in the cache.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.buffers import allocate

BLOCK_VALUES = {"cpu": 1 << 21, "cuda": 1 << 28}


def block_values(device: torch.device) -> int:
    return BLOCK_VALUES.get(device.type, BLOCK_VALUES["cuda"])


def row_width(values: Iterable[Any]) -> int:
    """The most numbers in a row of any of these tensors, or tuples of tensors."""
    widths = (math.prod(v.shape[1:]) if isinstance(v, Tensor) else row_width(v) for v in values)
    return max(1, max(widths, default=1))


def assemble(blocks: Iterable[Any], rows: int) -> Any:
    """Like `torch.cat`, for tensors or tuples of them, but holding one block at a time."""
    wholes: list[Tensor] = []
    start = 0
    for block in blocks:
        parts = [block] if isinstance(block, Tensor) else block
        wholes = wholes or [allocate((rows, *part.shape[1:]), part) for part in parts]
        for whole, part in zip(wholes, parts, strict=True):
            whole[start : start + len(part)] = part
        start += len(parts[0])
    return wholes[0] if isinstance(block, Tensor) else tuple(wholes)


def by_row_blocks(
    function: Callable[..., Any], inputs: Sequence[Any], has_rows: Sequence[bool], width: int
) -> Any:
    """`function(*inputs)`, where each row comes from the same row of the inputs that have rows."""
    first = inputs[has_rows.index(True)]
    rows, step = len(first), max(1, block_values(first.device) // width)
    if rows <= 2 * step:
        return function(*inputs)
    pairs = list(zip(inputs, has_rows, strict=True))
    blocks = (
        function(*(x[start : start + step] if is_split else x for x, is_split in pairs))
        for start in range(0, rows, step)
    )
    return assemble(blocks, rows)


def take_rows(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    if x.layout != torch.strided:
        return x.to_sparse_coo().index_select(axis, positions)
    shape = (*x.shape[:axis], len(positions), *x.shape[axis + 1 :])
    return torch.index_select(x, axis, positions, out=allocate(shape, x))

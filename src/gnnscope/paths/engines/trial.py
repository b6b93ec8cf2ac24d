"""Finds out by trying it, at its real size, what a torch call does to the rows of its operands.

It serves the calls that `rowwise` does not list. The operands hold random numbers, so that no
mixing of rows can go unnoticed.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from gnnscope.model.tolerance import close
from gnnscope.paths.engines.nesting import tensors_in

Axes = tuple[int, ...]
_FEWEST_ROWS = 6  # with fewer, a shuffle or a subset shows too little


class Trial:
    """`axes` has, for each operand, those that run over nodes or edges.

    Without a `call`, nothing can be shown.
    """

    def __init__(
        self, call: Callable[..., Any] | None, operands: Sequence[Tensor], axes: Sequence[Axes]
    ) -> None:
        self._call, self._axes = call, axes
        self._generator = torch.Generator().manual_seed(0)
        self._operands = [self._noise(x) if a else x for x, a in zip(operands, axes, strict=True)]

    def row_axes(self, size: int) -> tuple[tuple[int | None, ...], list[int]] | None:
        """If each row is computed apart: the rows' axis in each operand, and in each result."""
        known = [own[0] if own else None for own in self._axes]
        if any(
            a is not None and x.shape[a] != size for x, a in zip(self._operands, known, strict=True)
        ):
            return None
        # A constant may have a row for each node too, such as an LSTM's first state.
        guessed = [
            x.shape.index(size) if axis is None and size in x.shape else axis
            for x, axis in zip(self._operands, known, strict=True)
        ]
        for axes in dict.fromkeys([tuple(known), tuple(guessed)]):
            if (found := self._try_halves(axes, size)) is not None:
                return axes, found
        return None

    def node_axes(self) -> list[Axes | None]:
        """For each result, the axes that follow a shuffle of the nodes.

        A call that treats all nodes alike is a statistic. The entry is None where it does not.
        """
        pairs = list(zip(self._operands, self._axes, strict=True))
        orders = {x.shape[axis]: self._order(x.shape[axis]) for x, own in pairs for axis in own}

        def shuffled(x: Tensor, axes: Axes) -> Tensor:
            for axis in axes:
                x = _rows(x, axis, orders[x.shape[axis]])
            return x

        def axes_of(before: Tensor, after: Tensor) -> Axes | None:
            options = [axis for axis, size in enumerate(before.shape) if size in orders]
            subsets = (axes for count in range(3) for axes in combinations(options, count))
            return next((axes for axes in subsets if close(shuffled(before, axes), after)), None)

        first, second = self._run(self._operands), self._run([shuffled(*pair) for pair in pairs])
        return [axes_of(*pair) for pair in zip(first or (), second or (), strict=False)]

    def _try_halves(self, axes: Sequence[int | None], size: int) -> list[int] | None:
        pairs = list(zip(self._operands, axes, strict=True))
        if size < _FEWEST_ROWS:
            pairs = [(self._grown(x, axis), axis) for x, axis in pairs]
        count, found = max(size, _FEWEST_ROWS), []
        if not (wholes := self._run([x for x, _ in pairs])):
            return None
        for half in self._order(count).chunk(2):
            parts = self._run([x if axis is None else _rows(x, axis, half) for x, axis in pairs])
            found = [
                _axis_of(half, count, *pair) for pair in zip(wholes, parts or (), strict=False)
            ]
            if len(found) != len(wholes) or -1 in found:
                return None
        return found

    def _run(self, operands: Sequence[Tensor]) -> list[Tensor] | None:
        if self._call is None:
            return None
        try:
            results = self._call(*operands)
        except Exception:  # a call may reject other rows in any way it likes
            return None
        items = results if isinstance(results, tuple) else [results]
        return [x.to_dense() for x in tensors_in(list(items))]

    def _order(self, size: int) -> Tensor:
        """A shuffle that is one cycle, so that no node, and no set of nodes, keeps its place."""
        cycle = torch.randperm(size, generator=self._generator)
        return torch.empty_like(cycle).index_copy_(0, cycle, cycle.roll(1))

    def _noise(self, like: Tensor) -> Tensor:
        if like.is_floating_point() and like.layout == torch.strided:
            return torch.randn(like.shape, generator=self._generator).to(like)
        if like.dtype == torch.bool or (like.numel() > 1 and not any(like.stride())):
            # Whole numbers may be indices, so a placeholder's stay small.
            return torch.randint(2, like.shape, generator=self._generator).to(like)
        return like

    def _grown(self, x: Tensor, axis: int | None) -> Tensor:
        if axis is None:
            return x
        if x.is_floating_point() or x.shape[axis] == 0:
            return self._noise(x.new_zeros(*x.shape[:axis], _FEWEST_ROWS, *x.shape[axis + 1 :]))
        return _rows(x, axis, torch.arange(_FEWEST_ROWS) % x.shape[axis])


def _axis_of(rows: Tensor, count: int, whole: Tensor, part: Tensor) -> int:
    """The axis along which `part` is these rows of the `count` in `whole`, or -1."""
    axes = [n for n, size in enumerate(whole.shape) if part.shape[n : n + 1] != (size,)]
    is_one = len(axes) == 1 and whole.shape[axes[0]] == count
    return axes[0] if is_one and close(_rows(whole, axes[0], rows), part) else -1


def _rows(x: Tensor, axis: int, rows: Tensor) -> Tensor:
    x = x if x.layout == torch.strided else x.to_sparse_coo()
    return x.index_select(axis, rows.to(x.device))

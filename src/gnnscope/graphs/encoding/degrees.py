"""Recognises node features that are functions of the degree, so that they can be kept true."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy import ndarray
from scipy.interpolate import make_interp_spline
from torch import Tensor


@dataclass(frozen=True)
class DegreeColumns:
    end: int  # 0 counts the edges that leave a node, 1 those that enter it
    one_hot: ndarray  # a block in which column `degree + shift` is set, as far as it reaches
    shift: int
    smooth: ndarray  # columns that are interpolated between the degrees seen
    seen: ndarray
    values: ndarray  # [seen, smooth]

    @property
    def columns(self) -> ndarray:
        return np.concatenate([self.one_hot, self.smooth])

    def rebuild(self, x: Tensor, edge_index: ndarray) -> None:
        degrees = np.bincount(edge_index[self.end], minlength=len(x))
        table = x.view(len(x), -1)
        if len(self.one_hot):
            table[:, self.one_hot[0] : self.one_hot[-1] + 1] = 0
            hot = (degrees + self.shift).clip(self.one_hot[0], self.one_hot[-1])
            table[np.arange(len(x)), hot] = 1
        if len(self.smooth):
            values = make_interp_spline(self.seen, self.values, k=1)(degrees)
            exact = values if x.is_floating_point() else values.round()
            table[:, self.smooth] = torch.from_numpy(exact).to(x.dtype)


def find_degree_columns(x: ndarray, edge_index: ndarray, directed: bool) -> DegreeColumns | None:
    for end in (0, 1) if directed else (0,):
        degrees = np.bincount(edge_index[end], minlength=len(x))
        seen, first, kind = np.unique(degrees, return_index=True, return_inverse=True)
        if len(seen) < 3 or len(x) < 4 * len(seen):  # too few to rule out chance
            continue
        rows = x[first]
        follows = (x[:256] == rows[kind[:256]]).all(0)
        for column in np.flatnonzero(follows):
            follows[column] = np.array_equal(x[:, column], rows[kind, column])
        one_hot, shift = _one_hot(rows, seen, follows)
        smooth = [c for c in np.flatnonzero(follows) if _is_smooth(rows[:, c], seen)]
        if len(one_hot) or smooth:
            columns = np.array(smooth, np.int64)
            return DegreeColumns(end, one_hot, shift, columns, seen, rows[:, columns].astype(float))
    return None


def _is_smooth(values: ndarray, seen: ndarray) -> bool:
    # Types can follow the degree by chance (hubs and leaves, say), so integers must be linear.
    slopes = np.diff(values.astype(float)) / np.diff(seen)
    is_regular = np.allclose(slopes, slopes[0]) or not np.array_equal(values, values.round())
    return len(np.unique(values)) >= 3 and is_regular


def _one_hot(rows: ndarray, seen: ndarray, follows: ndarray) -> tuple[ndarray, int]:
    binary = follows & np.isin(rows, (0, 1)).all(0)
    flags = rows * (binary & (rows != rows[0]).any(0))
    hot = flags.argmax(1)
    shift, start, stop = int(hot[0] - seen[0]), int(hot[0]), int(hot[-1])
    counts_up = np.array_equal(hot, np.minimum(seen + shift, stop))
    if not (counts_up and (flags.sum(1) == 1).all() and len(np.unique(hot)) >= 3):
        return np.zeros(0, np.int64), 0
    unused = binary & ~rows.any(0)
    while start > max(shift, 0) and unused[start - 1]:
        start -= 1
    is_capped = stop < seen[-1] + shift
    while not is_capped and stop + 1 < len(unused) and unused[stop + 1]:
        stop += 1
    return np.arange(start, stop + 1), shift

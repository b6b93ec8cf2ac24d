"""Array idioms for ragged data and for hashing."""

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike


def offsets(counts: ndarray) -> ndarray:
    """Where each run starts, and where the last one ends."""
    ptr = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=ptr[1:])
    return ptr


def owners(counts: ndarray) -> ndarray:
    """For each item, the run that it belongs to."""
    return np.repeat(np.arange(len(counts)), counts)


def ranges(starts: ndarray, counts: ndarray) -> ndarray:
    """`arange(start, start + count)` for each pair, joined."""
    ptr = offsets(counts)
    return np.arange(ptr[-1]) + np.repeat(starts - ptr[:-1], counts)


def rank_in_group(groups: ndarray) -> ndarray:
    """For each item, the number of earlier items of its group."""
    order = np.argsort(groups, kind="stable")
    rank = np.empty(len(groups), np.int64)
    rank[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return rank


def first_of_each(values: ndarray) -> ndarray:
    """Where each distinct value first occurs, in the order of the values."""
    return np.unique(values, return_index=True)[1]


def best_in_group(groups: ndarray, scores: ndarray) -> ndarray:
    """The position of each group's highest score, in the order of the groups."""
    order = np.lexsort((-scores, groups))
    return order[first_of_each(groups[order])]


def spread(count: int, most: int) -> ndarray:
    """At most `most` of `count` positions, the same on every call and in no pattern."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def share(flags: ArrayLike) -> float:
    """The share that are true; NaN if there are none at all."""
    return float(np.mean(np.asarray(flags))) if np.size(flags) else float("nan")


def mix(*parts: ndarray | int) -> ndarray:
    """A 64-bit hash of each tuple of integers, by SplitMix64's finaliser."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = state * np.uint64(0xD1342543DE82EF95) + np.asarray(part).astype(np.uint64)
        state += np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def sum_by(groups: ndarray, values: ndarray, size: int) -> ndarray:
    """Sums in the dtype of `values`. A sum of hashes is a hash of their multiset."""
    total = np.zeros(size, values.dtype)
    np.add.at(total, groups, values)
    return total


def histograms(groups: ndarray, bins: ndarray, shape: tuple[int, int]) -> ndarray:
    """How often each group holds each bin."""
    return np.bincount(groups * shape[1] + bins, minlength=shape[0] * shape[1]).reshape(shape)


def is_among(values: ndarray, ascending: ndarray) -> ndarray:
    if len(ascending) == 0:
        return np.zeros(values.shape, bool)
    return ascending[np.searchsorted(ascending, values).clip(max=len(ascending) - 1)] == values


class Lottery:
    """Draws positions that hold a given key."""

    def __init__(self, keys: ndarray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]

    def draw(self, wanted: ndarray, rng: np.random.Generator) -> ndarray:
        """For each wanted key, a random position that holds it, or -1."""
        start = np.searchsorted(self._keys, wanted)
        count = np.searchsorted(self._keys, wanted, side="right") - start
        drawn = np.full(len(wanted), -1)
        found = count > 0
        drawn[found] = self._order[start[found] + rng.integers(count[found])]
        return drawn

"""Shuffles the edges of each graph, and keeps every degree."""

from dataclasses import replace

import numpy as np

from gnnscope.graphs.core.arrays import is_among
from gnnscope.graphs.core.graphset import GraphSet

WELL_MIXED = 0.5  # the share of the edges that a shuffle must move, to show that none matters
_SWAP_ROUNDS = 16


def rewire(graphs: GraphSet, rng: np.random.Generator, keep_valence: bool = False) -> GraphSet:
    """Swap ends between the edges of each graph. No swap makes a loop or a parallel edge."""
    ends = graphs.ends.copy()
    movable = np.flatnonzero(ends[:, 0] != ends[:, 1])
    groups = graphs.edge_graph * graphs.stock.edge_type_count + keep_valence * graphs.edge_types
    for _ in range(_SWAP_ROUNDS):
        order = movable[np.argsort(groups[movable] + rng.random(len(movable)) / 2)]
        order = order[rng.integers(2) :]
        pairs = order[: len(order) // 2 * 2].reshape(-1, 2)
        first, second = pairs[groups[pairs[:, 0]] == groups[pairs[:, 1]]].T
        flip = rng.integers(1 if graphs.stock.directed else 2, size=len(first))
        swapped = np.concatenate(
            [
                np.c_[ends[first, 0], ends[second, 1 - flip]],
                np.c_[ends[second, flip], ends[first, 1]],
            ]
        )
        keys = graphs.pair_keys(swapped)
        _, which, repeats = np.unique(keys, return_inverse=True, return_counts=True)
        free = ~is_among(keys, np.sort(graphs.pair_keys(ends))) & (repeats[which] == 1)
        made = np.tile((free & (swapped[:, 0] != swapped[:, 1])).reshape(2, -1).all(0), 2)
        ends[np.concatenate([first, second])[made]] = swapped[made]
    return replace(graphs, ends=ends)


def moved_share(before: GraphSet, after: GraphSet) -> float:
    stayed = before.has_edges(after.ends)
    return int((~stayed).sum()) / max(1, len(stayed))

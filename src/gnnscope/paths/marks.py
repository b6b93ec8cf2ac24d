"""A cut at one layer, as the paper's comparisons make, and the share of the walks that it hits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

import numpy as np

from gnnscope.paths.metapath import Schema
from gnnscope.paths.states import Path

_COUNTS_AT_ONCE = 1 << 22


@dataclass(frozen=True, order=True)
class Mark:
    """A relation (by number) left empty at one layer, or a node type averaged as it enters one."""

    layer: int
    component: Any


def shares_hit(
    schema: Schema, depth: int, own_shares: Mapping[Path, float], sets: Sequence[Sequence[Mark]]
) -> np.ndarray:
    """A walk of k hops can take them at any k of the layers. A set hits only some such routes."""
    paths = [path for path in own_shares if path]
    if not paths:
        return np.zeros(len(sets))
    # A row for each place that a route can have come to: a start type, or a path.
    rows = {place: n for n, place in enumerate([*schema.node_types, *paths])}
    types = [*schema.node_types, *(schema.sender(path[-1]) for path in paths)]
    parents = [rows[path[:-1] or schema.receiver(path[0])] for path in paths]
    ends = [rows[path or schema.receiver(paths[0][0])] for path in own_shares]
    placements = np.array([[float(comb(depth, len(path)))] for path in own_shares])

    def hit(some: Sequence[Sequence[Mark]]) -> np.ndarray:
        spared: dict[tuple[int, Any], np.ndarray] = defaultdict(lambda: np.ones(len(some), bool))
        for column, marks in enumerate(some):
            for mark in marks:
                spared[mark.layer, mark.component][column] = False
        untouched = np.zeros((len(rows), len(some)))
        untouched[: -len(paths)] = 1
        for layer in range(depth, 0, -1):
            untouched[-len(paths) :] += untouched[parents] * [spared[layer, p[-1]] for p in paths]
            untouched *= [spared[layer, node_type] for node_type in types]
        return np.array([*own_shares.values()]) @ (1 - untouched[ends] / placements)

    step = max(1, _COUNTS_AT_ONCE // len(rows))
    return np.concatenate([hit(sets[n : n + step]) for n in range(0, max(1, len(sets)), step)])

"""Checks that come before a search for motifs: whether the model looks at any at all."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray

from gnnscope.errors import ModelError
from gnnscope.graphs.core.arrays import rank_in_group
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.rewiring import WELL_MIXED, moved_share, rewire
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.motifs.census import Census
from gnnscope.graphs.oracle import Session

_TRIED, _FEWEST = 32, 8  # graphs on each side, and in all


class Indifference:
    def __init__(self, census: Census, session: Session, goal: Goal, rng: np.random.Generator):
        ids = rng.permutation(len(census.graphs))
        ids = ids[rank_in_group(census.is_member[ids]) < min(_TRIED, session.left // 40)]
        self._graphs, self._before = census.graphs.take(ids), census.probability[ids]
        self._session, self._goal, self._rng = session, goal, rng

    def to_content(self) -> bool:
        """Whether random edges and types, as many of each as before, leave every answer alone."""
        graphs, rng = self._graphs, self._rng
        start, size = graphs.node_ptr[graphs.edge_graph], graphs.sizes[graphs.edge_graph]
        u = rng.integers(size)
        ends = start[:, None] + np.c_[u, (u + 1 + rng.integers((size - 1).clip(min=1))) % size]
        rows = rng.permutation(graphs.node_rows), rng.permutation(graphs.edge_rows)
        return self._change(replace(graphs, ends=ends).with_rows(*rows), np.max) < 0.01

    def to_wiring(self) -> bool:
        """Whether shuffled edges, with the degrees kept, leave the answers nearly alone."""
        shuffled = rewire(self._graphs, self._rng)
        is_mixed = moved_share(self._graphs, shuffled) >= WELL_MIXED
        return is_mixed and self._change(shuffled, np.mean) < 0.03

    def _change(self, changed: GraphSet, summary: Callable[[ndarray], float]) -> float:
        """As a share of the range of the answers."""
        if len(changed) < _FEWEST or np.ptp(self._before) == 0:
            return np.inf
        try:
            after = self._goal.probability(self._session.ask(changed))
        except ModelError:  # a NaN for an isolated node, say; that is not indifference
            return np.inf
        return float(summary(np.abs(after - self._before)) / np.ptp(self._before))

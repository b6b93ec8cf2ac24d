"""Where patterns occur in the real graphs under study, and how that goes with the target."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import is_among, offsets, owners, ranges, share
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.learners import Tree
from gnnscope.graphs.motifs.evidence import FEWEST_TRIALS
from gnnscope.graphs.motifs.matching import Matches, embeddings, occurrences, tally
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.surgery import RECOLOUR, places_in, places_of


class Census:
    """`probability` and `is_member` are the model's answers for `graphs`."""

    def __init__(self, graphs: GraphSet, probability: ndarray, is_member: ndarray) -> None:
        self.graphs, self.probability, self.is_member = graphs, probability, is_member
        self._matches: dict[Pattern, Matches] = {}
        self._counts: dict[Pattern, ndarray] = {}
        self._rough: dict[int, ndarray] = {}
        self._overlaps: dict[tuple[Pattern, ...], tuple[float, float]] = {}

    def matches(self, pattern: Pattern) -> Matches:
        if pattern not in self._matches:
            self._matches[pattern] = occurrences(pattern, self.graphs)
        return self._matches[pattern]

    def matches_in(self, pattern: Pattern, ids: ndarray) -> Matches:
        """The occurrences in `graphs.take(ids)`, without a new search."""
        graphs, found = self.graphs, self.matches(pattern)
        counts = np.bincount(found.graph, minlength=len(graphs))
        rows = np.argsort(found.graph, kind="stable")[ranges(offsets(counts)[ids], counts[ids])]
        owner = owners(counts[ids])
        node_shift = (offsets(graphs.sizes[ids])[:-1] - graphs.node_ptr[ids])[owner, None]
        edge_shift = (offsets(graphs.edge_counts[ids])[:-1] - graphs.edge_ptr[ids])[owner, None]
        return Matches(owner, found.nodes[rows] + node_shift, found.edges[rows] + edge_shift)

    def counts(self, pattern: Pattern) -> ndarray:
        if pattern not in self._counts:
            self._counts[pattern] = tally(pattern, self.graphs, self.matches)
        return self._counts[pattern]

    def is_widespread(self, pattern: Pattern) -> bool:
        """Whether most graphs on both sides hold it, so that only its number can matter."""
        holds = self.counts(pattern) > 0
        return bool(min(holds[self.is_member].mean(), holds[~self.is_member].mean()) > 0.5)

    def is_testable(self, pattern: Pattern, rough: ndarray | None = None) -> bool:
        """Not too rare to try on several graphs, nor a tangle that no few edits can thin out."""
        if rough is None:
            if pattern.key not in self._rough:
                found = embeddings(pattern, self.graphs)
                self._rough[pattern.key] = np.bincount(found.graph, minlength=len(self.graphs))
            rough = self._rough[pattern.key]
        crowds = [
            np.median(rough[side] / self.graphs.sizes[side])
            for side in (self.is_member, ~self.is_member)
        ]
        is_tangle = len(pattern.edges) > 1 and pattern.hub is None and min(crowds) > 1
        return not is_tangle and int(np.count_nonzero(rough)) >= min(FEWEST_TRIALS, len(rough) / 4)

    def fit(self, pattern: Pattern) -> float:
        """The share of the model's decisions that the best threshold on its number gives."""
        counts = self.counts(pattern)[:, None]
        return share(Tree.fit(counts, 1 * self.is_member, depth=1)(counts) == self.is_member)

    def contrast(self, pattern: Pattern) -> float:
        """The share of the target's graphs that hold it, less the share of the others."""
        holds = self.counts(pattern) > 0
        return float(holds[self.is_member].mean() - holds[~self.is_member].mean())

    def overlap(self, pattern: Pattern, others: Sequence[Pattern]) -> tuple[float, float]:
        """The share of its occurrences that touch those of the others, and that lie within them."""
        if (key := (pattern, *others)) not in self._overlaps:
            theirs = places_in((other, self.matches(other)) for other in others)
            own = places_of(pattern, self.matches(pattern))
            shared = is_among(own[:, (own[:1] % 3 != RECOLOUR).all(0)], theirs)
            shares = share(shared.any(1)), share(shared.all(1))
            self._overlaps[key] = shares if len(shared) else (1.0, 1.0)
        return self._overlaps[key]

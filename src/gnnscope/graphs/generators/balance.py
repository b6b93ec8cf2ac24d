"""Chooses among candidates so that the whole selection resembles the real class."""

import numpy as np
from numpy import ndarray
from scipy.special import softmax

from gnnscope.graphs.core.arrays import histograms
from gnnscope.graphs.core.graphset import GraphSet

_TYPES, _DEGREES = 24, 8
_TYPE_WEIGHT, _DEGREE_WEIGHT, _SIZE_WEIGHT = 4.0, 1.5, 0.5
_MOST_PULL = 6.0  # where the class cannot be matched, the attempt must not outweigh all else
_CROWDING = 3.0
_TILTED_TYPES, _RIDGE = 8, 0.02
_TYPE_DISTANCE = 0.07  # the total variation within which the node types are held


class Balance:
    """Greedy moment matching on the shares of node types, degrees and sizes."""

    def __init__(self, like: GraphSet, n: int) -> None:
        frequency = np.bincount(like.node_types, minlength=like.stock.node_type_count)
        self._type_bin = np.argsort(np.argsort(-frequency, kind="stable")).clip(max=_TYPES - 1)
        quantiles = np.linspace(0, 1, _DEGREES + 1)[1:-1]
        self._degree_edges = np.unique(np.quantile(like.degrees, quantiles, method="lower"))
        self._size_edges = np.unique(np.quantile(like.sizes, quantiles, method="lower"))
        self._mean_size = like.sizes.mean()
        self._shares = [part.sum(0) / part.sum() for part in self._counts(like)]
        self.drift = np.zeros(sum(map(len, self._shares)), np.float32)
        self.holds_types = self.holds_sizes = True
        self._kept = 0
        self.quota = max(1, n // 10)
        self.uses = np.zeros(int(like.stock.source[-1]) + 2, np.int64)  # the last is for "none"

    def _counts(self, graphs: GraphSet) -> list[ndarray]:
        count, nodes, bins = len(graphs), graphs.node_graph, self._type_bin
        degrees = np.searchsorted(self._degree_edges, graphs.degrees)
        sizes = np.searchsorted(self._size_edges, graphs.sizes)
        return [
            histograms(nodes, bins[graphs.node_types], (count, bins.max() + 1)),
            histograms(nodes, degrees, (count, len(self._degree_edges) + 1)),
            histograms(np.arange(count), sizes, (count, len(self._size_edges) + 1)),
        ]

    def deviations(self, graphs: GraphSet) -> ndarray:
        """What each graph would add to the gap between the selection and the class."""
        scales = _TYPE_WEIGHT / self._mean_size, _DEGREE_WEIGHT / self._mean_size, _SIZE_WEIGHT
        parts = zip(self._counts(graphs), self._shares, scales, strict=True)
        gaps = [(part - part.sum(1, keepdims=True) * share) * scale for part, share, scale in parts]
        return np.concatenate(gaps, axis=1, dtype=np.float32)

    def node_gaps(self, graphs: GraphSet) -> ndarray:
        """Each node's part in its graph's gap in the commonest types."""
        shares = self._shares[0][:_TILTED_TYPES]
        is_type = self._type_bin[graphs.node_types, None] == np.arange(len(shares))
        return (is_type - shares) * (_TYPE_WEIGHT / self._mean_size)

    def tilt(self, gaps: ndarray, sizes: ndarray) -> ndarray:
        """Log weights under which graphs with these gaps and sizes average out to the class."""
        x = np.column_stack([gaps, 2 * self.holds_sizes * np.log(sizes / self._mean_size)])
        slope = np.zeros(x.shape[1])
        for _ in range(4):  # Newton's method, with a ridge for when no weights can do it
            weights = softmax(np.einsum("ni,i->n", x, slope))
            mean = np.einsum("n,ni->i", weights, x)  # no BLAS: its threads would slow torch
            spread = (
                np.einsum("ni,nj->ij", x * weights[:, None], x)
                - np.outer(mean, mean)
                + _RIDGE * np.eye(len(slope))
            )
            slope -= np.linalg.solve(spread, mean + _RIDGE * slope).clip(-1.5, 1.5)
        return x @ slope

    def has_room(self, sources: ndarray) -> ndarray:
        return self.uses[sources] < self.quota

    def choose(
        self, count: int, priority: ndarray, deviations: ndarray, sources: ndarray, chance: ndarray
    ) -> ndarray:
        """Up to `count` positions, each the best given that those before it pass."""
        drift, uses, chosen = self.drift.copy(), self.uses.copy(), []
        crowding = _CROWDING / self.quota
        priority = np.where(self.has_room(sources), priority - crowding * uses[sources], -np.inf)
        types = len(self._shares[0])
        for done in range(self._kept, self._kept + min(count, len(priority))):
            score = priority - (deviations @ (2 * drift)).clip(-_MOST_PULL, _MOST_PULL)
            best = int(score.argmax())
            room = 2 * _TYPE_WEIGHT * _TYPE_DISTANCE * max(done + 1, 20)
            if self.holds_types and np.abs(drift + deviations[best])[:types].sum() > room:
                gaps = np.abs(drift[:types] + deviations[:, :types]).sum(1)
                score[gaps > max(room, np.abs(drift[:types]).sum())] = -np.inf
                best = int(score.argmax())
            if score[best] == -np.inf:
                break
            chosen.append(best)
            drift += chance[best] * deviations[best]
            priority[best] = -np.inf
            if (source := sources[best]) >= 0:
                uses[source] += 1
                priority[sources == source] -= crowding if uses[source] < self.quota else np.inf
        return np.array(chosen, np.int64)

    def keep(self, deviations: ndarray, sources: ndarray) -> None:
        self.drift += deviations.sum(0)
        self._kept += len(sources)
        np.add.at(self.uses, sources[sources >= 0], 1)

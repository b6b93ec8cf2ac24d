"""Counts the walks along meta-paths with sparse products, never by listing them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import coo_array

from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.states import Path

Starts = Sequence[tuple[str, np.ndarray, np.ndarray]]  # node type, predictions, their nodes

# The columns of `Walks.measure`, each a sum over the predictions.
INSTANCES, REMOVED, SHARE, OWN_SHARE = range(4)


class WalkTable:
    """How many walks leave each node of one graph, up to each length."""

    def __init__(self, graph: TypedGraph, depth: int) -> None:
        self.schema, self.counts, self.depth = graph.schema, graph.counts, depth
        self.matrices = {}  # receivers by senders
        ones = np.ones(max(map(len, graph.relations.values()), default=0))
        for relation, link in graph.relations.items():
            ends = link.dst.numpy(force=True), link.src.numpy(force=True)
            shape = self.counts[link.receiver], self.counts[link.sender]
            self.matrices[relation] = coo_array((ones[: len(link)], ends), shape=shape)
        # beginning[k][r]: walks of length 1 to k + 1 that begin with relation r.
        self.beginning: list[dict[int, np.ndarray]] = []
        self.totals = {node_type: np.zeros(count) for node_type, count in self.counts.items()}
        for _ in range(depth):
            level = {
                relation: times(matrix, 1 + self.totals[self.schema.sender(relation)])
                for relation, matrix in self.matrices.items()
            }
            self.beginning.append(level)
            self.totals = {
                t: sum((level[r] for r in self.schema.into[t] if r in level), np.zeros(count))
                for t, count in self.counts.items()
            }


class Walks:
    """The walks that start at some predictions."""

    def __init__(self, table: WalkTable, starts: Starts, predictions: int) -> None:
        self.table = table
        per_prediction = np.zeros(predictions)
        for node_type, owners, nodes in starts:
            np.add.at(per_prediction, owners, table.totals[node_type][nodes])
        self.total = float(per_prediction.sum())
        inverse = np.divide(1, per_prediction, out=np.zeros(predictions), where=per_prediction > 0)
        # Two rows for each type: the walks that end at each node, and the same weighted by 1 / M.
        self._origins: dict[str, np.ndarray] = {}
        for node_type, owners, nodes in starts:
            origin = self._origins.setdefault(node_type, np.zeros((2, table.counts[node_type])))
            np.add.at(origin[0], nodes, 1)
            np.add.at(origin[1], nodes, inverse[owners])
        self._arrivals = lru_cache(maxsize=4 * table.depth)(self._find_arrivals)

    def measure(self, paths: Sequence[Path]) -> np.ndarray:
        """For each path: its own walks, those that begin with it, and both as shares of M."""
        table, found = self.table, np.zeros((len(paths), 4))
        for position in sorted(range(len(paths)), key=paths.__getitem__):
            path = paths[position]
            arrivals = self._arrivals(table.schema.receiver(path[0]), path[:-1])
            if arrivals is not None and path[-1] in table.matrices:
                own, onward = (table.beginning[k][path[-1]] for k in (0, table.depth - len(path)))
                # Not `@`: waking BLAS's threads beside torch's costs more than the product.
                found[position, [INSTANCES, OWN_SHARE]] = np.einsum("kn,n", arrivals, own)
                found[position, [REMOVED, SHARE]] = np.einsum("kn,n", arrivals, onward)
        return found

    def origin(self, node_type: str) -> np.ndarray:
        return self._origins[node_type][0]

    def _find_arrivals(self, start: str, path: Path) -> np.ndarray | None:
        if not path:
            return self._origins.get(start)
        before, matrix = self._arrivals(start, path[:-1]), self.table.matrices.get(path[-1])
        if before is None or matrix is None:
            return None
        backward = matrix.T
        return np.stack([times(backward, row) for row in before])


def times(matrix: coo_array, vector: np.ndarray) -> np.ndarray:
    return np.atleast_1d(matrix @ vector)  # SciPy gives a scalar for a matrix of one row

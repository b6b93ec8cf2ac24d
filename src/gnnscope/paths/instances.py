"""The heaviest real walks along a meta-path."""

import numpy as np

from gnnscope.paths.states import Path
from gnnscope.paths.walks import WalkTable


def heaviest_instances(
    table: WalkTable, path: Path, origins: np.ndarray, ids: list[np.ndarray], count: int
) -> list[tuple[list[int], float]]:
    """Walks as lists of nodes, each with the chance that a random walk along the path takes it.

    `ids` has the user's numbers for the nodes at each stop. They name the walks and break ties.
    """
    steps = []
    for relation in path:
        if relation not in table.matrices:
            return []
        matrix = table.matrices[relation].tocsr()
        matrix.data = matrix.data / np.repeat(table.beginning[0][relation], np.diff(matrix.indptr))
        steps.append(matrix)
    # Knowing the best way on from every node makes a beam of `count` walks exact.
    best_onward = [np.ones(steps[-1].shape[1])]
    for matrix in steps[:0:-1]:
        best_onward.insert(0, matrix.multiply(best_onward[0]).tocsr().max(axis=1).toarray().ravel())
    ends, walks, weights = origins, ids[0][origins, None], np.ones(len(origins))
    for matrix, onward, numbers in zip(steps, best_onward, ids[1:], strict=True):
        options = matrix[ends].tocoo()
        walks = np.column_stack([walks[options.row], numbers[options.col]])
        weights = weights[options.row] * options.data
        bounds = weights * onward[options.col]
        kept = np.lexsort((*walks.T[::-1], -bounds))[:count]
        kept = kept[bounds[kept] > 0]
        ends, walks, weights = options.col[kept], walks[kept], weights[kept]
    return list(zip(walks.tolist(), weights.tolist(), strict=True))

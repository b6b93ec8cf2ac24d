"""Small, readable predictors of the model's decisions: a tree and a logistic regression."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.optimize import minimize
from scipy.special import log_softmax

Predictor = Callable[[ndarray], ndarray]
Condition = tuple[int, float, bool]  # a column, a threshold, and whether it is exceeded


@dataclass(frozen=True)
class Tree:
    """A leaf, or a split that sends rows with `x[:, column] > threshold` to `above`."""

    label: int
    column: int = 0
    threshold: float = 0.0
    branches: tuple["Tree", "Tree"] | None = None

    @classmethod
    def fit(cls, x: ndarray, y: ndarray, depth: int, price: float = 1.0) -> "Tree":
        """Split by Gini impurity, then drop each split that saves under `price` errors."""
        return cls._grow(x, np.eye(y.max() + 1)[y], depth, price)[0]

    @classmethod
    def _grow(cls, x: ndarray, y: ndarray, depth: int, price: float) -> tuple["Tree", float]:
        totals = y.sum(0)
        leaf, errors = cls(int(totals.argmax())), len(y) - totals.max()
        if depth == 0 or errors < price or x.shape[1] == 0:
            return leaf, errors
        order = np.argsort(x, axis=0, kind="stable")
        ordered, below = np.take_along_axis(x, order, 0), y[order].cumsum(0)[:-1]
        sizes = np.arange(1, len(y))[:, None]
        purity = (below**2).sum(2) / sizes + ((totals - below) ** 2).sum(2) / (len(y) - sizes)
        purity[ordered[1:] == ordered[:-1]] = -1
        column, row = np.unravel_index(purity.T.argmax(), purity.T.shape)
        if purity[row, column] < 0:
            return leaf, errors
        threshold = float(ordered[row : row + 2, column].mean())
        is_above = x[:, column] > threshold
        low, high = (
            cls._grow(x[rows], y[rows], depth - 1, price) for rows in (~is_above, is_above)
        )
        if (cost := low[1] + high[1] + price) > errors:
            return leaf, errors
        return cls(leaf.label, int(column), threshold, (low[0], high[0])), cost

    def __call__(self, x: ndarray) -> ndarray:
        labels = np.full(len(x), self.label)
        if self.branches is not None:
            is_above = x[:, self.column] > self.threshold
            for branch, rows in zip(self.branches, (~is_above, is_above), strict=True):
                labels[rows] = branch(x[rows])
        return labels

    def paths(self, label: int) -> Iterator[list[Condition]]:
        """The conditions on the way to each leaf that has this label."""
        if self.branches is None:
            yield from [[]] if self.label == label else []
            return
        for is_above in (True, False):
            for rest in self.branches[is_above].paths(label):
                yield [(self.column, self.threshold, is_above), *rest]


def fit_logistic(x: ndarray, y: ndarray) -> Predictor:
    centre, scale = x.mean(0), x.std(0) + 1e-9

    def design(rows: ndarray) -> ndarray:
        return np.column_stack([(rows - centre) / scale, np.ones(len(rows))])

    inputs, wanted = design(x), np.eye(y.max() + 1)[y]
    shape = inputs.shape[1], wanted.shape[1]

    def loss(flat: ndarray) -> tuple[float, ndarray]:
        weights = flat.reshape(shape)
        logs = log_softmax(inputs @ weights, axis=1)
        slope = inputs.T @ (np.exp(logs) - wanted) + 0.02 * weights
        return 0.01 * flat @ flat - (logs * wanted).sum(), slope.ravel()

    fitted = minimize(
        loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 60}
    )
    return lambda rows: (design(rows) @ fitted.x.reshape(shape)).argmax(1)


def cross_validate(
    fit: Callable[[ndarray, ndarray], Predictor], x: ndarray, y: ndarray, folds: ndarray
) -> float:
    """The share of `y` that is predicted by a fit to the other folds."""
    y = np.unique(y, return_inverse=True)[1]
    if y.max() == 0:
        return 1.0
    parts = [folds == fold for fold in np.unique(folds)]
    return sum(int((fit(x[~part], y[~part])(x[part]) == y[part]).sum()) for part in parts) / len(y)

"""Guesses the model's score from a graph's descriptors, to choose what is worth a query."""

import numpy as np
import torch
from numpy import ndarray
from scipy.special import expit

_PENALTY = 0.02
_DOUBT = 0.6  # prior variance of a weight, times the penalty, as a share of the scores' variance
_MEMORY = 1500  # graphs


class Surrogate:
    """Bayesian ridge regression, whose error bars are rescaled by the errors that it has made.

    It uses torch's linear algebra, because NumPy's threads would compete with the model's.
    """

    def __init__(self, features: ndarray, margins: ndarray, bold: bool = False) -> None:
        self._features, self._margins = features, margins
        self._bold = bold  # whether a few good guesses may shrink the error bars far
        self._unfitted = True
        self._surprise = self._checked = 0.0

    def learn(self, features: ndarray, margins: ndarray) -> None:
        mean, deviation = self.predict(features)
        self._surprise = self._surprise / 2 + float((((margins - mean) / deviation) ** 2).sum())
        self._checked = self._checked / 2 + len(margins)
        self._features = np.concatenate([self._features, features])[-_MEMORY:]
        self._margins = np.concatenate([self._margins, margins])[-_MEMORY:]
        self._unfitted = True

    def chances(self, features: ndarray, *windows: tuple[float, float]) -> list[ndarray]:
        """For each window, the probability that each graph's margin lies in it."""
        mean, deviation = self.predict(features)
        prior, least = (0.8, 0.1) if self._bold else (4, 0.5)
        deviation *= np.sqrt((self._surprise + prior) / (self._checked + 4)).clip(least, 4)
        slope = np.pi / np.sqrt(3) / deviation  # logistic errors: their tails are heavier
        return [expit((mean - a) * slope) - expit((mean - b) * slope) for a, b in windows]

    def _fit(self) -> None:
        self._centre, self._level = self._features.mean(0), self._margins.mean()
        # Many patterns never occur. Their weights keep their prior, so the fit can leave them out.
        self._varies = (self._features != self._features[0]).any(0)
        single = torch.from_numpy((self._features - self._centre)[:, self._varies])
        x, y = single.double(), torch.from_numpy(self._margins - self._level)
        identity = torch.from_numpy(np.eye(x.shape[1]))
        root = torch.linalg.cholesky(x.T @ x + _PENALTY * identity)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False).T
        weights = whiten @ (whiten.T @ (x.T @ y))
        self._whiten, self._weights = whiten.float(), weights.float()
        leverage = _squares(single @ self._whiten) + 1 / (len(x) + 1)
        variance = float(y.square().mean()) + 1e-12
        errors = (y - x @ weights).square().numpy() / (1 - leverage).clip(min=1e-3)
        self._noise = float(errors.mean()) + 1e-3 * variance
        self._doubt = max(self._noise, _DOUBT * variance)
        self._unfitted = False

    def predict(self, features: ndarray) -> tuple[ndarray, ndarray]:
        """The mean and the standard deviation of each margin."""
        if self._unfitted:
            self._fit()
        centred = features - self._centre
        x = torch.from_numpy(centred[:, self._varies])
        unknown = _squares(x @ self._whiten) + _squares(centred[:, ~self._varies]) / _PENALTY
        mean = (x @ self._weights).double().numpy() + self._level
        return mean, np.sqrt(self._noise + self._doubt * unknown)


def _squares(rows: ndarray | torch.Tensor) -> ndarray:
    values = rows.numpy() if isinstance(rows, torch.Tensor) else rows
    return np.einsum("ni,ni->n", values, values).astype(float)

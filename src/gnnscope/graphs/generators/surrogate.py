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

    def __init__(self, features: ndarray, margins: ndarray) -> None:
        self._features, self._margins = features, margins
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
        deviation *= np.sqrt((self._surprise + 4) / (self._checked + 4)).clip(0.5, 4)
        slope = np.pi / np.sqrt(3) / deviation  # logistic errors: their tails are heavier
        return [expit((mean - a) * slope) - expit((mean - b) * slope) for a, b in windows]

    def _fit(self) -> None:
        x, y = torch.from_numpy(self._features), torch.from_numpy(self._margins)
        self._centre, self._level = x.mean(0), y.mean()
        x, y = (x - self._centre).double(), y - self._level
        identity = torch.from_numpy(np.eye(x.shape[1]))
        root = torch.linalg.cholesky(x.T @ x + _PENALTY * identity)
        whiten = torch.linalg.solve_triangular(root, identity, upper=False).T
        weights = whiten @ (whiten.T @ (x.T @ y))
        self._whiten, self._weights = whiten.float(), weights.float()
        leverage = (x.float() @ self._whiten).square().sum(1) + 1 / (len(x) + 1)
        variance = float(y.square().mean()) + 1e-12
        errors = (y - x @ weights).square() / (1 - leverage).clamp(min=1e-3)
        self._noise = float(errors.mean()) + 1e-3 * variance
        self._doubt = max(self._noise, _DOUBT * variance)
        self._unfitted = False

    def predict(self, features: ndarray) -> tuple[ndarray, ndarray]:
        """The mean and the standard deviation of each margin."""
        if self._unfitted:
            self._fit()
        x = torch.from_numpy(features) - self._centre
        unknown = (x @ self._whiten).square().sum(1).double()
        mean = (x @ self._weights).double() + self._level
        return mean.numpy(), (self._noise + self._doubt * unknown).sqrt().numpy()

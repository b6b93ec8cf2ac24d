"""What a target asks of the model's answer: a class, a label, a range of values, or a tie."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy import ndarray

from gnnscope.graphs.oracle import Answers

SURE = 0.9
TIE = 0.1  # the widest gap between two probabilities on the boundary
_RARE_SHARE, _RARE_COUNT = 0.05, 10
_SATURATED = 8.0  # larger logits say no more about a graph, and would dominate a fit


def _log_odds(a: ndarray | float, b: ndarray | float, most: float = _SATURATED) -> ndarray:
    tiny = np.finfo(np.float32).tiny
    return np.log(np.maximum(a, tiny) / np.maximum(b, tiny)).clip(-most, most)


class Goal(ABC):
    name: str
    is_narrow: ClassVar[bool] = False  # whether most tries must miss

    @abstractmethod
    def probability(self, answers: Answers) -> ndarray: ...

    @abstractmethod
    def is_member(self, answers: Answers) -> ndarray:
        """Whether the model's decision is the target."""

    @abstractmethod
    def margin(self, answers: Answers) -> ndarray:
        """A smooth score to steer by, which lies in `window` for the graphs that are wanted."""

    @property
    @abstractmethod
    def window(self) -> tuple[float, float]: ...

    @property
    def member_window(self) -> tuple[float, float]:
        """Margins outside which a graph is better not asked about."""
        return self.window

    def accepts(self, answers: Answers) -> ndarray:
        return self.is_member(answers)

    def clearance(self, answers: Answers) -> ndarray | None:
        """A second score to steer by, if there is one. It is positive for the graphs wanted."""
        return None

    def score(self, answers: Answers) -> ndarray:
        """The number to show beside a graph."""
        return self.probability(answers)

    def columns(self, answers: Answers) -> dict[str, ndarray]:
        return {"probability": self.probability(answers)}

    def merit(self, answers: Answers) -> ndarray:
        """Higher for the rows that come first."""
        return self.probability(answers)


@dataclass(frozen=True)
class ClassGoal(Goal):
    name: str
    index: int
    confidence: float = SURE

    def probability(self, answers: Answers) -> ndarray:
        return answers.values[:, self.index]

    def is_member(self, answers: Answers) -> ndarray:
        decisions = answers.decisions
        return decisions == self.index if decisions.ndim == 1 else decisions[:, self.index]

    def accepts(self, answers: Answers) -> ndarray:
        return self.is_member(answers) & (self.probability(answers) >= self.confidence)

    def margin(self, answers: Answers) -> ndarray:
        return _log_odds(self.probability(answers), 1 - self.probability(answers))

    @property
    def window(self) -> tuple[float, float]:
        return float(_log_odds(self.confidence, 1 - self.confidence)), np.inf

    @property
    def member_window(self) -> tuple[float, float]:
        return min(0.0, self.window[0]), np.inf

    def within_reach(self, real: Answers) -> "ClassGoal":
        """Where the model is rarely sure, ask for what the surest tenth of the class gets."""
        reached = self.probability(real)[self.is_member(real)]
        if (reached >= SURE).sum() >= min(_RARE_SHARE * len(reached), _RARE_COUNT):
            return self
        level = np.floor(np.quantile(reached, 0.9, method="lower") * 1000) / 1000
        return ClassGoal(self.name, self.index, min(SURE, float(level)))


@dataclass(frozen=True)
class RangeGoal(Goal):
    """A regression has no probabilities, so a graph counts as 1 in the range and 0 outside."""

    name: str
    column: int
    low: float
    high: float

    def probability(self, answers: Answers) -> ndarray:
        return self.is_member(answers).astype(float)

    def is_member(self, answers: Answers) -> ndarray:
        return (self.low <= self.margin(answers)) & (self.margin(answers) <= self.high)

    def margin(self, answers: Answers) -> ndarray:
        return answers.values[:, self.column]

    @property
    def window(self) -> tuple[float, float]:
        return self.low, self.high

    def score(self, answers: Answers) -> ndarray:
        return self.margin(answers)

    def columns(self, answers: Answers) -> dict[str, ndarray]:
        return super().columns(answers) | {"value": self.margin(answers)}

    def merit(self, answers: Answers) -> ndarray:
        values = self.margin(answers)
        return np.minimum(values - self.low, self.high - values)


@dataclass(frozen=True)
class TieGoal(Goal):
    name: str
    first: int
    second: int
    saturation: float = _SATURATED
    is_narrow: ClassVar[bool] = True

    def scaled_to(self, real: Answers) -> "TieGoal":
        """Where the model is always very sure, only its large logits show the way to a tie."""
        margins = np.abs(replace(self, saturation=np.inf).margin(real))
        return replace(self, saturation=max(_SATURATED, float(np.quantile(margins, 0.75))))

    def probability(self, answers: Answers) -> ndarray:
        return answers.values[:, self.first]

    def lead(self, answers: Answers) -> ndarray:
        return answers.values[:, self.first] - answers.values[:, self.second]

    def is_member(self, answers: Answers) -> ndarray:
        return (self.doubt(answers) > 0) & (np.abs(self.lead(answers)) <= TIE)

    def doubt(self, answers: Answers) -> ndarray:
        """How far the less likely of the two classes is ahead of all others."""
        return np.subtract(*self._runner_up_and_rival(answers))

    def clearance(self, answers: Answers) -> ndarray | None:
        return (
            _log_odds(*self._runner_up_and_rival(answers)) if answers.values.shape[1] > 2 else None
        )

    def _runner_up_and_rival(self, answers: Answers) -> tuple[ndarray, ndarray]:
        pair = [self.first, self.second]
        rivals = np.delete(answers.values, pair, axis=1)
        return answers.values[:, pair].min(1), rivals.max(1, initial=0)

    def margin(self, answers: Answers) -> ndarray:
        first, second = answers.values[:, [self.first, self.second]].T
        return _log_odds(first, second, self.saturation)

    @property
    def window(self) -> tuple[float, float]:
        width = float(_log_odds(1 + TIE, 1 - TIE))
        return -width, width

    @property
    def member_window(self) -> tuple[float, float]:
        return -np.inf, np.inf  # most tries must miss, so a miss is no reason for caution

    def columns(self, answers: Answers) -> dict[str, ndarray]:
        other = {"other_probability": answers.values[:, self.second]}
        return super().columns(answers) | other | {"gap": np.abs(self.lead(answers))}

    def merit(self, answers: Answers) -> ndarray:
        return self.is_member(answers) - np.abs(self.lead(answers))


@dataclass(frozen=True)
class EitherGoal(TieGoal):
    """With hard labels there are no ties. Graphs of either class, whose label is hard to guess."""

    is_narrow: ClassVar[bool] = False

    def is_member(self, answers: Answers) -> ndarray:
        return self.lead(answers) != 0

    def clearance(self, answers: Answers) -> None:
        return None

    @property
    def window(self) -> tuple[float, float]:
        return -_SATURATED / 2, _SATURATED / 2

"""What the trials of one pattern show: its effect, and how sure that is."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.special import stdtrit

from gnnscope.graphs.core.arrays import sum_by
from gnnscope.graphs.core.graphset import NO_ITEMS
from gnnscope.graphs.motifs.pattern import Pattern

LEAST_EFFECT = 0.05
FEWEST_TRIALS = 3
_SLACK = 0.18


@dataclass(frozen=True)
class Arm:
    """The trials of one kind. Changes in probability are signed: with the motif, less without."""

    hosts: ndarray
    controlled: ndarray  # against the control edit
    direct: ndarray  # against the graph before any edit
    realistic: ndarray

    def __bool__(self) -> bool:
        return len(self.hosts) >= FEWEST_TRIALS


NO_TRIALS = Arm(NO_ITEMS, np.zeros(0), np.zeros(0), np.zeros(0, bool))


@dataclass(frozen=True)
class Evidence:
    pattern: Pattern
    sign: int  # the direction in which it was expected to act
    broken: Arm
    added: Arm
    copies: int = 0  # how many occurrences were broken or added in a graph, typically

    @property
    def arms(self) -> list[Arm]:
        return [arm for arm in (self.broken, self.added) if arm]

    @property
    def trials(self) -> int:
        return sum(len(arm.hosts) for arm in self.arms)

    @property
    def effect(self) -> float:
        return float(np.mean([arm.controlled.mean() for arm in self.arms]))

    @cached_property
    def strength(self) -> float:
        """The effect in the expected direction, less what comes from the control's own edits."""
        parts = [
            min(self.sign * a.controlled.mean(), self.sign * a.direct.mean()) for a in self.arms
        ]
        return float(np.mean(parts)) if parts else -np.inf

    def keeps_up_with(self, other: "Evidence") -> bool:
        """Whether neither breaking nor adding it has clearly less effect than for the other."""
        slack = _SLACK * max(abs(arm.controlled.mean()) for arm in other.arms)
        for mine, theirs in ((self.broken, other.broken), (self.added, other.added)):
            if mine and theirs:
                noise = np.sqrt(sum(a.controlled.var() / len(a.hosts) for a in (mine, theirs)))
                loss = self.sign * (theirs.controlled.mean() - mine.controlled.mean())
                if loss > max(slack, noise):
                    return False
        return bool(self.added) or not other.added

    def reversed(self) -> "Evidence":
        """The same trials, read as a test of the opposite direction."""
        return replace(self, sign=-self.sign)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """95%, from Student's t. Trials that start from the same real graph count as one."""
        hosts, which = np.unique(np.concatenate([a.hosts for a in self.arms]), return_inverse=True)
        if len(hosts) < 2:
            return -1.0, 1.0
        shares = [(a.controlled - a.controlled.mean()) / len(a.hosts) for a in self.arms]
        influence = sum_by(which, np.concatenate(shares), len(hosts)) / len(self.arms)
        error = np.sqrt((influence**2).sum() * len(hosts) / (len(hosts) - 1))
        margin = float(stdtrit(len(hosts) - 1, 0.975) * error)
        return max(-1.0, self.effect - margin), min(1.0, self.effect + margin)

    @property
    def is_cause(self) -> bool:
        # Breaking replaces a motif with something else, and that may be what moves the model.
        if self.added and self.sign * self.added.controlled.mean() < LEAST_EFFECT:
            return False
        return self.strength >= LEAST_EFFECT and min(self.sign * e for e in self.interval) > 0

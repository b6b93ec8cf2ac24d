"""Divides the input into graphs to search and edit, and graphs to test the rule on."""

import numpy as np

from gnnscope.graphs.core.arrays import rank_in_group
from gnnscope.graphs.core.portions import fitting
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.motifs.census import Census
from gnnscope.graphs.oracle import Answers

_STUDIED = 300  # graphs inside the target, and as many outside
_HELD_OUT = 0.3


class Study:
    """`ids` are the positions of the graphs in `census`, which are among the `training` ones."""

    def __init__(self, domain: Domain, goal: Goal, real: Answers, rng: np.random.Generator) -> None:
        self.domain, self.goal, self.real = domain, goal, real
        self.is_member = is_member = goal.is_member(real)
        # Each side gives up the same share, so that a small class is not left out of either part.
        order = rng.permutation(len(domain.real))
        side = 1 * is_member[order]
        held = rank_in_group(side) < np.floor(_HELD_OUT * np.bincount(side, minlength=2))[side]
        self.held_out, self.training = order[held], order[~held]
        # Nothing below depends on which side is the target, so two classes get mirror images.
        like_first = is_member[self.training] == is_member[0]
        sides = [self.training[like_first], self.training[~like_first]]
        self.ids = ids = np.concatenate(
            [fitting(domain.real, part, _STUDIED, 8, 60_000) for part in sides]
        )
        self.census = Census(domain.real.take(ids), goal.probability(real)[ids], is_member[ids])

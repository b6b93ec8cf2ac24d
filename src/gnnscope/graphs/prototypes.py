"""Typical graphs of a class, a label or a range of values."""

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import first_of_each, spread
from gnnscope.graphs.goals import SURE, ClassGoal, Goal
from gnnscope.graphs.request import Request
from gnnscope.graphs.results import Prototypes, Sketch

_FEWEST_PARENTS = 30
_REAL_EXAMPLES = 8


def find_prototypes(request: Request, goal: Goal) -> Prototypes:
    real = request.real
    members, sure = np.flatnonzero(goal.is_member(real)), np.flatnonzero(goal.accepts(real))
    if request.method == "graphex":
        found, like = request.sample_graphex(goal, members), members
    else:
        ranked = members[np.argsort(-goal.merit(real)[members], kind="stable")]
        parents = ranked[: max(len(sure), _FEWEST_PARENTS)]
        found, like = request.search(goal, members, parents, sure).run(), sure
    fields = request.fields(goal, found.best_first(goal), members, like)
    if isinstance(goal, ClassGoal):
        fields["metrics"]["confidence"] = goal.confidence
        if goal.confidence < SURE:
            lowered = (
                f"The model rarely reaches a probability of {SURE} for {goal.name!r} on its own "
                f"data, so a prototype needs a confidence of {goal.confidence:g}, which the surest "
                "tenth of the class reaches."
            )
            fields["notes"] = (lowered, *fields["notes"])
    return Prototypes(**fields, target=goal.name, real=_examples(request, goal, sure))


def _examples(request: Request, goal: Goal, sure: ndarray) -> list[Sketch]:
    """A few different real graphs, from small to large."""
    real, ids = request.domain.real, sure[spread(len(sure), 64)]
    ids = ids[first_of_each(request.domain.prints[ids])]
    ids = ids[np.argsort(real.sizes[ids], kind="stable")]
    ids = ids[np.unique((2 * np.arange(_REAL_EXAMPLES) + 1) * len(ids) // (2 * _REAL_EXAMPLES))]
    scores = goal.score(request.real)[ids].tolist()
    return request.domain.sketches(real.take(ids), score=scores, source=ids.tolist())

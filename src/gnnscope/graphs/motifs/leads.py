"""Gathers the patterns worth testing: what reduction leaves, and what contrast turns up."""

from collections import Counter
from itertools import islice

import numpy as np

from gnnscope.errors import ModelError
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.portions import fitting
from gnnscope.graphs.motifs.census import Census
from gnnscope.graphs.motifs.mining import Lead, local_leads, mine
from gnnscope.graphs.motifs.reduction import Reduction, reduce_graphs
from gnnscope.graphs.motifs.trials import Lab

_REDUCED = 10  # graphs on each side
_FROM_REDUCTION, _FROM_MINING = 8, 24
_GENERATED_BULK = 30_000


def gather_local_leads(census: Census) -> tuple[list[Lead], list[Lead]]:
    """For a model that does not look at which nodes are joined: its leads, and other patterns."""
    graphs, probability = census.graphs, census.probability
    local = [
        x for x in local_leads(graphs, probability) if census.is_testable(x.pattern, x.rough_counts)
    ]
    return local[:_FROM_MINING], _varied(census, mine(graphs, probability, len(graphs)), local)


def gather_leads(lab: Lab, rng: np.random.Generator) -> list[Lead]:
    census, session = lab.census, lab.session
    graphs = census.graphs
    try:
        reduced = reduce_graphs(session, lab.goal, graphs, census.is_member, _REDUCED, rng)
    except ModelError:  # not every model copes with isolated nodes; the other leads remain
        reduced = Reduction([], graphs.take(NO_ITEMS), np.zeros(0))
    pieces = {(piece.key, inside): piece for piece, inside in reduced.pieces}
    votes = Counter((piece.key, inside) for piece, inside in reduced.pieces)
    ranked = sorted(votes, key=lambda key: (-votes[key], pieces[key].size))
    leads = [Lead(pieces[key], 1.0 if key[1] else -1.0) for key in ranked]
    testable = (lead for lead in leads[: 3 * _FROM_REDUCTION] if census.is_testable(lead.pattern))
    leads = list(islice(testable, _FROM_REDUCTION))

    order = rng.permutation(len(reduced.tried))
    some = fitting(reduced.tried, order, len(graphs) // 4, bulk=_GENERATED_BULK)
    both = GraphSet.join([graphs, reduced.tried.take(some)])
    response = np.concatenate([census.probability, reduced.probabilities[some]])
    return leads + _varied(census, mine(both, response, len(graphs)), leads)


def _varied(census: Census, ranked: list[Lead], earlier: list[Lead]) -> list[Lead]:
    known = {lead.pattern.key for lead in earlier}
    mined: list[Lead] = []
    for lead in ranked[: 4 * _FROM_MINING]:
        if len(mined) == _FROM_MINING:
            break
        # Many extensions of the same better patterns would crowd out the other leads.
        is_repeat = sum(lead.pattern.contains(other.pattern) for other in mined) >= 3
        is_new = lead.pattern.key not in known and not is_repeat
        if is_new and census.is_testable(lead.pattern, lead.rough_counts):
            mined.append(lead)
    return mined

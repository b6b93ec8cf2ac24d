"""Gathers the patterns worth testing: what reduction leaves, and what contrast turns up."""

from collections import Counter

import numpy as np

from gnnscope.errors import ModelError
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.portions import fitting
from gnnscope.graphs.motifs.mining import Lead, mine
from gnnscope.graphs.motifs.reduction import Reduction, reduce_graphs
from gnnscope.graphs.motifs.trials import Lab

_REDUCED = 10  # graphs on each side
_FROM_REDUCTION, _FROM_MINING = 8, 24
_GENERATED_BULK = 30_000


def gather_leads(lab: Lab, rng: np.random.Generator) -> list[Lead]:
    graphs, session = lab.graphs, lab.session
    try:
        reduced = reduce_graphs(session, lab.goal, graphs, lab.is_member, _REDUCED, rng)
    except ModelError:  # not every model copes with isolated nodes; the other leads remain
        reduced = Reduction([], graphs.take(NO_ITEMS), np.zeros(0))
    pieces = {(piece.key, inside): piece for piece, inside in reduced.pieces}
    votes = Counter((piece.key, inside) for piece, inside in reduced.pieces)
    ranked = sorted(votes, key=lambda key: (-votes[key], pieces[key].size))
    leads = [Lead(pieces[key], 1.0 if key[1] else -1.0) for key in ranked]
    leads = [lead for lead in leads[: 3 * _FROM_REDUCTION] if lab.is_testable(lead.pattern)]
    leads = leads[:_FROM_REDUCTION]

    order = rng.permutation(len(reduced.tried))
    some = fitting(reduced.tried, order, len(graphs) // 4, bulk=_GENERATED_BULK)
    both = GraphSet.join([graphs, reduced.tried.take(some)])
    response = np.concatenate([lab.probability, reduced.probabilities[some]])
    known = {lead.pattern.key for lead in leads}
    mined: list[Lead] = []
    for lead in mine(both, response, len(graphs))[: 4 * _FROM_MINING]:
        if len(mined) == _FROM_MINING:
            break
        # Many extensions of the same better patterns would crowd out the other leads.
        is_repeat = sum(lead.pattern.contains(other.pattern) for other in mined) >= 3
        if lead.pattern.key not in known and not is_repeat and lab.is_testable(lead.pattern):
            mined.append(lead)
    return leads + mined

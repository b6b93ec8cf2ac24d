"""From a target to its motifs: gather leads, and test them."""

from functools import partial

import numpy as np

from gnnscope.graphs.core.arrays import spread
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.motifs.indifference import Indifference
from gnnscope.graphs.motifs.leads import gather_leads, gather_local_leads
from gnnscope.graphs.motifs.selection import Selection
from gnnscope.graphs.motifs.study import Study
from gnnscope.graphs.motifs.trials import Lab
from gnnscope.graphs.motifs.writeup import write_up
from gnnscope.graphs.oracle import Answers, Session
from gnnscope.graphs.results import Motifs
from gnnscope.graphs.shortcuts.probes import SAMPLE, size_fidelity
from gnnscope.graphs.shortcuts.wording import explains_all
from gnnscope.shares import percent

MAX_QUERIES = 4500
_SIZE_ONLY = (
    "The model goes by the size of the graph alone: with random edges and types, but as many of "
    "each, its answers stay the same. There is no motif."
)
_NO_WIRING = (
    "Shuffling the edges leaves the model's answers nearly as they are, so only types and degrees "
    "were tried. A star with 5 arms stands for a node with at least 5 edges."
)


def find_motifs(domain: Domain, session: Session, goal: Goal, real: Answers, seed: int) -> Motifs:
    rng = np.random.default_rng(seed)
    study = Study(domain, goal, real, rng)
    result = partial(write_up, study, session, seed)
    if study.is_member.all():
        return result([], f"The model says {goal.name!r} for every graph.")
    indifference = Indifference(study.census, session, goal, rng)
    if indifference.to_content():
        return result([], _SIZE_ONLY)
    lab = Lab(domain, session, goal, study.census, rng)
    selection = Selection(lab)
    if indifference.to_wiring():
        found, notes = selection.run(*gather_local_leads(study.census)), [_NO_WIRING]
    else:
        found, notes = selection.run(gather_leads(lab, rng), []), []
    if selection.cut_short:
        notes.append(f"The budget of max_queries={session.budget} cut the search short.")
    if not any(evidence.is_cause for evidence in found):
        nothing = "No motif was found whose adding or breaking moves the model."
        return result([], *notes, f"{nothing} {_other_explanation(study, rng)}")
    return result(sorted(found, key=lambda e: (not e.is_cause, -abs(e.effect))), *notes)


def _other_explanation(study: Study, rng: np.random.Generator) -> str:
    ids = spread(len(study.is_member), SAMPLE)
    decisions, folds = 1 * study.is_member[ids, None], rng.permutation(len(ids)) % 5
    fidelity = size_fidelity(study.domain.real.sizes[ids], decisions, folds)
    if explains_all(fidelity, max(decisions.mean(), 1 - decisions.mean())):
        return f"The size of the graph alone gives {percent(fidelity)} of its decisions."
    return "It may rely on real values, on proportions, or on something global."

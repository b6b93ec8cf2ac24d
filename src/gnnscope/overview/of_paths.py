"""The analyses that make up the report on a model's meta-paths."""

from itertools import chain, zip_longest
from numbers import Real
from typing import Any

from gnnscope.errors import InputError, check_count
from gnnscope.model.readout import MULTILABEL
from gnnscope.overview.result import Report, path_facts
from gnnscope.overview.steps import Steps, check_keywords, keyword_names
from gnnscope.paths.explainer import PathExplainer
from gnnscope.paths.results import Ranking
from gnnscope.report.text import count, percent

# An evaluation on the unrolled engine costs a few forward passes, and on the traced one far less.
MOST_RANKED = {"traced": 400, "unrolled": 60}
SEARCH_EFFORT = {"traced": 100_000_000, "unrolled": 5_000_000}  # sets times edges
MOST_CANDIDATES = 30
EXAMPLES = 4
_TOP = 20


def explain_paths(
    steps: Steps,
    model: Any,
    data: Any,
    target: Any,
    seed: int,
    top: int | None = None,
    max_paths: int = 3,
    min_sparsity: float = 0.5,
    budget: int | None = None,
    **keywords: Any,
) -> Report:
    known = keyword_names(explain_paths, PathExplainer)
    check_keywords(keywords, known, "a model that is explained by its paths")
    check_count("max_paths", max_paths)
    if budget is not None:
        check_count("budget", budget)
    if not isinstance(min_sparsity, Real) or not 0 <= float(min_sparsity) <= 1:
        raise InputError(f"min_sparsity= must lie between 0 and 1, not {min_sparsity!r}.")
    explainer = PathExplainer(model, data, target, **keywords)
    steps.expect(2 + EXAMPLES)
    if top is None and _has_too_many_paths(explainer):
        top = _TOP
    ranking = steps.run("Ranking the paths", explainer.rank, top=top)
    if ranking is None:
        return steps.report("", "", {}, ())  # raises the refusal

    affordable = SEARCH_EFFORT[explainer.engine] // max(1, sum(ranking.run["edges"].values()))
    budget = budget or max(20, min(affordable, 2 * MOST_RANKED[explainer.engine]))
    ranked = list(ranking.frame.loc[~ranking.frame["reference"], "path"])
    candidates = list(dict.fromkeys([*ranking.findings, *ranked]))
    notes = []
    if ranking.untried:
        notes.append(
            f"There are too many paths to cut them all. The ranking followed the strongest ones, "
            f"and did not try the continuations of {len(ranking.untried):,} others."
        )
    if len(candidates) > MOST_CANDIDATES:
        candidates = candidates[:MOST_CANDIDATES]
        notes.append(f"Sets and single predictions use only the {len(candidates)} strongest paths.")
    limits = {"max_paths": max_paths, "paths": candidates, "budget": budget}
    if len(candidates) > 1 and len(ranking.run["edges"]) > 1:
        steps.run("Sets of paths", explainer.search, min_sparsity=min_sparsity, **limits)
    else:
        steps.skip("Sets of paths", "There are no two separate paths to cut together.")
    items = _flipped_examples(explainer, ranking, candidates)
    for item in items:
        steps.run(f"Prediction {item}", explainer.local, item, **limits)
    if not items:
        steps.skip("Single predictions", "The strongest paths change no prediction.")

    facts = path_facts(ranking.run) | {
        "Budgets": f"{ranking.evaluations:,} paths cut alone; up to {budget:,} sets of up to "
        f"{max_paths} paths, with a sparsity of at least {min_sparsity:g}",
        "Seed": f"{seed} (cutting paths draws no random numbers)",
    }
    return steps.report("", _subtitle(ranking.run), facts, [*explainer.notes, *notes])


def _has_too_many_paths(explainer: PathExplainer) -> bool:
    most, bound = MOST_RANKED[explainer.engine], explainer.count_paths()
    # Most paths of a knowledge graph have no instances, so count those that have, if few enough.
    return bound > most and (bound > 25 * most or len(explainer.paths()) > most)


def _flipped_examples(explainer: PathExplainer, ranking: Ranking, ranked: list[str]) -> list[int]:
    """A few predictions that the strongest paths change, taking turns among those paths."""
    spread = []
    for path in ranking.findings[:2] or ranked[:1]:
        flipped = list(explainer.flipped([path]))
        spread.append(flipped[:: max(1, len(flipped) // EXAMPLES)][:EXAMPLES])
    in_turns = (item for item in chain(*zip_longest(*spread)) if item is not None)
    return list(dict.fromkeys(in_turns))[:EXAMPLES]


def _subtitle(run: dict[str, Any]) -> str:
    what = run["node_names"].get(run["target"], run["target"]) if run["task"] == "node" else None
    noun = f"“{what}” node" if what not in (None, "node") else run["task"]
    read = f"Read from its predictions for {count(run['predictions'], noun)}."
    if run["accuracy"] is None:
        return read
    judged = ", label by label," if run["mode"] == MULTILABEL else ""
    return f"{read} Their accuracy{judged} is {percent(run['accuracy'])}."

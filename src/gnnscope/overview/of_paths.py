"""The analyses that make up the report on a model's meta-paths."""

from itertools import chain, zip_longest
from typing import Any

from gnnscope.errors import check_count
from gnnscope.model.readout import MULTILABEL
from gnnscope.overview.keywords import check_keywords
from gnnscope.overview.result import Report
from gnnscope.overview.steps import Steps
from gnnscope.paths.batches import UNNUMBERED
from gnnscope.paths.explainer import PathExplainer
from gnnscope.paths.options import check_number
from gnnscope.paths.results import Ranking
from gnnscope.report.path_names import PathNames
from gnnscope.report.text import count
from gnnscope.shares import percent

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
    check_keywords(keywords, "a model that is explained by its paths", explain_paths, PathExplainer)
    check_count("max_paths", max_paths)
    check_number("min_sparsity", min_sparsity, 1)
    if budget is not None:
        check_count("budget", budget)
    explainer = PathExplainer(model, data, target, **keywords)
    steps.expect(2 + EXAMPLES)
    if top is None and _has_too_many_paths(explainer):
        top = _TOP
    ranking = steps.require("Ranking the paths", explainer.rank, top=top)
    names = PathNames(ranking.run, ranking.edge_types)

    affordable = SEARCH_EFFORT[explainer.engine] // max(1, sum(ranking.run["edges"].values()))
    budget = budget or max(20, min(affordable, 2 * MOST_RANKED[explainer.engine]))
    ranked = list(ranking.frame.loc[~ranking.frame["reference"], "path"])
    candidates = list(dict.fromkeys([*ranking.findings, *ranked]))
    notes = []
    if ranking.untried:
        notes.append(
            "Not every path was cut. The ranking followed the strongest ones, and did not try "
            f"the continuations of {count(len(ranking.untried), 'other')}."
        )
    if len(candidates) > MOST_CANDIDATES:
        candidates = candidates[:MOST_CANDIDATES]
        notes.append(f"Sets and single predictions use only the {len(candidates)} strongest paths.")
    limits = {"max_paths": max_paths, "paths": candidates, "budget": budget}
    if len(candidates) > 1 and len(ranking.run["edges"]) > 1:
        steps.run("Sets of paths", explainer.search, min_sparsity=min_sparsity, **limits)
    elif not names.is_plain:
        steps.skip("Sets of paths", "The ranking has no two separate paths to cut together.")
    items = _flipped_examples(explainer, ranking, candidates)
    for item in items:
        steps.run(f"Prediction {item}", explainer.local, item, **limits)
    if ranking.frame.empty:
        steps.skip("Single predictions", "No path leads to these predictions.")
    elif not candidates:
        steps.skip("Single predictions", "Each path ranked cuts every walk.")
    elif not items:
        steps.skip("Single predictions", "The strongest paths change no prediction.")

    facts = names.facts() | {
        "Budgets": f"{count(ranking.evaluations, 'path')} cut alone; "
        f"up to {count(budget, 'set')} of up to {count(max_paths, 'path')}, "
        f"with a sparsity of at least {min_sparsity:g}",
        "Seed": f"{seed} (cutting paths draws no random numbers)",
    }
    subtitle = _subtitle(ranking.run, is_all="index" not in keywords)
    return steps.report(subtitle, facts, [*explainer.notes, *notes])


def _has_too_many_paths(explainer: PathExplainer) -> bool:
    most, bound = MOST_RANKED[explainer.engine], explainer.count_paths()
    # Most paths of a knowledge graph have no instances, so count those that have, if few enough.
    return bound > most and (bound > 25 * most or len(explainer.paths()) > most)


def _flipped_examples(explainer: PathExplainer, ranking: Ranking, ranked: list[str]) -> list[int]:
    """A few predictions that the strongest paths change, taking turns among those paths."""
    spread = []
    for path in ranking.findings[:2] or ranked[:1]:
        flipped = [item for item in explainer.flipped([path]) if item != UNNUMBERED]
        spread.append(flipped[:: max(1, len(flipped) // EXAMPLES)][:EXAMPLES])
    in_turns = (item for item in chain(*zip_longest(*spread)) if item is not None)
    return list(dict.fromkeys(in_turns))[:EXAMPLES]


def _subtitle(run: dict[str, Any], is_all: bool) -> str:
    what = run["node_names"].get(run["target"], run["target"]) if run["task"] == "node" else None
    noun = f"“{what}” node" if what not in (None, "node") else run["task"]
    read = f"Read from its predictions for {count(run['predictions'], noun)}."
    if run["accuracy"] is None:
        return read
    judged = ", label by label," if run["mode"] == MULTILABEL else ""
    caveat = ", which counts any that it was trained on" if is_all else ""
    return f"{read} Its accuracy there{judged} is {percent(run['accuracy'])}{caveat}."

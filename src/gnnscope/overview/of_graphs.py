"""The analyses that make up the report on a graph classifier."""

from typing import Any

from gnnscope.errors import InputError, ModelError, check_count
from gnnscope.graphs.explainer import GraphExplainer
from gnnscope.graphs.results import Motifs
from gnnscope.graphs.task import find_index
from gnnscope.overview.inputs import has_inner_labels
from gnnscope.overview.keywords import check_keywords
from gnnscope.overview.result import Report
from gnnscope.overview.steps import Steps
from gnnscope.report.text import count, listed, quoted
from gnnscope.shares import percent

MOST_CLASSES = 8
MOST_BOUNDARIES = 3
BOUNDARY_GRAPHS = 12


def explain_graphs(
    steps: Steps,
    model: Any,
    graphs: Any,
    target: Any,
    seed: int,
    n: int = 50,
    method: str = "auto",
    max_queries: int | None = None,
    **keywords: Any,
) -> Report:
    check_keywords(keywords, "a set of plain graphs", explain_graphs, GraphExplainer)
    check_count("n", n)
    try:
        explainer = GraphExplainer(model, graphs, **keywords)
    except ModelError as error:
        if not has_inner_labels(graphs):
            raise
        hint = (
            "The graphs have labels inside them: if the model predicts nodes, pass target='node'."
        )
        raise ModelError(f"{error} {hint}") from error.__cause__
    targets = _choose_targets(explainer, target, steps)
    pairs = [pair for pair in explainer.close_pairs() if set(pair) & set(targets)]
    steps.expect(1 + 2 * len(targets) + min(len(pairs), MOST_BOUNDARIES))
    limits = {"seed": seed, "max_queries": max_queries}

    def name(of: Any) -> str:
        return quoted(explainer.class_names[of] if isinstance(of, int) else str(of))

    # Prototypes take every keyword, so a wrong one is refused before any long work.
    for of in targets:
        steps.run(f"Prototypes of {name(of)}", explainer.prototypes, of, n, method=method, **limits)
    for of in targets:
        steps.run(f"Motifs of {name(of)}", explainer.motifs, of, **limits)
    steps.results.sort(key=lambda result: not isinstance(result, Motifs))
    for a, b in pairs[:MOST_BOUNDARIES]:
        step = f"Boundary of {name(a)} and {name(b)}"
        steps.run(step, explainer.boundary, a, b, BOUNDARY_GRAPHS, method=method, **limits)
    if len(pairs) > MOST_BOUNDARIES:
        reason = f"A report has the {MOST_BOUNDARIES} closest pairs; boundary(a, b) takes any."
        steps.skip(f"Boundaries of {len(pairs) - MOST_BOUNDARIES} more pairs of classes", reason)
    steps.run("Shortcuts", explainer.shortcuts, seed=seed)

    queries = sum(getattr(result, "metrics", {}).get("queries", 0) for result in steps.results)
    limit = "" if max_queries is None else f" (at most {max_queries:,} in each search)"
    facts = {
        "Task": f"{explainer.mode.replace('_', ' ')}, output read as {explainer.return_type}",
        "Generator": method,
        "Budgets": f"{n:,} prototypes for each class, {BOUNDARY_GRAPHS} graphs for each boundary",
        "Model queries": f"{queries:,} graphs in all analyses{limit}",
        "Seed": str(seed),
    }
    return steps.report(_subtitle(explainer), facts, explainer.notes)


def _choose_targets(explainer: GraphExplainer, target: Any, steps: Steps) -> list[Any]:
    names, counts = explainer.class_names, explainer.class_counts
    if target is not None:
        target = target.tolist() if hasattr(target, "tolist") else target
        is_range = not counts and isinstance(target, tuple)
        chosen = target if isinstance(target, list | tuple | range) and not is_range else [target]
        if not chosen:
            raise InputError("target= names no class. Leave it out to explain the largest ones.")
        return list(
            dict.fromkeys(find_index(of, names, "class") if counts else of for of in chosen)
        )
    if not counts:
        return list(explainer.targets)
    if never := [names[of] for of in range(len(counts)) if of not in explainer.targets]:
        steps.skip(_classes(never), "The model predicts this for none of the graphs.")
    by_size = sorted(map(int, explainer.targets), key=lambda of: -counts[of])
    if smaller := [names[of] for of in by_size[MOST_CLASSES:]]:
        reason = (
            f"A report has the {MOST_CLASSES} largest classes; choose others with target=[...]."
        )
        steps.skip(_classes(smaller), reason)
    return sorted(by_size[:MOST_CLASSES])


def _classes(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(quoted, names[:5])) + more


def _subtitle(explainer: GraphExplainer) -> str:
    kind = "molecule" if explainer.legend.atoms else "graph"
    read = f"Read from its outputs on {count(explainer.num_graphs, kind)}."
    if not explainer.class_counts:
        return f"{read} “High” and “low” are the top and the bottom quarter of those outputs."
    sizes = zip(explainer.class_counts, explainer.class_names, strict=True)
    shares = [f"{quoted(name)} for {size:,}" for size, name in sizes if size]
    if 0 < len(shares) <= 3:
        read += f" It predicts {listed(shares)}."
    if (accuracy := explainer.accuracy) is not None:
        read += (
            f" Its accuracy there is {percent(accuracy)}, which counts any that it was trained on."
        )
    return read

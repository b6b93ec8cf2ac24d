"""`explain`: from a model and its data to a report."""

from typing import Any

from gnnscope.errors import check_count
from gnnscope.overview.result import Report
from gnnscope.overview.steps import Steps


def explain(
    model: Any,
    data: Any,
    target: Any = None,
    index: Any = None,
    *,
    title: str | None = None,
    seed: int = 0,
    progress: bool = True,
    **keywords: Any,
) -> Report:
    """Show what `model` has learned: `explain(model, data).save("report.html")`.

    A set of plain graphs goes to `GraphExplainer`. A `HeteroData`, one `Data`, or a list or loader
    of `HeteroData` goes to `PathExplainer`. Either takes its own keywords from here.

    For a graph classifier, `target` picks the classes to explain (by default the eight largest),
    `n=50` is the number of prototypes for each, `method=` picks the generator, and `max_queries=`
    limits each search for motifs, prototypes or a boundary. For paths, `top=` goes to `rank`, and
    `max_paths=3`, `min_sparsity=0.5` and `budget=` go to `search`.
    """
    # Imported here, so that a saved report is drawn without torch, and only one explainer loads.
    from gnnscope.overview.inputs import is_for_paths, model_name, read_data

    seed = check_count("seed", seed, least=0)
    data = read_data(data, target)
    if index is not None:
        keywords["index"] = index
    analyses: Any
    if is_for_paths(data, target):
        from gnnscope.overview.of_paths import explain_paths as analyses
    else:
        from gnnscope.overview.of_graphs import explain_graphs as analyses
    title = f"What {model_name(model)} has learned" if title is None else str(title)
    with Steps(title, progress) as steps:
        return analyses(steps, model, data, target, seed, progress=progress, **keywords)

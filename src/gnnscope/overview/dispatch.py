"""Picks the explainer from the data."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from torch import fx, nn

from gnnscope.overview.result import Report
from gnnscope.overview.steps import Steps, check_counts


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
    `n=50` is the number of prototypes for each, and `method=` and `max_queries=` go to each
    analysis. For paths, `top=` goes to `rank`, and `max_paths=3`, `min_sparsity=0.5` and `budget=`
    go to `search`.
    """
    check_counts(0, seed=seed)
    if index is not None:
        keywords["index"] = index
    if isinstance(data, Iterator):
        data = list(data)
    with Steps(progress) as steps:
        report = _plan(data, target)(
            steps, model, data, target, seed, progress=progress, **keywords
        )
    return replace(
        report, title=f"What {_name(model)} has learned" if title is None else str(title)
    )


def _plan(data: Any, target: Any) -> Callable[..., Report]:
    from gnnscope.overview.of_graphs import explain_graphs
    from gnnscope.overview.of_paths import explain_paths
    from gnnscope.paths.batches import is_path_data

    # Among plain graphs a target is a class, unless it names what a path model predicts.
    names_a_task = isinstance(target, str) and target in ("graph", "node")
    return explain_paths if names_a_task or is_path_data(data) else explain_graphs


def _name(model: Any) -> str:
    model = getattr(model, "_orig_mod", model)
    is_named = isinstance(model, nn.Module) and not isinstance(model, fx.GraphModule)
    name = type(model).__name__
    return name if is_named and name not in ("Model", "Net", "Sequential") else "the model"

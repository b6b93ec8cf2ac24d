"""Picks the explainer from the data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
from torch import Tensor, fx, nn
from torch_geometric.data import Batch, Data, Dataset, HeteroData
from torch_geometric.loader import DataLoader

from gnnscope.errors import check_count
from gnnscope.model.isolation import RandomState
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
    `n=50` is the number of prototypes for each, and `method=` and `max_queries=` go to each
    analysis. For paths, `top=` goes to `rank`, and `max_paths=3`, `min_sparsity=0.5` and `budget=`
    go to `search`.
    """
    check_count("seed", seed, least=0)
    if index is not None:
        keywords["index"] = index
    data = _read_stream(data)
    with Steps(progress) as steps:
        report = _plan(data, target)(
            steps, model, data, target, seed, progress=progress, **keywords
        )
    return replace(
        report, title=f"What {_name(model)} has learned" if title is None else str(title)
    )


def _read_stream(data: Any) -> Any:
    """A generator or a sampling loader as a list, since only its items tell what it holds."""
    known = Data | HeteroData | Dataset | DataLoader | Sequence | Mapping | nx.Graph | Tensor
    if isinstance(data, known) or not isinstance(data, Iterable):
        return data
    random_state = RandomState(None)
    try:
        return list(data)
    finally:
        random_state.restore()


def _plan(data: Any, target: Any) -> Callable[..., Report]:
    from gnnscope.overview.of_graphs import explain_graphs
    from gnnscope.overview.of_paths import explain_paths
    from gnnscope.paths.batches import is_path_data

    # Among plain graphs a target is a class, unless it names what a path model predicts.
    names_a_task = isinstance(target, str) and target in ("graph", "node")
    is_sampled = isinstance(data, list) and any(
        hasattr(d, "batch_size") and not isinstance(d, Batch) for d in data[:1]
    )
    return explain_paths if names_a_task or is_sampled or is_path_data(data) else explain_graphs


def _name(model: Any) -> str:
    model = getattr(model, "_orig_mod", model)
    is_named = isinstance(model, nn.Module) and not isinstance(model, fx.GraphModule)
    name = type(model).__name__
    return name if is_named and name not in ("Model", "Net", "Sequential") else "the model"

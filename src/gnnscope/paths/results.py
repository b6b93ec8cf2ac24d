"""What a `PathExplainer` returns.

Each result has a `run`, which says what was explained and how:

    task, target     "node", "edge" or "graph"; the node type, the edge type or "graph"
    engine           "traced" or "unrolled"; `engine_reason` says why tracing was not used
    depth            the hops that the model sees
    predictions      how many predictions were explained
    mode             the model's task; `tolerance` is the change that counts, for a regression
    classes          {class name: how many of the predictions are that class}
    accuracy         of the intact model, or None without labels
    sparsity         "walks" or "pairs"
    nodes, edges     {node type: count} and {edge type: count}
    node_names       {node type: label}; `edge_names` likewise, for the types that have one
    notes            sentences about anything that the reader should know
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gnnscope.errors import InputError
from gnnscope.results import Result

EdgeType = tuple[str, str, str]


@dataclass(frozen=True, eq=False, repr=False)
class _PathResult(Result):
    frame: pd.DataFrame
    edge_types: dict[str, tuple[EdgeType, ...]]  # of each path named, by its text
    run: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        return self.frame.copy()


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(_PathResult):
    """Each path cut alone, lowest fidelity first. Cuts that remove every walk come last."""

    findings: tuple[str, ...]  # the most specific paths that carry an effect, strongest first
    untried: tuple[str, ...]  # with `top=`: the paths whose continuations were not tried
    evaluations: int

    def to_metapaths(self, top: int = 3) -> list[list[EdgeType]]:
        """The best paths of two hops or more, in the form that PyG's `AddMetaPaths` takes."""
        rows = self.frame[(self.frame["length"] > 1) & ~self.frame["reference"]]
        return [list(reversed(self.edge_types[text])) for text in rows["path"].head(top)]


@dataclass(frozen=True, eq=False, repr=False)
class PathSets(_PathResult):
    """Sets of paths cut together, lowest fidelity first."""

    max_paths: int
    min_sparsity: float
    exhaustive: bool  # whether every set within the limits was tried
    evaluations: int
    frontier: pd.DataFrame  # the rows that no other beats on both fidelity and sparsity
    area: float  # mean of the best fidelity over sparsity limits from `min_sparsity` to 1
    stand_ins: pd.DataFrame  # paths, fidelity, fidelity_alone: harmless alone, harmful together


@dataclass(frozen=True, eq=False, repr=False)
class LocalSets(_PathResult):
    """The smallest sets of paths that change one prediction, sparsest first."""

    item: int  # the node, edge or graph
    prediction: str  # what the intact model says; the frame's `becomes` is what it says after
    max_paths: int
    min_sparsity: float
    exhaustive: bool  # whether every smaller set, and every set of this size, was tried
    evaluations: int
    instances: pd.DataFrame  # path, nodes, weight: the heaviest real walks of the first row


@dataclass(frozen=True, eq=False, repr=False)
class Baseline(Result):
    """A coarser cut than a path: an edge type or a node type at one layer."""

    method: str  # "edge_removal", "node_averaging" or "attention"
    frame: pd.DataFrame  # layer, component, fidelity, sparsity, ...
    run: dict[str, Any]

    def to_frame(self) -> pd.DataFrame:
        return self.frame.copy()


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The fidelity of each path under several models, such as checkpoints or seeds."""

    fidelity: pd.DataFrame  # a row for each path, a column for each model
    agreement: pd.DataFrame  # Spearman correlation between each two models

    def to_frame(self) -> pd.DataFrame:
        """A row for each path and model; the paths that matter most on average come first."""
        rows = self.fidelity.stack().dropna().rename_axis(["path", "model"])
        return rows.rename("fidelity").reset_index()


def compare_rankings(rankings: Mapping[Any, Ranking] | list[Ranking]) -> Comparison:
    """Lay rankings side by side. A list is named by position."""
    named = dict(rankings) if isinstance(rankings, Mapping) else dict(enumerate(rankings))
    if len(named) < 2 or not all(isinstance(ranking, Ranking) for ranking in named.values()):
        raise InputError("compare_rankings takes two or more results of PathExplainer.rank().")
    columns = {
        str(name): ranking.frame[~ranking.frame["reference"]].set_index("path")["fidelity"]
        for name, ranking in named.items()
    }
    fidelity = pd.DataFrame(columns)
    fidelity = fidelity.loc[fidelity.mean(axis=1).sort_values(kind="stable").index]
    return Comparison(fidelity, fidelity.corr(method="spearman"))

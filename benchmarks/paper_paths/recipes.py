"""The choice of a training recipe, which the paper does not give, and what depends on it."""

from dataclasses import replace

import pandas as pd

from benchmarks.paper_paths.study import full_paths
from benchmarks.paper_paths.tables import by_cut, listed, show, spread

CHANGES = {
    "plain": {"drop_edges": 0.0, "drop_words": 0.0, "dropout": 0.0, "label_smoothing": 0.0},
    "all edges kept": {"drop_edges": 0.0},
    "default": {},
}


def recipes(study):
    """Validation accuracy of each recipe, beside its test accuracy and its strongest path."""
    rows = {
        name: _summary(replace(study, changes=study.changes | changes))
        for name, changes in CHANGES.items()
    }
    show(f"{study.name}: recipes", pd.DataFrame.from_dict(rows, "index"))


def _summary(study):
    rankings = [ex.rank(full_paths(ex), sparsity="walks") for ex in study.explainers()]
    cuts = list(map(by_cut, rankings))
    return {
        "validation": spread(study.accuracy(study.model(seed), "val") for seed in study.seeds),
        "test": spread(ranking.run["accuracy"] for ranking in rankings),
        "strongest path by seed": listed(frame.index[0] for frame in cuts),
        "its fidelity": spread(frame["fidelity"].iloc[0] for frame in cuts),
    }

"""Figure 7a: whether attention points to what the model depends on."""

from math import prod

import pandas as pd

from benchmarks.paper_paths.study import DEPTH, full_paths
from benchmarks.paper_paths.tables import by_cut, listed, show, spread


def figure7a(study):
    """Attention against exclusion, for edge types and for paths."""
    runs = pd.DataFrame(map(_compare, study.explainers()))
    numbers = runs.select_dtypes("number").columns
    table = {c: spread(runs[c], 1, 2) if c in numbers else listed(runs[c]) for c in runs}
    show(f"{study.name}: attention against exclusion", pd.Series(table).to_frame("ours"))


def path_attention(path, attention):
    """The product of the attention shares along `path`, whose first hop is the last layer's."""
    return prod(attention[f"{DEPTH - n} {path[n : n + 2]}"] for n in range(DEPTH))


def _compare(ex):
    edges, paths = by_cut(ex.attention()), by_cut(ex.rank(full_paths(ex)))
    paths["attention"] = [path_attention(path, edges["attention"]) for path in paths.index]
    # A receiver with one relation gives it all its attention, whatever the model has learned.
    contested = edges[edges.index.str[:3].duplicated(keep=False)]
    first = contested[contested["layer"] == 1]
    return {
        "first layer's edge type by attention": first["attention"].idxmax(),
        "first layer's edge type by removal": first["fidelity"].idxmin(),
        "path by attention": paths["attention"].idxmax(),
        "path by exclusion": paths.index[0],
        "Spearman over edge types": _agreement(contested),
        "Spearman over paths": _agreement(paths),
    }


def _agreement(rows):
    return rows["attention"].corr(-rows["fidelity"], method="spearman")

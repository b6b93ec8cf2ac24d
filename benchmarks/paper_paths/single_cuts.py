"""Table 1 and appendix E.2: each path, edge type and node type cut alone."""

import pandas as pd

from benchmarks.paper_paths import published
from benchmarks.paper_paths.study import full_paths
from benchmarks.paper_paths.tables import by_cut, listed, show, spread
from gnnscope.demo.hetero_models import HGT, ResidualGAT

METHODS = {
    "path": lambda ex: ex.rank(full_paths(ex)),
    "edge": lambda ex: ex.edge_removal(),
    "node": lambda ex: ex.node_averaging(),
    "attention": lambda ex: ex.attention(),
    "path of any length": lambda ex: ex.rank(),
}


class SkiplessHGT(HGT):
    """Its skip gates are held shut, so features reach a prediction only by full-length paths."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        for conv in self.convs:
            for gate in conv.skip.values():
                gate.requires_grad_(False).fill_(float("inf"))


def table1(study):
    """Fidelity and sparsity of single paths, beside the three baselines."""
    runs = [{name: run(ex) for name, run in METHODS.items()} for ex in study.explainers()]
    _show_accuracy(study, [run["path"] for run in runs], published.ACCURACY.get(study.name))
    for name in METHODS:
        theirs = published.TABLE_1.get(study.name, {}).get(name, {})
        columns = ["their fidelity", "their sparsity"]
        theirs = pd.DataFrame.from_dict(theirs, "index", columns=columns)
        show(f"{study.name}: {name}", _summary([run[name] for run in runs]).join(theirs))


def gat(study):
    """Fidelity of single paths in a model of GAT layers."""
    _show_paths(study, ResidualGAT, published.GAT[study.name])


def skipless(study):
    """Fidelity of single paths in an HGT with no shorter routes to fall back on."""
    theirs = published.TABLE_1[study.name]["path"]
    _show_paths(study, SkiplessHGT, {path: fidelity for path, (fidelity, _) in theirs.items()})


def _show_paths(study, kind, theirs):
    rankings = [METHODS["path"](ex) for ex in study.explainers(kind)]
    _show_accuracy(study, rankings, None)
    theirs = pd.Series(theirs, name="their fidelity", dtype=float)
    show(f"{study.name}: {kind.__name__}", _summary(rankings).join(theirs))


def _show_accuracy(study, rankings, theirs):
    ours = spread(ranking.run["accuracy"] for ranking in rankings)
    print(f"\n{study.name}: test accuracy {ours}" + (f", published {theirs}" if theirs else ""))


def _summary(results):
    cuts = pd.concat(map(by_cut, results)).groupby("cut")
    table = pd.DataFrame(
        {
            "place by seed": cuts["place"].agg(listed),
            "fidelity": cuts["fidelity"].agg(spread),
            "sparsity": (100 * cuts["sparsity"].mean()).round(2),
        }
    )
    return table.loc[cuts["place"].mean().sort_values(kind="stable").index]

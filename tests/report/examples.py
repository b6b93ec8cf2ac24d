"""Small reports for the tests of the page, the plots and the stored files. Each is made once."""

from functools import cache

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import RGCNConv, SimpleConv, global_add_pool
from torch_geometric.utils import from_smiles, to_undirected

import gnnscope as gs
from gnnscope.demo import datasets, training

SCRIPT = "<script>alert(1)</script>"
DOLLARS = "a$b_c$"
CHINESE = "论文作者"
MARKUP = '_"><img src=x>&amp;{{ 7*7 }}%s$\\frac$'
LONG = "a_name_" * 40


def typed_trees(count=80, size=(6, 12), types=3, seed=0):
    rng = np.random.default_rng(seed)
    graphs = []
    for nodes in rng.integers(*size, count):
        parents = [rng.integers(child) for child in range(1, nodes)]
        edge_index = torch.tensor([parents, list(range(1, nodes))])
        kinds = torch.eye(2)[rng.integers(2, size=nodes - 1)]
        edge_index, edge_attr = to_undirected(edge_index, kinds)
        x = torch.eye(types)[rng.integers(types, size=nodes)]
        graphs.append(Data(x=x, edge_index=edge_index, edge_attr=edge_attr))
    return graphs


def count_of_type_zero(batch):
    """Class 1 from three nodes of type 0; undecided at exactly two."""
    score = 3 * (global_add_pool(batch.x[:, :1], batch.batch) - 2)
    return torch.cat([-score, score], 1)


@cache
def graph_report():
    return gs.explain(
        count_of_type_zero,
        typed_trees(),
        n=10,
        title=SCRIPT,
        class_names=[SCRIPT, DOLLARS],
        node_names=[CHINESE, MARKUP, LONG],
        edge_names=[DOLLARS, "bell\x07"],
        progress=False,
    )


def count_of_nitrogen(batch):
    score = 3 * (global_add_pool((batch.x[:, :1] == 7).float(), batch.batch) - 1)
    return torch.cat([-score, score], 1)


@cache
def molecule_report():
    heads, tails = ["CC", "OC", "NC", "FC", "NC(N)"], ["C", "CO", "CN", "c1ccccc1", "c1ccncc1"]
    molecules = [from_smiles(h + c + t) for h in heads for c in ("", "C") for t in tails]
    return gs.explain(count_of_nitrogen, molecules, n=6, progress=False)


@cache
def academic_model():
    data = datasets.academic(8)
    return training.train_node_classifier(
        training.new_node_classifier(data, "author"), data, 40
    ), data


@cache
def path_explainer():
    return gs.PathExplainer(*academic_model(), progress=False)


@cache
def path_report():
    return gs.explain(
        *academic_model(),
        class_names=[SCRIPT, DOLLARS, CHINESE, LONG],
        node_names={"author": CHINESE, "paper": DOLLARS, "term": MARKUP, "conference": SCRIPT},
        budget=40,
        progress=False,
    )


class UsesTwoOfThreeHops(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = SimpleConv("mean")

    def forward(self, x, edge_index):
        two = self.conv(self.conv(x, edge_index), edge_index)
        return two + 0 * self.conv(two, edge_index)


def ring(columns):
    nodes = torch.arange(40)
    x = torch.randn(40, columns, generator=torch.Generator().manual_seed(0))
    return Data(x=x, edge_index=torch.stack([nodes, nodes.roll(1)]))


class RGCN(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = RGCNConv(4, 8, 90), RGCNConv(8, 3, 90)

    def forward(self, x, edge_index, edge_type):
        return self.second(self.first(x, edge_index, edge_type).relu(), edge_index, edge_type)


@cache
def ninety_relations_report():
    with training.seeded(0):
        edges = {"edge_index": torch.randint(150, (2, 450)), "edge_type": torch.arange(450) % 90}
        model, data = RGCN(), Data(x=torch.randn(150, 4), **edges)
    names = [f"{LONG[:90]}{number}" for number in range(90)]
    return gs.explain(model, data, relation_names=names, budget=30, progress=False)


@cache
def every_kind_of_result():
    """By class name."""
    explainer = path_explainer()
    rankings = {"_first": explainer.rank(), DOLLARS: explainer.rank(["APA", "APC", "APT"])}
    others = explainer.edge_removal(), gs.compare_rankings(rankings), graph_report()
    results = [*graph_report().results, *path_report().results, *others]
    return {type(result).__name__: result for result in results}


KINDS = [
    "Baseline",
    "Boundary",
    "Comparison",
    "LocalSets",
    "Motifs",
    "PathSets",
    "Prototypes",
    "Ranking",
    "Report",
    "Shortcuts",
]

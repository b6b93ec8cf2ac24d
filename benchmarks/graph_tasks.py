"""The datasets and trained models of the graph benchmarks."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Batch, InMemoryDataset
from torch_geometric.datasets import MoleculeNet, TUDataset
from torch_geometric.nn import GINConv, GINEConv, global_mean_pool
from torch_geometric.transforms import OneHotDegree

import gnnscope as gs
from gnnscope.demo import cache, datasets
from gnnscope.demo.training import new_gcn, new_nnconv, seeded, train_graph_classifier
from gnnscope.model.signature import call_by_name

MUTAGENICITY_ATOMS = ("C", "O", "Cl", "H", "N", "F", "Br", "S", "P", "I", "Na", "K", "Li", "Ca")
PAPER = ("Wheel-Tree", "ColoredCycles", "MUTAG")
OTHERS = ("Mutagenicity", "BBBP", "ENZYMES", "IMDB-BINARY")
_EPOCHS = {"Mutagenicity": 30, "BBBP": 15, "ENZYMES": 60, "IMDB-BINARY": 20}
_TRAINING = 150  # graphs, as in the paper's Wheel-Tree
_MODELS = Path(".cache/benchmarks")


class GIN(nn.Module):
    """Three GIN layers, which read edge features if they are given a width for them."""

    def __init__(self, in_channels, out_channels, edge_channels=None, pool=global_mean_pool):
        super().__init__()
        self.convs = nn.ModuleList(self._layer(n, edge_channels) for n in (in_channels, 64, 64))
        self.lin, self.pool, self.reads_edges = (
            nn.Linear(64, out_channels),
            pool,
            bool(edge_channels),
        )

    @staticmethod
    def _layer(width, edge_channels):
        mlp = nn.Sequential(nn.Linear(width, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Linear(64, 64))
        return GINEConv(mlp, edge_dim=edge_channels) if edge_channels else GINConv(mlp)

    def forward(self, data):
        x, edges = data.x.float(), [data.edge_attr] * self.reads_edges
        for conv in self.convs:
            x = conv(x, data.edge_index, *edges).relu()
        return self.lin(self.pool(x, data.batch))


@dataclass(frozen=True)
class Task:
    model: nn.Module
    graphs: list
    keywords: dict = field(default_factory=dict)
    test: list = field(default_factory=list)  # those of the graphs that training did not see

    def explainer(self):
        return gs.GraphExplainer(self.model, self.graphs, progress=False, **self.keywords)

    @torch.no_grad()
    def probabilities(self, graphs):
        return call_by_name(self.model)(self.model, Batch.from_data_list(graphs)).softmax(1).numpy()


def as_dataset(graphs):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    return dataset


def trained(model, graphs, seed, epochs=200):
    return cache.trained(model, graphs, train_graph_classifier, _MODELS, seed=seed, epochs=epochs)


def load(name, root, seed=0, change=None):
    """The paper's model for its datasets, each graph after any `change`; a GIN for the others."""
    if name in PAPER:
        graphs, keywords = _paper_data(name, root, seed)
        graphs = list(map(change, graphs)) if change else graphs
        new = new_nnconv if name == "ColoredCycles" else new_gcn
        shuffled = [graphs[i] for i in np.random.default_rng(seed).permutation(len(graphs))]
        training, test = shuffled[:_TRAINING], shuffled[_TRAINING:]
        return Task(trained(new(training, seed), training, seed), graphs, keywords, test)
    graphs, keywords = _other_data(name, Path(root))
    with seeded(seed):
        model = GIN(graphs[0].num_node_features, max(int(graph.y) for graph in graphs) + 1)
    return Task(trained(model, graphs, seed, _EPOCHS[name]), graphs, keywords)


def _paper_data(name, root, seed):
    if name == "Wheel-Tree":
        return datasets.wheel_tree(seed=seed), {"class_names": datasets.WHEEL_TREE_CLASSES}
    if name == "ColoredCycles":
        colors = datasets.CYCLE_COLORS
        return datasets.colored_cycles(seed=seed), {"class_names": colors, "edge_names": colors}
    chemistry = {"atoms": datasets.MUTAG_ATOMS, "bonds": datasets.MUTAG_BONDS}
    return datasets.mutag(root), {"class_names": datasets.MUTAG_CLASSES, **chemistry}


def _other_data(name, root):
    if name == "BBBP":
        with warnings.catch_warnings(action="ignore"):  # about 11 molecules that RDKit rejects
            return list(MoleculeNet(str(root / "MoleculeNet"), "BBBP")), {}
    transform = OneHotDegree(135) if name == "IMDB-BINARY" else None
    graphs = list(TUDataset(str(root / "TU"), name, transform, use_node_attr=True))
    if name != "Mutagenicity":
        return graphs, {}
    names = ("mutagen", "nonmutagen")
    return graphs, {"atoms": MUTAGENICITY_ATOMS, "bonds": (1, 2, 3), "class_names": names}

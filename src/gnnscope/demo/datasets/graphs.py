"""Datasets of many small graphs: the GraphEx paper's two generated ones, and MUTAG."""

from os import PathLike
from pathlib import Path

import networkx as nx
import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data

WHEEL_TREE_CLASSES = ("wheel", "tree")
CYCLE_COLORS = ("red", "green")
MUTAG_CLASSES = ("non-mutagenic", "mutagenic")
MUTAG_ATOMS = ("C", "N", "O", "F", "I", "Cl", "Br")
MUTAG_BONDS = ("aromatic", "single", "double", "triple")


def wheel_tree(per_class: int = 100, seed: int = 0) -> list[Data]:
    """Wheels (class 0) and full r-ary trees (class 1) of 3 to 10 nodes, shuffled."""
    rng = np.random.default_rng(seed)
    graphs = []
    for label in rng.permutation(np.repeat([0, 1], per_class)):
        size, children = int(rng.integers(3, 11)), int(rng.integers(2, 5))
        shape = nx.full_rary_tree(children, size) if label else nx.wheel_graph(size)
        graphs.append(_featureless(shape, int(label)))
    return graphs


def colored_cycles(per_class: int = 100, seed: int = 0) -> list[Data]:
    """Cycles of 3 to 10 nodes, all red (class 0) or all green (class 1), with one-hot edges."""
    rng = np.random.default_rng(seed)
    graphs = []
    for label in rng.permutation(np.repeat([0, 1], per_class)):
        graph = _featureless(nx.cycle_graph(int(rng.integers(3, 11))), int(label))
        graph.edge_attr = F.one_hot(graph.y.expand(graph.num_edges), 2).float()
        graphs.append(graph)
    return graphs


def _featureless(shape: nx.Graph, label: int) -> Data:
    edge_index = torch.tensor(sorted(shape.to_directed().edges)).t().contiguous()
    return Data(x=torch.ones(len(shape), 1), edge_index=edge_index, y=torch.tensor([label]))


def mutag(root: str | PathLike[str]) -> list[Data]:
    """MUTAG's 188 molecules from `root/TU/MUTAG`. PyG downloads them if they are not there."""
    from torch_geometric.datasets import TUDataset

    return list(TUDataset(str(Path(root, "TU")), "MUTAG"))

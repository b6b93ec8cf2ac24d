"""Generated datasets whose truth is known, and loaders of the real sets."""

from os import PathLike
from pathlib import Path

import networkx as nx
import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.data import Data, HeteroData

WHEEL_TREE_CLASSES = ("wheel", "tree")
CYCLE_COLORS = ("red", "green")
ACADEMIC_CLASSES = ("databases", "vision", "theory", "networks")
PLANTED_PATH = "author-paper-conference-paper-author"

MUTAG_CLASSES = ("non-mutagenic", "mutagenic")
MUTAG_ATOMS = ("C", "N", "O", "F", "I", "Cl", "Br")
MUTAG_BONDS = ("aromatic", "single", "double", "triple")
DBLP_CLASSES = ("databases", "data mining", "AI", "information retrieval")
IMDB_CLASSES = ("action", "comedy", "drama")

_MAGNN_FILES = "adjM.npz features_0.npz features_1.npz labels.npy train_val_test_idx.npz"
RAW_FILES = {
    "mutag": [
        f"MUTAG_{part}.txt"
        for part in ("A", "graph_indicator", "graph_labels", "node_labels", "edge_labels")
    ],
    "dblp": [*_MAGNN_FILES.split(), "features_2.npy", "node_types.npy"],
    "imdb": [*_MAGNN_FILES.split(), "features_2.npz"],
}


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


def academic(conferences: int = 48, seed: int = 0) -> HeteroData:
    """A graph with DBLP's schema, in which only `PLANTED_PATH` leads to an author's label.

    Each conference belongs to one field and has 12 authors. Four are established, and their
    features state the field. The other eight are newcomers, the authors to classify, who write
    only with each other. Every other feature is noise, and papers use terms at random. The masks
    split the newcomers by conference, so memorising conferences does not help on the test set.
    """
    rng = np.random.default_rng(seed)
    fields, members, established, papers_each, terms = len(ACADEMIC_CLASSES), 12, 4, 2, 60
    authors = np.arange(conferences * members)
    home, seat = np.divmod(authors, members)
    field, is_established = home % fields, seat < established

    first = np.repeat(authors, papers_each)
    papers = np.arange(len(first))
    circle_start = np.where(is_established[first], 0, established)
    circle_size = np.where(is_established[first], established, members - established)
    second_seat = (seat[first] - circle_start + rng.integers(1, circle_size)) % circle_size
    second = home[first] * members + circle_start + second_seat
    used_terms = rng.random((len(papers), terms)).argsort(1)[:, :3]

    def noise(rows: int) -> torch.Tensor:
        return torch.from_numpy(rng.normal(0, 0.1, (rows, 8))).float()

    data = HeteroData()
    data["author"].x = noise(len(authors))
    data["author"].x[authors[is_established], field[is_established]] += 3
    data["author"].y = torch.from_numpy(field)
    held_out = home // fields % 2 == 1
    data["author"].train_mask = torch.from_numpy(~is_established & ~held_out)
    data["author"].test_mask = torch.from_numpy(~is_established & held_out)
    data["paper"].x = noise(len(papers))
    data["term"].x = noise(terms)
    data["conference"].x = torch.ones(conferences, 1)
    for other, paper_ids, other_ids in [
        ("author", np.tile(papers, 2), np.concatenate([first, second])),
        ("term", np.repeat(papers, 3), used_terms.ravel()),
        ("conference", papers, home[first]),
    ]:
        edge_index = torch.from_numpy(np.stack([paper_ids, other_ids]))
        data["paper", "to", other].edge_index = edge_index
        data[other, "to", "paper"].edge_index = edge_index.flip(0)
    return data


def mutag(root: str | PathLike[str]) -> list[Data]:
    """MUTAG's 188 molecules from `root/TU/MUTAG`. PyG downloads them if they are not there."""
    from torch_geometric.datasets import TUDataset

    return list(TUDataset(str(Path(root, "TU")), "MUTAG"))


def dblp(root: str | PathLike[str]) -> HeteroData:
    """DBLP from `root/DBLP`. Its conferences have no features, so they get a constant one."""
    from torch_geometric.datasets import DBLP

    data = DBLP(str(Path(root, "DBLP")))[0]
    data["conference"].x = torch.ones(data["conference"].num_nodes, 1)
    return data


def imdb(root: str | PathLike[str]) -> HeteroData:
    """IMDB from `root/IMDB`."""
    from torch_geometric.datasets import IMDB

    return IMDB(str(Path(root, "IMDB")))[0]

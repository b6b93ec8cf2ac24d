"""Heterogeneous graphs: a generated one with a planted path, DBLP and IMDB."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import HeteroData

ACADEMIC_CLASSES = ("databases", "vision", "theory", "networks")
PLANTED_PATH = "author-paper-conference-paper-author"
DBLP_CLASSES = ("databases", "data mining", "AI", "information retrieval")
IMDB_CLASSES = ("action", "comedy", "drama")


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

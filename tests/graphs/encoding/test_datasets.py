"""Datasets are read from their tensors, so each case is held against plain iteration."""

import pytest
import torch
from torch.utils.data import Subset, SubsetRandomSampler
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from benchmarks.graph_tasks import as_dataset
from gnnscope.graphs.encoding.inputs import read_graphs
from tests.graphs.helpers import explainer, random_graphs, same_data

CHOSEN = [7, 2, 30, 11]


def edited_after_reading(dataset):
    dataset[3].x[0] = torch.tensor([5.0, 6.0, 7.0])
    return dataset


def with_own_get(dataset):
    class Doubled(type(dataset)):
        def get(self, index):
            graph = super().get(index)
            return graph.update({"x": 2 * graph.x})

    dataset.__class__ = Doubled
    return dataset


@pytest.mark.parametrize(
    "held",
    [
        lambda dataset: dataset,
        lambda dataset: dataset[CHOSEN],
        lambda dataset: Subset(dataset[2:], CHOSEN),
        lambda dataset: dataset[CHOSEN].copy(),
        edited_after_reading,
        with_own_get,
    ],
)
@pytest.mark.parametrize("features", [True, False])
def test_a_dataset_gives_the_graphs_that_iterating_does(held, features):
    graphs = random_graphs(40)
    if not features and held not in (edited_after_reading, with_own_get):
        graphs = [Data(edge_index=g.edge_index, num_nodes=g.num_nodes) for g in graphs]
    read, iterated = read_graphs(held(as_dataset(graphs))), list(held(as_dataset(graphs)))
    assert len(read) == len(iterated) and all(map(same_data, read, iterated))


def test_a_loader_gives_only_the_graphs_of_its_sampler():
    graphs = random_graphs(40)
    read = read_graphs(DataLoader(as_dataset(graphs), sampler=SubsetRandomSampler(CHOSEN)))
    assert len(read) == 4 and all(map(same_data, read, (graphs[i] for i in CHOSEN)))


@pytest.mark.parametrize("held", [lambda dataset: Subset(dataset, range(60)), DataLoader])
def test_a_split_or_a_loader_keeps_its_datasets_transform(held):
    def with_size(graph):
        sizes = torch.full((graph.num_nodes, 1), float(graph.num_nodes))
        return graph.update({"x": torch.cat([graph.x, sizes], dim=1)})

    dataset = as_dataset(random_graphs())
    dataset.transform = with_size
    made = explainer(graphs=held(dataset)).prototypes(1, n=10).graphs
    assert len(made) == 10 and all((g.x[:, 3] == g.num_nodes).all() for g in made)

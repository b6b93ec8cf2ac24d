from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.utils import to_networkx

from gnnscope.demo import datasets


def shape(graph):
    assert graph.is_undirected()
    return to_networkx(graph, to_undirected=True)


def test_wheel_tree_is_the_papers():
    graphs = datasets.wheel_tree()
    assert sum(int(graph.y) for graph in graphs) == 100 == len(graphs) / 2
    assert {graph.num_nodes for graph in graphs} == set(range(3, 11))
    for graph in graphs:
        is_wheel = nx.is_isomorphic(shape(graph), nx.wheel_graph(graph.num_nodes))
        assert (is_wheel, nx.is_tree(shape(graph))) == (graph.y == 0, graph.y == 1)


def test_colored_cycles_have_the_colour_of_their_class():
    for graph in datasets.colored_cycles():
        assert nx.is_isomorphic(shape(graph), nx.cycle_graph(graph.num_nodes))
        assert set(graph.edge_attr.argmax(1).tolist()) == {int(graph.y)}


@pytest.mark.parametrize(
    ("middle", "low", "high"), [("conference", 1, 1), ("term", 0, 0.5), ("author", 0, 0.5)]
)
def test_only_the_planted_path_leads_to_the_labels(middle, low, high):
    data = datasets.academic()
    route, features = ["author", "paper", middle, "paper", "author"], data["author"].x[:, :4]
    for sender, receiver in pairwise(route):
        source, target = data[sender, receiver].edge_index
        features = torch.zeros(data[receiver].num_nodes, 4).index_add(0, target, features[source])
    newcomers = data["author"].train_mask | data["author"].test_mask
    assert low <= np.mean((features.argmax(1) == data["author"].y)[newcomers].numpy()) <= high


def test_the_real_sets_have_their_published_sizes(data_root):
    assert len(datasets.mutag(data_root)) == 188
    assert len(datasets.imdb(data_root)["movie"].x) == 4278
    assert datasets.dblp(data_root)["conference"].x.tolist() == [[1.0]] * 20

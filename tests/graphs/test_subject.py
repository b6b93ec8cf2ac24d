import pytest
import torch
from torch import nn
from torch_geometric.data import Batch

import gnnscope as gs
from tests.graphs.helpers import count_model, explainer, random_graphs, type_counts


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.tensor([[1.1, 0.0], [0.0, 1.0], [0.0, 0.0]]))

    def forward(self, data):
        return type_counts(data) @ self.weight


def test_new_weights_are_explained_as_by_a_new_explainer():
    model = Counter()
    ex = explainer(model)
    counts = ex.class_counts
    model.weight.data[2, 1] = 1
    fresh = explainer(model)
    assert ex.class_counts == fresh.class_counts != counts
    assert ex.prototypes(1, n=10) == fresh.prototypes(1, n=10)


@pytest.mark.parametrize("boldness", [1, 0.01])
def test_a_model_that_mixes_the_graphs_of_a_batch_sees_each_alone(boldness):
    def mixing(batch):
        return boldness * (count_model(batch) + torch.tensor([0, 0.05]) * batch.num_graphs)

    graphs = random_graphs()
    with pytest.warns(UserWarning, match="each graph was scored alone"):
        ex = explainer(mixing, graphs)
    alone = [int(mixing(Batch.from_data_list([graph])).argmax()) for graph in graphs]
    assert ex.class_counts == (alone.count(0), alone.count(1))


def test_rounding_is_not_taken_for_mixing():
    ex = explainer(lambda batch: count_model(batch) * (1 + 1e-6 * batch.num_graphs))
    assert ex.notes == ()


def test_an_output_whose_width_follows_the_batch_is_refused():
    with pytest.raises(gs.ModelError, match="12 columns for one batch and 80 for another"):
        explainer(lambda batch: count_model(batch)[:, :1] * torch.ones(len(batch)))


def test_a_stray_one_way_edge_is_named():
    graphs = random_graphs()
    graphs[5] = graphs[5].edge_subgraph(torch.arange(1, graphs[5].num_edges))
    assert "graph 5 has an edge from node 1 to node 0" in explainer(graphs=graphs).notes[0]
    with pytest.raises(gs.InputError, match="List every bond once"):
        explainer(graphs=graphs, atoms=["C", "N", "O"], bonds=[1, 2])


@pytest.mark.parametrize(
    ("label", "known"),
    [
        (int, True),
        (lambda k: torch.tensor([[float(k)]]), True),
        (lambda k: None, False),
        (lambda k: 2 * k - 1, False),
        (lambda k: torch.eye(2)[k], False),
        (str, False),
    ],
)
@pytest.mark.parametrize("transform", [None, lambda graph: graph])
def test_accuracy_is_given_where_the_labels_are_classes(label, known, transform):
    graphs = random_graphs()
    truth = count_model(Batch.from_data_list(graphs)).argmax(1).tolist()
    for position, (graph, kind) in enumerate(zip(graphs, truth, strict=True)):
        graph.y = label(1 - kind if position < 20 else kind)
    assert explainer(graphs=graphs, transform=transform).accuracy == (0.75 if known else None)

import pytest
import torch
from torch_geometric.data import Batch

import gnnscope as gs
from gnnscope.demo import datasets
from tests.graphs.helpers import (
    Spy,
    connected,
    count_model,
    explainer,
    firsts,
    is_valid_molecule,
    probabilities,
    random_graphs,
    type_counts,
)


def assert_on_boundary(result, model, graphs, a, b):
    p = probabilities(model, result.graphs)
    assert p.topk(2).indices.sort().values.unique(dim=0).tolist() == [sorted([a, b])]
    assert (p[:, a] - p[:, b]).abs().max() <= 0.1 + 1e-6
    assert result.table["probability"].tolist() == pytest.approx(p[:, a].tolist(), abs=1e-5)
    assert all(flags.all() for flags in firsts(result.graphs, graphs))
    assert connected(result.graphs).all()
    for graph, pair, sketches in zip(
        result.graphs, result.neighbours, result.neighbour_sketches, strict=True
    ):
        for side, neighbour, sketch in zip((a, b), pair, sketches, strict=True):
            if neighbour is not None:
                best = probabilities(model, [neighbour])[0].max(0)
                assert (best.indices, sketch.score) == (
                    side,
                    pytest.approx(best.values.item(), abs=1e-5),
                )
                assert abs(neighbour.num_nodes - graph.num_nodes) <= 1
                assert (neighbour.x.sum(0) - graph.x.sum(0)).abs().sum() <= 2


@pytest.mark.parametrize("seed", [0, 1])
def test_mutag(mutag, mutag_models, seed):
    chemistry = {"atoms": datasets.MUTAG_ATOMS, "bonds": datasets.MUTAG_BONDS}
    result = explainer(mutag_models[seed], mutag, **chemistry).boundary(0, 1)
    assert len(result) == 20 and result.metrics["paired"] >= 0.9
    assert_on_boundary(result, mutag_models[seed], mutag, 0, 1)
    neighbours = [graph for pair in result.neighbours for graph in pair if graph is not None]
    assert all(is_valid_molecule(graph, **chemistry) for graph in result.graphs + neighbours)


def test_a_third_class_must_stay_behind():
    def three(batch):
        return type_counts(batch) + torch.tensor([0.1, 0.05, 0.0])

    graphs, spy = random_graphs(), Spy(three)
    ex = explainer(spy, graphs, class_names=["a", "b", "c"])
    spy.batches.clear()
    result = ex.boundary("c", "a", n=10)
    assert len(result) == 10 and result.classes == ("c", "a") and result.metrics["paired"] == 1
    assert result.metrics["queries"] == len(spy.graphs)
    assert_on_boundary(result, three, graphs, 2, 0)


def test_classes_that_do_not_touch():
    def bands(batch):  # class 1 always lies between the other two
        lead = type_counts(batch) @ torch.tensor([1.0, -1.0, 0.0])
        return torch.stack([lead, lead * 0 + 1.5, -lead], dim=1)

    ex = explainer(bands)
    result = ex.boundary(0, 2, max_queries=300)
    assert len(result) == 0 and "do not touch" in result.notes[0]
    assert ex.close_pairs()[-1] == (0, 2)


def test_graphex_mixes_the_tables_and_filters_nothing():
    result = explainer().boundary(0, 1, n=200, method="graphex")
    p = probabilities(count_model, result.graphs)
    on_boundary = float(((p[:, 0] - p[:, 1]).abs() <= 0.1).float().mean())
    assert len(result) == result.metrics["queries"] == 200
    assert result.metrics["accuracy"] == pytest.approx(on_boundary) and 0 < on_boundary < 0.5
    assert 0.3 < p.argmax(1).float().mean() < 0.7


def test_hard_labels_give_graphs_that_one_edit_flips():
    def label(batch):
        return count_model(batch).argmax(1)

    result = explainer(label).boundary(0, 1, n=10)
    assert len(result) == 10 and "hard labels" in result.notes[0]
    for graph, pair in zip(result.graphs, result.neighbours, strict=True):
        own = int(label(Batch.from_data_list([graph])))
        assert int(label(Batch.from_data_list([pair[1 - own]]))) == 1 - own


def test_it_needs_two_rival_classes():
    with pytest.raises(gs.InputError, match="two different classes"):
        explainer().boundary(1, 1)
    with pytest.raises(gs.InputError, match="exclude each other"):
        explainer(type_counts, mode="multilabel_classification").boundary(0, 1)

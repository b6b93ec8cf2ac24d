"""Data as people hold it gives the answers of clean data, or an error that names the cause."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric import EdgeIndex
from torch_geometric import nn as gnn
from torch_geometric.data import Data, HeteroData

import gnnscope as gs
from tests.paths import oracles, zoo
from tests.paths.test_tasks import mini_batch
from tests.paths.zoo import W, assert_same, strong

ENGINES = ["traced", "unrolled"]
MASK = [False, True, False, False, True, False, False, True, False]


def labelled():
    data = zoo.hetero_graph()
    data["author"].y, data["author"].test_mask = torch.arange(9) % 3, torch.tensor(MASK)
    data["author"].test_idx = np.flatnonzero(MASK)
    return data


def answers(model, data, **keywords):
    """Of every call, in an order that rounding cannot change."""
    ex = gs.PathExplainer(model, data, "author", **keywords)
    results = [ex.rank(), ex.rank(sparsity="pairs"), ex.search(2), ex.local(4)]
    if ex.engine == "traced":
        results += [ex.edge_removal(), ex.node_averaging(), ex.attention()]
    frames = [result.to_frame() for result in results]
    return [frame.sort_values(list(frame.columns[:2]), ignore_index=True) for frame in frames]


def assert_same_answers(actual, expected):
    for one, other in zip(actual, expected, strict=False):
        pd.testing.assert_frame_equal(one, other, atol=1e-5)


@pytest.fixture(scope="module")
def model():
    return strong(zoo.Stack(labelled(), "author", "hgt"))


def with_extras(data):
    data["author"].update({"names": list("abcdefghi"), "w": np.ones(9), "scalar": torch.tensor(1)})
    data[zoo.AP].update({"time": torch.arange(20), "source": "crawl", "frame": pd.DataFrame()})
    data["unused"].num_nodes, data.info = 3, {"version": 2}
    return data


def inference_tensors(data):
    with torch.inference_mode():
        return data.apply(torch.clone, "x", "edge_index", "y")


CHANGES = {
    "int32": lambda data: data.apply(lambda index: index.int(), "edge_index", "y"),
    "uint8": lambda data: data.apply(lambda index: index.byte(), "edge_index", "y"),
    "float64": lambda data: data.apply(lambda x: x.double(), "x"),
    "float labels": lambda data: data.apply(lambda y: y.float(), "y"),
    "labels in a column": lambda data: data.apply(lambda y: y[:, None], "y"),
    "strided": lambda data: data.apply(lambda x: x.T.contiguous().T, "x", "edge_index"),
    "with gradients": lambda data: data.apply(lambda x: x.clone().requires_grad_(), "x"),
    "unsorted": lambda data: data.apply(lambda index: index.flip(1), "edge_index"),
    "EdgeIndex": lambda data: data.apply(EdgeIndex, "edge_index"),
    "extras": with_extras,
    "inference mode": inference_tensors,
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("change", CHANGES)
def test_another_form_of_the_same_data(model, change, engine):
    held = CHANGES[change](labelled())
    before = [id(value) for store in held.stores for value in store.values()]
    assert_same_answers(answers(model, held, engine=engine), answers(model, labelled()))
    assert [id(value) for store in held.stores for value in store.values()] == before


@pytest.mark.parametrize(
    "index",
    [
        MASK,
        np.array(MASK),
        torch.tensor(MASK),
        pd.Series(MASK),
        (1, 4, 7),
        {7, 1, 4},
        np.array([1, 4, 7], dtype=np.uint16),
        torch.tensor([1, 4, 7], dtype=torch.int32),
        pd.Index([1, 4, 7]),
        slice(1, None, 3),
        "test_mask",
        "test_idx",
    ],
)
def test_each_form_of_index(model, index):
    data = labelled()
    assert_same(gs.PathExplainer(model, data, index=index).exclude([]), model(data)[[1, 4, 7]])


def test_a_named_mask_picks_among_the_seeds_of_mini_batches(model):
    data = labelled()
    batches = [mini_batch(data, seeds) for seeds in ([7, 0, 2], [3, 1])]
    picked = gs.PathExplainer(model, batches, index="test_mask").exclude([])
    assert_same(picked, model(data)[[7, 1]])


@pytest.mark.parametrize("engine", ENGINES)
def test_one_directional_edges_are_explained_as_they_run(engine):
    data = zoo.hetero_graph([zoo.AP, zoo.PT, zoo.PC])
    model = strong(zoo.Stack(data, "author"))
    ex = gs.PathExplainer(model, data, "author", engine=engine)
    assert [len(path) for path in ex.paths()] == [1, 2, 2]
    for path in ex.paths():
        assert_same(ex.exclude(path), oracles.expand_trees(model, data, [path]))
    with pytest.raises(gs.GnnscopeError, match=r"No edge enters 'term'.*ToUndirected"):
        gs.PathExplainer(strong(zoo.Stack(data, "term")), data, "term", engine=engine)


NO_EDGES = torch.zeros(2, 0, dtype=torch.long)


@pytest.mark.parametrize("engine", ["auto", "unrolled"])
@pytest.mark.parametrize(
    "data",
    [
        Data(x=torch.ones(5, W), edge_index=NO_EDGES),
        Data(x=torch.ones(1, W), edge_index=NO_EDGES),
        Data(x=torch.ones(5, W)),
    ],
)
def test_a_graph_without_edges_says_so(data, engine):
    with pytest.raises(gs.InputError, match="no edges"):
        gs.PathExplainer(gnn.GraphSAGE(W, W, 2), data, engine=engine)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_self_edge_on_only_some_nodes_is_a_hop(engine):
    data = Data(x=torch.ones(2, W), edge_index=torch.zeros(2, 1, dtype=torch.long))
    model = strong(gnn.GraphSAGE(W, W, 2))
    ex = gs.PathExplainer(model, data, engine=engine)
    assert_same(ex.exclude("node-node"), model(data.x, NO_EDGES))
    assert list(ex.rank().to_frame()["instances"]) == [1, 1]


def test_predictions_that_no_edge_reaches_have_no_paths(model):
    data = labelled()
    edges = data[zoo.AP].edge_index
    data[zoo.AP].edge_index = edges[:, edges[1] != 4]
    ex = gs.PathExplainer(model, data, index=[4])
    assert ex.paths() == []
    assert all(result.to_frame().empty for result in (ex.rank(), ex.search(), ex.local(4)))


def test_labels_of_one_class_and_a_model_that_predicts_one(model):
    data, constant = labelled(), copy.deepcopy(model)
    data["author"].y = torch.zeros(9, dtype=torch.long)
    constant.out.bias.data[0] += 1000
    ex = gs.PathExplainer(constant, data)
    ranking = ex.rank()
    assert (ranking.run["accuracy"], ranking.findings) == (1, ())
    assert ranking.run["classes"] == {"0": 9, "1": 0, "2": 0}
    assert set(ranking.to_frame()["fidelity"]) == set(ex.search(2).to_frame()["fidelity"]) == {1}
    assert ex.local(0).to_frame().empty


def test_unlabelled_nodes_do_not_count_against_accuracy(model):
    data = labelled()
    data["author"].y = torch.where(torch.tensor(MASK), model(data).argmax(1), -1)
    assert gs.PathExplainer(model, data).rank().run["accuracy"] == 1


@pytest.mark.parametrize("engine", ENGINES)
def test_some_graphs_of_a_dataset_have_no_edges_or_one_node(engine):
    class Pooled(zoo.Stack):
        def forward(self, data):
            return gnn.global_add_pool(super().forward(data), data["author"].batch, data.num_graphs)

    lone = HeteroData(author={"x": torch.ones(1, W)})
    bare = zoo.hetero_graph(edges=0)
    full = zoo.hetero_graph()
    model = strong(Pooled(full, "author"))
    mixed = gs.PathExplainer(model, [lone, full, bare], engine=engine)
    cut, intact = mixed.exclude("APT"), mixed.exclude([])
    assert_same(cut[[0, 2]], intact[[0, 2]])
    assert_same(cut[[1]], gs.PathExplainer(model, [full], "graph").exclude("APT"))


@pytest.mark.parametrize("negatives", [0, 2])
def test_links_of_a_shuffled_loader_keep_the_users_numbers(negatives):
    def forward(model, data):
        return model(data.x, data.edge_index)[data.edge_label_index].prod(0).sum(1)

    def batch(ids):
        drawn = torch.cat([pairs[:, ids], torch.randint(14, (2, negatives))], dim=1)
        return Data(data.x, data.edge_index, edge_label_index=drawn, input_id=ids)

    data, model, pairs = zoo.plain_graph(), gnn.GraphSAGE(W, W, 2), torch.randint(14, (2, 30))
    keywords = {"forward": forward, "mode": "binary_classification", "return_type": "raw"}
    whole = gs.PathExplainer(strong(model), data, edge_label_index=pairs, **keywords)
    batches = [batch(ids) for ids in torch.randperm(30).split(8)]
    flipped = set(gs.PathExplainer(model, batches, **keywords).flipped("node-node")) - {-1}
    assert sorted(flipped) == whole.flipped("node-node") != []
    some = gs.PathExplainer(model, batches, index=[17, 3], **keywords)
    assert_same(some.exclude("node-node"), whole.exclude("node-node")[[17, 3]])
    assert some.local(5).to_frame()["paths"].equals(whole.local(5).to_frame()["paths"])


def test_a_node_that_is_predicted_twice_keeps_both_rows(model):
    early, late = labelled(), labelled().apply(torch.neg, "x")
    batches = [mini_batch(early, [7, 0, 2]), mini_batch(late, [1, 7])]
    expected = torch.stack([model(early)[2], model(early)[7], model(late)[7], model(late)[1]])
    assert_same(gs.PathExplainer(model, batches, index=[2, 7, 1]).exclude([]), expected)


@pytest.mark.parametrize(
    ("codes", "accuracy"), [((-1, 1, 1), 10 / 14), ((0, 1, 2), 1), ((0, 1, -1), 1)]
)
def test_label_codes_are_read_as_they_are_meant(codes, accuracy):
    data, model = zoo.plain_graph(), strong(gnn.GraphSAGE(W, W, 2, 2))
    model.convs[1].lin_l.bias.data -= model(data.x, data.edge_index).detach().mean(0)
    predicted = model(data.x, data.edge_index).argmax(1)
    data.y = torch.tensor(codes)[predicted]
    data.y[:4] = -data.y[:4] if codes[0] else codes[2]
    assert len(predicted[4:].unique()) == 2
    assert gs.PathExplainer(model, data).rank().run["accuracy"] == pytest.approx(accuracy)

import copy
import random

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader

import gnnscope as gs
from gnnscope.demo.training import new_gcn
from gnnscope.graphs.core.portions import BATCH_BULK
from tests.graphs.helpers import (
    Spy,
    count_model,
    explainer,
    make,
    random_graphs,
    same_data,
    small_graphs,
    type_counts,
)


def everything(ex, target=1):
    results = [ex.prototypes(target, 5, method=m, max_queries=60) for m in ("auto", "graphex")]
    results += [ex.boundary(*pair, 2, max_queries=60) for pair in ex.close_pairs()[:1]]
    return [*results, ex.motifs(target, max_queries=500), ex.shortcuts()]


def altered(**changes):
    return [
        copy.copy(graph).update({key: change(graph) for key, change in changes.items()})
        for graph in random_graphs()
    ]


@pytest.mark.parametrize(
    ("model", "graphs", "keywords", "message"),
    [
        (count_model, [], {}, "dataset is empty"),
        (count_model, random_graphs(1)[0], {}, "many graphs, not one"),
        (count_model, [HeteroData()], {}, "PathExplainer"),
        (count_model, [(1, 2)], {}, "Item 0 is a tuple"),
        (count_model, "MUTAG", {}, "are a str"),
        (count_model, [Data(x=torch.zeros(0, 3))], {}, "Graph 0 has no nodes"),
        (count_model, altered(edge_index=lambda g: g.edge_index + 1), {}, "graph 0 names a node"),
        (count_model, altered(edge_index=lambda g: g.edge_index.T), {}, r"shape \[2, edges\]"),
        (count_model, altered(edge_index=lambda g: g.edge_index / 1), {}, "must hold integers"),
        (count_model, altered(edge_attr=lambda g: g.edge_attr[1:]), {}, "its 'edge_attr' has"),
        (count_model, altered(x=lambda g: torch.eye(g.num_nodes)), {}, "shape of 'x'"),
        (count_model, altered(x=lambda g: g.x.numpy()), {}, "'x' must be a tensor"),
        (lambda b: count_model(b) * torch.nan, None, {}, "NaN"),
        (lambda b: b.x, None, {}, "one row for each graph"),
        (lambda b: count_model(b) + torch.rand(b.num_graphs, 2), None, {}, "random in eval mode"),
        (lambda b: count_model(b)[:, 0], None, {}, "binary logit or a regression"),
        (count_model, None, {"mode": "regression"}, "output="),
        (count_model, None, {"class_names": ["one"]}, "class_names= has 1 names"),
        (count_model, None, {"node_names": ["a", "b"]}, "none for type 2"),
        (count_model, None, {"atoms": ["C", "N", "Xx"], "bonds": [1, 2]}, "'Xx', not an element"),
        (count_model, None, {"atoms": ["C", "N", "O"]}, "needs bonds="),
        (count_model, None, {"atoms": [6, 7, 8], "bonds": [1, "duble"]}, "Did you mean 'double'"),
        (count_model, None, {"carry": ["edge_atr"]}, "Did you mean 'edge_attr'"),
        (count_model, None, {"valid": True}, "valid= must be a function"),
        (count_model, None, {"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_input_names_its_cause(model, graphs, keywords, message):
    with pytest.raises(gs.GnnscopeError, match=message):
        explainer(model, graphs, **keywords)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"target": "never"}, "never predicts class 'never'"),
        ({"target": "ful"}, "Did you mean 'full'"),
        ({"target": 3}, "from 0 to 2"),
        ({"target": -1}, "from 0 to 2"),
        ({"target": torch.tensor([0, 1])}, "from 0 to 2"),
        ({"target": 0, "method": "graphx"}, "Did you mean 'graphex'"),
        ({"target": 0, "n": 0}, "n must be"),
        ({"target": 0, "n": 10**9}, "at most 100,000"),
        ({"target": 0, "seed": -1}, "seed must be"),
        ({"target": 0, "max_queries": 0.5}, "max_queries must be"),
    ],
)
def test_bad_arguments_name_their_cause(keywords, message):
    ex = explainer(
        lambda batch: type_counts(batch) - torch.tensor([0, 0, 99]),
        class_names=["empty", "full", "never"],
    )
    assert ex.targets == (0, 1)
    with pytest.raises(gs.InputError, match=message):
        ex.prototypes(**keywords)


def test_a_range_that_the_model_never_reaches():
    ex = explainer(count_model, mode="regression", output=1)
    with pytest.raises(gs.InputError, match="predictions run from 0 to"):
        ex.prototypes((50, None))


def as_networkx_graphs():
    graphs = []
    for data in random_graphs():
        graph = nx.Graph()
        graph.add_nodes_from((f"n{i}", {"x": row}) for i, row in enumerate(data.x.tolist()))
        rows = zip(data.edge_index.T.tolist(), data.edge_attr.tolist(), strict=True)
        graph.add_edges_from((f"n{u}", f"n{v}", {"edge_attr": row}) for (u, v), row in rows)
        graphs.append(graph)
    return graphs


@pytest.mark.parametrize(
    "held",
    [
        lambda: altered(edge_index=lambda g: g.edge_index.int(), x=lambda g: g.x.double()),
        lambda: altered(
            x=lambda g: g.x.half().requires_grad_(), edge_attr=lambda g: g.edge_attr.argmax(1)
        ),
        lambda: altered(
            edge_index=lambda g: g.edge_index.flip(1), edge_attr=lambda g: g.edge_attr.flip(0)
        ),
        lambda: altered(
            name=lambda g: "a",
            pos=lambda g: torch.rand(g.num_nodes, 3),
            dense=lambda g: torch.eye(g.num_nodes),
            y=lambda g: 1,
        ),
        lambda: iter(random_graphs()),
        lambda: Batch.from_data_list(random_graphs()),
        lambda: DataLoader(random_graphs(), batch_size=7),
        as_networkx_graphs,
    ],
)
def test_data_as_people_hold_it_gives_the_same_result(held):
    for ours, clean in zip(
        everything(explainer(graphs=held())), everything(explainer()), strict=True
    ):
        assert ours.to_frame().equals(clean.to_frame())


@pytest.mark.parametrize("method", ["auto", "graphex"])
def test_graphs_come_back_in_the_form_of_the_input(method):
    graphs = altered(
        x=lambda g: g.x.double(),
        edge_index=lambda g: g.edge_index.int(),
        edge_attr=lambda g: None,
        edge_type=lambda g: g.edge_attr.argmax(1),
        y=lambda g: torch.tensor([1]),
    )
    for graph in explainer(graphs=graphs).prototypes(1, n=5, method=method).graphs:
        assert graph.validate() and graph.is_undirected() and graph.is_coalesced()
        forms = {key: (value.dtype, value.ndim) for key, value in graph.items()}
        assert forms == {
            "x": (torch.double, 2),
            "edge_index": (torch.int, 2),
            "edge_type": (torch.long, 1),
        }


def test_types_in_an_attribute_of_the_users_own():
    graphs = altered(
        colour=lambda g: g.x.argmax(1), num_nodes=lambda g: g.num_nodes, x=lambda g: None
    )

    def model(batch):
        return count_model(Batch(x=torch.eye(3)[batch.colour], batch=batch.batch, ptr=batch.ptr))

    ex = explainer(model, graphs, node_names=["r", "g", "b"])
    made = ex.prototypes(1, n=10).graphs
    assert ex.legend.node_names == ("r", "g", "b")
    assert model(Batch.from_data_list(made)).argmax(1).tolist() == [1] * 10


@settings(max_examples=20)
@given(
    st.booleans().flatmap(
        lambda d: st.lists(small_graphs(d, 4, loops=True), min_size=1, max_size=9)
    )
)
def test_every_call_copes_with_tiny_and_odd_graphs(graphs):
    ex = explainer(graphs=graphs, mode="multiclass_classification", return_type="raw")
    *generated, shortcuts = everything(ex, ex.targets[0])
    assert len(shortcuts.to_frame()) == 5
    for result in generated:
        assert len(result.graphs) == len(result.to_frame()) == len(result.sketches)
        assert all(graph.validate() for graph in result.graphs)


def test_graphs_that_lack_edges_may_lack_edge_attributes():
    graphs = [Data(x=torch.eye(3)[:1]), *random_graphs()]
    assert explainer(graphs=graphs).num_graphs == 81
    assert "edge_index" not in graphs[0]


def test_batches_are_bounded_in_number_and_in_bulk():
    spy = Spy(count_model)
    everything(explainer(spy, batch_size=7))
    assert max(batch.num_graphs for batch in spy.batches) == 7
    spy = Spy(count_model)
    explainer(spy, [make([0] * 9000, [(i, i + 1, 0) for i in range(8999)])] * 14)
    assert max(batch.num_nodes + batch.num_edges / 2 for batch in spy.batches) <= BATCH_BULK


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_the_model_the_data_and_the_random_state_are_left_alone(dtype):
    graphs = altered(y=lambda g: torch.tensor([1]))
    model = new_gcn(graphs).to(dtype).train()
    with torch.no_grad():
        model.lin.bias.zero_()
    before = copy.deepcopy(graphs), copy.deepcopy(model.state_dict())
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    ex = explainer(model, graphs)
    assert all(result.metrics["queries"] for result in everything(ex, ex.targets[0])[:2])
    assert model.training and all(map(same_data, graphs, before[0]))
    assert all(torch.equal(value, before[1][key]) for key, value in model.state_dict().items())
    assert torch.equal(states[0], torch.get_rng_state()) and states[2] == random.getstate()
    assert np.array_equal(states[1], np.random.get_state()[1])


def test_what_was_done_to_the_model_is_passed_on():
    ex = explainer(lambda batch: torch.nn.functional.dropout(count_model(batch), 0.5))
    assert all("dropout" in result.notes[-1] for result in everything(ex))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("data_device", ["cpu", "cuda"])
def test_a_model_on_the_gpu(data_device):
    graphs = altered(y=lambda g: torch.tensor([1]))
    model = new_gcn(graphs)
    expected = explainer(model, graphs)
    ex = explainer(copy.deepcopy(model).cuda(), [g.clone().to(data_device) for g in graphs])
    assert ex.class_counts == expected.class_counts
    assert everything(ex, ex.targets[0])[0].graphs[0].x.device.type == data_device

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import global_add_pool
from torch_geometric.transforms import OneHotDegree

from benchmarks.graph_planted import CASES, size_model
from gnnscope.graphs.core.rewiring import rewire
from tests.graphs.helpers import Spy, codec_of, count_model, explainer, probabilities, random_graphs

PROBES = {"rewire", "node_features", "edge_features", "size", "composition"}


def fidelities(result):
    return result.to_frame().set_index("probe")["fidelity"].to_dict()


@pytest.mark.parametrize(
    ("model", "graphs", "enough"),
    [
        (size_model, lambda: CASES["triangle"].dataset(), PROBES),
        (count_model, lambda: random_graphs(300), {"rewire", "edge_features", "composition"}),
        (
            CASES["edge colour"].model,
            CASES["edge colour"].dataset,
            {"rewire", "node_features", "composition"},
        ),
        (CASES["chain of 4"].model, CASES["chain of 4"].dataset, {"edge_features"}),
    ],
)
def test_each_model_keeps_its_predictions_under_just_the_probes_that_it_can_ignore(
    model, graphs, enough
):
    graphs = graphs()
    result = explainer(model, graphs).shortcuts()
    found = fidelities(result)
    assert set(found) == PROBES and list(found.values()) == sorted(found.values(), reverse=True)
    assert {probe for probe, fidelity in found.items() if fidelity > 0.95} == enough
    share = float(probabilities(model, graphs).argmax(1).float().mean())
    assert result.table["baseline"].tolist() == pytest.approx([max(share, 1 - share)] * 5)
    assert result.summary.startswith("Graph size alone") == (model is size_model)


def test_counts_get_no_credit_for_memorising():
    def arbitrary(batch):
        hashed = [hash(tuple(g.x.argmax(1).tolist())) // 64 % 2 for g in batch.to_data_list()]
        return torch.tensor(hashed)

    found = fidelities(explainer(arbitrary, random_graphs(400)).shortcuts())
    assert found["composition"] < 0.62 and found["size"] < 0.62


@pytest.mark.parametrize("directed", [False, True])
def test_rewiring_keeps_degrees_and_makes_no_loops_or_doubles(directed):
    real = codec_of(random_graphs(directed=directed, sizes=(15, 25), extra_edges=8)).real
    shuffled = rewire(real, np.random.default_rng(0))
    keys = shuffled.pair_keys(shuffled.ends)
    assert np.array_equal(shuffled.degrees, real.degrees)
    assert not directed or np.array_equal(np.sort(shuffled.ends, 0), np.sort(real.ends, 0))
    assert len(set(keys)) == len(keys) and (shuffled.ends[:, 0] != shuffled.ends[:, 1]).all()
    assert (shuffled.node_graph[shuffled.ends] == shuffled.edge_graph[:, None]).all()
    assert np.isin(keys, real.pair_keys(real.ends)).mean() < 0.25


def test_missing_features_cost_no_queries():
    graphs = [
        Data(edge_index=g.edge_index, num_nodes=g.num_nodes) for g in random_graphs(sizes=(20, 30))
    ]
    spy = Spy(size_model)
    ex = explainer(spy, graphs)
    spy.batches.clear()
    result = ex.shortcuts()
    assert set(result.table.query("not applies")["probe"]) == {"node_features", "edge_features"}
    assert result.metrics["queries"] == len(spy.graphs) == len(graphs)


@pytest.mark.parametrize("mode", ["regression", "multilabel_classification"])
def test_other_tasks(mode):
    columns = slice(1) if mode == "regression" else slice(2)
    ex = explainer(lambda b: count_model(b)[:, columns] - 2.5, random_graphs(200), mode=mode)
    found = fidelities(ex.shortcuts())
    assert found["rewire"] == 1 and found["composition"] > 0.95 and found["node_features"] < 0.7


def test_degrees_count_as_types_where_the_features_state_them():
    def many_leaves(batch):
        leaves = global_add_pool(batch.x[:, 1], batch.batch) - 3.5
        return torch.stack([-leaves, leaves], dim=1)

    bare = [Data(edge_index=g.edge_index, num_nodes=g.num_nodes) for g in random_graphs(300)]
    result = explainer(many_leaves, list(map(OneHotDegree(10), bare))).shortcuts()
    assert fidelities(result)["composition"] == 1

import numpy as np
import pytest
import torch

import gnnscope as gs
from gnnscope.graphs.generators.graphex import GraphEx
from tests.graphs.helpers import (
    Spy,
    codec_of,
    connected,
    count_model,
    explainer,
    firsts,
    make,
    probabilities,
    random_graphs,
)

FOUR = [
    make([0, 1], [(0, 1, 0)]),
    make([0, 1, 2], [(0, 1, 0), (1, 2, 1)]),
    make([1, 1, 0], [(0, 1, 1), (0, 2, 0)]),
    make([0, 2, 2, 1], [(0, 1, 0), (1, 2, 0), (2, 3, 1)]),
]
NODES = {(0, 0): 3, (0, 1): 1, (1, 1): 3, (1, 2): 1, (2, 0): 1, (2, 2): 2, (3, 1): 1}
EDGES = {(0, 1, 0): 3, (0, 1, 1): 1, (0, 2, 0): 1, (1, 2, 0): 1, (1, 2, 1): 1, (2, 3, 1): 1}


def tables(fitted):
    """The keys and probabilities of the node table, then of the edge table."""
    stock, nodes, edges = fitted.stock, fitted.nodes, fitted.edges
    node_keys = zip(nodes.slots, stock.node_type[nodes.rows], strict=True)
    edge_keys = zip(*np.divmod(edges.slots, fitted.width), stock.edge_type[edges.rows], strict=True)
    return (
        dict(zip(node_keys, nodes.probabilities, strict=True)),
        dict(zip(edge_keys, edges.probabilities, strict=True)),
    )


def test_estimates_equal_counts_made_by_hand():
    nodes, edges = tables(GraphEx.fit(codec_of(FOUR).real))
    assert nodes == {key: count / 4 for key, count in NODES.items()}
    assert edges == {key: count / 4 for key, count in EDGES.items()}


def test_each_direction_has_its_own_estimate():
    data = [make([0, 1], [(0, 1, 0)], True), make([0, 1], [(0, 1, 0), (1, 0, 1)], True)]
    assert tables(GraphEx.fit(codec_of(data).real))[1] == {(0, 1, 0): 1, (1, 0, 1): 0.5}


def test_a_mix_weighs_both_classes_alike():
    real = codec_of(FOUR).real
    nodes, _ = tables(GraphEx.fit(real.take(np.array([2])), real.take(np.array([0, 1, 3]))))
    assert (nodes[0, 0], nodes[0, 1], nodes[3, 1]) == pytest.approx((1 / 2, 1 / 2, 1 / 6))


def test_draws_follow_the_estimates_independently_before_masking():
    fitted, n = GraphEx.fit(codec_of(FOUR).real), 40_000
    for table in (fitted.nodes, fitted.edges):
        samples, entries = table.draw(n, np.random.default_rng(0))
        drawn = np.zeros((n, len(table.slots)))
        drawn[samples, entries] = 1
        p = table.probabilities
        apart = table.slots[:, None] != table.slots
        assert drawn.T @ drawn / n == pytest.approx(np.outer(p, p) * apart + np.diag(p), abs=0.01)


def test_an_edge_needs_both_ends():
    graphs = GraphEx.fit(codec_of(FOUR).real).sample(40_000, np.random.default_rng(0), True)
    expected = 1 + (1 / 4 + 1 / 2) * (3 / 4) + (1 / 4) * (3 / 4) * (1 / 4)
    assert graphs.edge_counts.mean() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("data_has_them", [False, True])
def test_isolated_nodes_appear_only_if_the_data_has_them(data_has_them):
    graphs = random_graphs() + [make([0, 1, 1], [(0, 1, 0)])] * data_has_them
    made = explainer(graphs=graphs).prototypes(1, method="graphex").graphs
    assert any(graph.has_isolated_nodes() for graph in made) == data_has_them


def test_it_is_fitted_on_the_models_classes_not_the_labels():
    graphs = [make([kind] * 3, [(0, 1, 0), (1, 2, 0)]) for kind in (0, 1) * 5]
    graphs = [graph.update({"y": graph.x[:1, 0].long()}) for graph in graphs]
    made = explainer(graphs=graphs).prototypes(1, method="graphex").graphs
    assert torch.cat([graph.x for graph in made]).argmax(1).unique().tolist() == [1]


@pytest.mark.parametrize("directed", [False, True])
def test_metrics_agree_with_an_independent_count(directed):
    graphs, spy = random_graphs(150, directed=directed, sizes=(2, 5)), Spy(count_model)
    ex = explainer(spy, graphs)
    spy.batches.clear()
    result = ex.prototypes(1, n=200, method="graphex")
    distinct, novel = firsts(result.graphs, graphs)
    p = probabilities(count_model, result.graphs)[:, 1].numpy()
    expected = {
        "accuracy": (p > 0.5).mean(),
        "raw_accuracy": (p > 0.5).mean(),
        "diversity": distinct.mean(),
        "novelty": novel.mean(),
        "connected": connected(result.graphs).mean(),
    }
    assert all(0 < value < 1 for value in expected.values())
    assert {key: result.metrics[key] for key in expected} == pytest.approx(expected)
    assert result.metrics["queries"] == len(spy.graphs) == len(result.graphs) == 200
    assert result.metrics["valid"] == "not checked"
    assert result.to_frame()["probability"].to_numpy() == pytest.approx(np.sort(p)[::-1])
    assert all(graph.is_undirected() for graph in result.graphs) != directed


def test_real_values_are_refused_by_name_if_the_model_reads_them():
    graphs = random_graphs()
    for graph in graphs:
        graph.edge_weight = torch.linspace(0.1, 1 / graph.num_nodes, graph.num_edges)
    assert len(explainer(graphs=graphs).prototypes(1, method="graphex")) == 100
    ex = explainer(lambda batch: count_model(batch) * batch.edge_weight.max(), graphs)
    with pytest.raises(gs.RefusalError, match="'edge_weight'"):
        ex.prototypes(1, method="graphex")

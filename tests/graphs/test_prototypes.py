from collections import Counter

import networkx as nx
import numpy as np
import pytest
import torch
from rdkit import Chem
from torch_geometric.data import Batch
from torch_geometric.datasets import TUDataset
from torch_geometric.nn import global_mean_pool

from gnnscope.demo import datasets
from gnnscope.demo.training import new_gcn, new_nnconv, train_graph_classifier
from tests.graphs.helpers import (
    Spy,
    connected,
    count_model,
    explainer,
    firsts,
    is_valid_molecule,
    make,
    probabilities,
    random_graphs,
    same_data,
    type_counts,
)

CHEMISTRY = {"atoms": datasets.MUTAG_ATOMS, "bonds": datasets.MUTAG_BONDS}


def type_shares(graphs):
    return torch.cat([graph.x for graph in graphs]).mean(0)


def assert_usable(result, model, graphs, target, columns=slice(None)):
    assert all(flags.all() for flags in firsts(result.graphs, graphs, columns))
    assert connected(result.graphs).all()
    assert (
        probabilities(model, result.graphs)[:, target].min() >= result.metrics["confidence"] - 1e-6
    )
    assert result.metrics["usable"] == 1


@pytest.mark.parametrize("target", [0, 1])
@pytest.mark.parametrize("seed", [0, 1])
def test_mutag_prototypes_are_usable_and_look_like_the_class(mutag, mutag_models, seed, target):
    model = mutag_models[seed]
    result = explainer(model, mutag, **CHEMISTRY).prototypes(target)
    assert len(result.graphs) == 100
    assert_usable(result, model, mutag, target)
    assert all(is_valid_molecule(graph, **CHEMISTRY) for graph in result.graphs)
    assert result.metrics["real_valid"] == 186 / 188
    assert result.metrics["queries"] <= 1000

    p = probabilities(model, mutag)[:, target]
    sizes = [graph.num_nodes for graph, q in zip(mutag, p, strict=True) if q > 0.5]
    assert all(min(sizes) <= graph.num_nodes <= max(sizes) for graph in result.graphs)
    sure = [graph for graph, q in zip(mutag, p, strict=True) if q >= result.metrics["confidence"]]
    distance = float((type_shares(result.graphs) - type_shares(sure)).abs().sum() / 2)
    assert result.metrics["type_distance"] == pytest.approx(distance, abs=1e-5)
    assert distance <= 0.1
    atoms = [Chem.MolFromSmiles(smiles).GetNumAtoms() for smiles in result.to_smiles()]
    assert atoms == [graph.num_nodes for graph in result.graphs]


def test_graphex_molecules_are_judged_as_rdkit_judges_them(mutag, mutag_models):
    result = explainer(mutag_models[0], mutag, **CHEMISTRY).prototypes(0, 400, method="graphex")
    valid = [is_valid_molecule(graph, **CHEMISTRY) for graph in result.graphs]
    assert result.to_frame()["valid"].tolist() == valid
    assert [smiles is not None for smiles in result.to_smiles()] == valid
    assert 0 < result.metrics["valid"] < 0.2


def test_node_numbering_does_not_matter(mutag, mutag_models):
    generator = torch.Generator().manual_seed(0)
    shuffled = [g.subgraph(torch.randperm(g.num_nodes, generator=generator)) for g in mutag]
    assert not torch.equal(shuffled[0].edge_index, mutag[0].edge_index)
    a, b = (explainer(mutag_models[0], g, **CHEMISTRY).prototypes(1) for g in (mutag, shuffled))
    assert a.metrics["usable"] == b.metrics["usable"] == 1
    assert (type_shares(a.graphs) - type_shares(b.graphs)).abs().sum() / 2 < 0.05
    assert a.table["nodes"].mean() == pytest.approx(b.table["nodes"].mean(), abs=1)


def test_real_values_travel_with_their_nodes_and_no_input_dominates(data_root):
    enzymes = list(TUDataset(data_root / "TU", "ENZYMES", use_node_attr=True))
    for index, graph in enumerate(enzymes):  # a tag, to see where each node came from
        graph.x = torch.cat([torch.full((graph.num_nodes, 1), index + 0.5), graph.x], dim=1)

    def model(batch):
        means = global_mean_pool(batch.x, batch.batch)
        return torch.stack([means[:, 1] - 8, 8 * means[:, -2] - 4], dim=1)

    result = explainer(model, enzymes).prototypes(1, n=50)
    assert len(result) == 50
    assert_usable(result, model, enzymes, 1, columns=slice(-3, None))
    known = {tuple(row) for graph in enzymes for row in graph.x.tolist()}
    assert all(tuple(row) in known for graph in result.graphs for row in graph.x.tolist())
    tallies = [Counter(g.x[:, 0].long().tolist()).most_common(1)[0] for g in result.graphs]
    sources = [
        s if 2 * c > g.num_nodes else -1 for (s, c), g in zip(tallies, result.graphs, strict=True)
    ]
    assert result.table["source"].tolist() == sources
    assert max(Counter(source for source in sources if source >= 0).values()) <= 5


def test_ego_networks_without_features_or_bridges(data_root):
    graphs = list(TUDataset(data_root / "TU", "IMDB-BINARY"))[::4]

    def density(batch):
        sizes = batch.ptr.diff()
        share = batch.batch[batch.edge_index[0]].bincount() / (sizes * (sizes - 1))
        return torch.stack([0.5 - share, share - 0.5], dim=1) * 10

    result = explainer(density, graphs).prototypes(0, n=30)
    assert len(result) == 30 and all("x" not in graph for graph in result.graphs)
    assert_usable(result, density, graphs, 0)


def test_cycles_stay_cycles_and_are_marked_out_of_range():
    graphs = datasets.colored_cycles()
    model = train_graph_classifier(new_nnconv(graphs), graphs, epochs=30)
    result = explainer(model, graphs).prototypes(1)
    assert result.metrics["raw_accuracy"] == result.metrics["diversity"] == 1
    assert all(nx.is_isomorphic(g, nx.cycle_graph(len(g))) for g in result.to_networkx())
    assert len(result) == 100 and not result.table["in_range"].any()
    assert "larger or smaller" in result.notes[0]


@pytest.mark.parametrize(("target", "published"), [(0, 0.95), (1, 0.97)])
def test_wheel_tree_reaches_the_papers_accuracy(target, published):
    graphs = datasets.wheel_tree()
    ex = explainer(train_graph_classifier(new_gcn(graphs), graphs), graphs)
    results = [ex.prototypes(target, seed=seed).metrics for seed in range(3)]
    assert np.mean([metrics["raw_accuracy"] for metrics in results]) >= published
    assert all(metrics["returned"] == 100 and metrics["diversity"] == 1 for metrics in results)


@pytest.mark.parametrize("directed", [False, True])
def test_queries_and_raw_accuracy_are_what_the_model_saw(directed):
    def erratic(batch):  # so that some queries must miss
        return count_model(batch) + 3 * torch.sin(
            type_counts(batch).prod(1, keepdim=True)
        ) * torch.tensor([1, -1])

    spy, graphs = Spy(erratic), random_graphs(directed=directed)
    ex = explainer(spy, graphs)
    spy.batches.clear()
    result = ex.prototypes(1, n=40)
    assert_usable(result, erratic, graphs, 1)
    assert result.metrics["queries"] == len(spy.graphs)
    hits = float(probabilities(erratic, spy.graphs).argmax(1).float().mean())
    assert result.metrics["raw_accuracy"] == pytest.approx(hits) and hits < 1
    assert firsts(spy.graphs)[0].all()


def test_a_timid_model_is_held_to_the_confidence_that_it_reaches():
    def timid(batch):
        return count_model(batch) / 20

    graphs = random_graphs()
    result = explainer(timid, graphs).prototypes(1, n=20)
    p = probabilities(timid, graphs)[:, 1]
    assert p[p > 0.5].median() < result.metrics["confidence"] <= p.max() < 0.9
    assert "rarely reaches" in result.notes[0] and len(result) == 20
    assert_usable(result, timid, graphs, 1)


@pytest.mark.parametrize("target", ["high", "low", (1, 2)])
def test_regression(target):
    def value(batch):
        return type_counts(batch) @ torch.tensor([-1.0, 0.7, 0.1])

    graphs = random_graphs()
    result = explainer(value, graphs, mode="regression").prototypes(target, n=30)
    real, made = (value(Batch.from_data_list(g)) for g in (graphs, result.graphs))
    bounds = {"high": (real.quantile(0.75), np.inf), "low": (-np.inf, real.quantile(0.25))}
    low, high = bounds.get(target, target)
    assert len(made) == 30 and low - 1e-5 <= made.min() and made.max() <= high + 1e-5
    assert result.table["value"].tolist() == pytest.approx(made.tolist(), abs=1e-5)


def test_multilabel():
    ex = explainer(lambda b: type_counts(b) - 3.5, mode="multilabel_classification")
    made = ex.prototypes(2, n=30).graphs
    assert len(made) == 30 and type_counts(Batch.from_data_list(made))[:, 2].min() >= 6


def test_hard_labels():
    result = explainer(lambda batch: type_counts(batch).argmax(1).numpy()).prototypes(2, n=30)
    assert type_counts(Batch.from_data_list(result.graphs)).argmax(1).tolist() == [2] * 30


def test_a_users_own_rule():
    def is_even(graph):
        return graph.num_nodes % 2 == 0

    graphs = random_graphs()
    result = explainer(graphs=graphs, valid=is_even).prototypes(1, n=30)
    assert len(result) == 30 and all(map(is_even, result.graphs))
    assert result.metrics["real_valid"] == np.mean(list(map(is_even, graphs)))


@pytest.mark.parametrize("method", ["auto", "graphex"])
def test_a_spent_budget_gives_a_short_result_that_says_so(method):
    spy = Spy(count_model)
    ex = explainer(spy)
    spy.batches.clear()
    result = ex.prototypes(1, method=method, max_queries=17)
    assert 0 < len(result.graphs) == len(result.to_frame()) <= len(spy.graphs) == 17
    assert "max_queries=17" in result.notes[0]


def test_nothing_is_padded_when_nothing_is_valid():
    result = explainer(valid=lambda graph: False).prototypes(1, n=2)
    assert result.graphs == [] and result.to_frame().empty and result.metrics["queries"] == 0
    assert "no more new, valid graphs" in result.notes[0]


def test_a_tiny_class_gives_variants_and_says_so():
    graphs = [make([kind] * 9, [(i, i + 1, 0) for i in range(8)]) for kind in (0, 1)]
    result = explainer(graphs=graphs).prototypes(1, n=20)
    assert len(result) == 20 and any("less varied" in note for note in result.notes)


def test_the_seed_decides_the_result():
    ex = explainer()
    a, b, c = (ex.prototypes(1, n=10, seed=seed).graphs for seed in (3, 3, 4))
    assert all(map(same_data, a, b)) and not all(map(same_data, a, c))


def test_export_to_networkx():
    result = explainer(node_names=["a", "b", "c"], edge_names={0: "x", 1: "y"}).prototypes(1, n=5)
    for data, graph in zip(result.graphs, result.to_networkx(), strict=True):
        assert [name for _, name in graph.nodes(data="name")] == [
            "abc"[i] for i in data.x.argmax(1)
        ]
        names = ["xy"[kind] for kind in data.edge_attr.argmax(1)]
        assert [graph.edges[edge]["name"] for edge in data.edge_index.T.tolist()] == names
        assert 2 * graph.number_of_edges() == data.num_edges


@pytest.mark.parametrize("method", ["auto", "graphex"])
def test_graphs_of_a_thousand_nodes(method):
    result = explainer(graphs=random_graphs(24, sizes=(950, 1050))).prototypes(1, 10, method=method)
    assert len(result) == 10 and result.table["nodes"].min() > 700

import re

import networkx as nx
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_mean_pool

from benchmarks.graph_planted import CASES, from_batch, has, is_same, size_model
from gnnscope.demo import datasets
from tests.graphs.helpers import Spy, count_model, explainer, random_graphs, type_counts


def two_logits(flags):
    return torch.stack([2 - 4 * flags.float(), 4 * flags.float() - 2], dim=1)


@pytest.mark.parametrize("name", CASES)
def test_the_planted_causes_come_first_and_the_decoy_has_no_effect(name):
    case = CASES[name]
    graphs = case.dataset(seed=11)
    result = explainer(case.model, graphs).motifs(1)
    table, causes = result.to_frame(), len(case.causes)
    assert table["cause"].tolist() == [True] * causes + [False] * (len(table) - causes)
    assert all(any(is_same(sketch, m) for sketch in result.sketches[:causes]) for m in case.causes)
    assert (case.sign * table["effect"][:causes] > 0.6).all()
    assert (table["effect_low"] <= table["effect"]).all() and (
        table["effect"] <= table["effect_high"]
    ).all()
    assert len(table) > causes and (table["effect"][causes:] == 0).all()
    assert (table["verdict"][causes:] == "accompanies").all()
    assert result.metrics["rule_agreement"] == 1 and result.metrics["held_out"] == 72

    members = from_batch(Batch.from_data_list([graph for graph in graphs if graph.y]))
    motif = next(motif for motif in case.causes if is_same(result.sketches[0], motif))
    assert table["support"][0] == np.mean([has(graph, motif) for graph in members])
    assert has(from_batch(Batch.from_data_list(result.graphs[:1]))[0], motif)
    example = result.examples[0]
    assert example.node_types.size == graphs[example.source].num_nodes
    assert len(example.marked_edges) == motif.number_of_edges()
    assert set(example.edges[list(example.marked_edges)].ravel()) <= set(example.marked_nodes)


@pytest.mark.parametrize(
    ("name", "clause"),
    [
        ("A and B", "M1 and M2"),
        ("A or B", "M1, or M2"),
        ("count", "at least 3 of M1"),
        ("absence", "no M1"),
    ],
)
def test_the_rule_reads_as_it_was_planted(name, clause):
    ex = explainer(CASES[name].model, CASES[name].dataset(), class_names=["no", "yes"])
    rule = ex.motifs("yes").rule.replace("M2, or M1", "M1, or M2")
    assert rule == f"The model says 'yes' if the graph has {clause}."


def edge_count_model(batch):
    return two_logits(batch.batch[batch.edge_index[0]].bincount(minlength=batch.num_graphs) > 48)


@pytest.mark.parametrize("model", [size_model, edge_count_model])
def test_a_size_only_model_has_no_motif(model):
    result = explainer(model, CASES["triangle"].dataset()).motifs(1)
    assert result.graphs == [] and result.to_frame().empty and result.rule is None
    assert "size of the graph alone" in result.notes[0]


def test_a_soft_effect_is_measured_with_an_interval_that_covers_it():
    case = CASES["edge colour"]

    def soft(batch):
        p = 0.3 + 0.4 * case.model(batch).argmax(1) + 0.05 * torch.sin(type_counts(batch)[:, 0])
        return torch.stack([1 - p, p], dim=1)

    first = explainer(soft, case.dataset()).motifs(1).to_frame().iloc[0]
    assert first["motif"] == "type-2 edge"
    assert 0.35 < first["effect_low"] <= 0.4 + 1e-6 and 0.4 - 1e-6 <= first["effect_high"] < 0.45


@pytest.mark.parametrize(("directed", "motif"), [(True, "1->2"), (False, "1-2")])
def test_an_edge_between_two_common_types_is_not_mistaken_for_either(directed, motif):
    def one_feeds_two(batch):
        kinds = batch.x.argmax(1)[batch.edge_index]
        hits = batch.batch[batch.edge_index[0]][(kinds[0] == 1) & (kinds[1] == 2)]
        return two_logits(hits.bincount(minlength=batch.num_graphs) > 0)

    result = explainer(one_feeds_two, random_graphs(200, directed=directed)).motifs(1)
    assert result.table.query("cause")["motif"].tolist() == [motif]


def test_graphs_without_features():
    def has_triangle(batch):
        graphs = [nx.Graph(graph.edge_index.T.tolist()) for graph in batch.to_data_list()]
        return torch.tensor([int(any(nx.triangles(graph).values())) for graph in graphs])

    graphs = [
        Data(edge_index=g.edge_index, num_nodes=g.num_nodes)
        for g in random_graphs(150, extra_edges=2)
    ]
    result = explainer(has_triangle, graphs).motifs(1, max_queries=2000)
    assert result.table.query("cause")["motif"].tolist() == ["ring of 3"]


def test_a_functional_group_in_real_molecules(mutag):
    def chloro_carbon(batch):
        kinds = batch.x.argmax(1)[batch.edge_index]
        hits = batch.batch[batch.edge_index[0]][(kinds[0] == 5) & (kinds[1] == 0)]
        return two_logits(hits.bincount(minlength=batch.num_graphs) > 0)

    ex = explainer(chloro_carbon, mutag, atoms=datasets.MUTAG_ATOMS, bonds=datasets.MUTAG_BONDS)
    first = ex.motifs(1).to_frame().iloc[0]
    assert (
        first["motif"] in ("Cl atom", "C~Cl") and first["effect"] > 0.8 and first["realistic"] > 0.5
    )


def test_two_classes_get_mirror_images_within_the_budget(mutag, mutag_models):
    spy = Spy(mutag_models[0])
    ex = explainer(spy, mutag, atoms=datasets.MUTAG_ATOMS, bonds=datasets.MUTAG_BONDS)
    first, _ = ex.motifs(0), ex.shortcuts()
    assert sum(batch.num_graphs for batch in spy.batches) <= 30 * len(mutag)
    second = ex.motifs(1)
    assert first.table["motif"].tolist() == second.table["motif"].tolist() != []
    assert first.table["effect"].tolist() == pytest.approx(
        (-second.table["effect"]).tolist(), abs=1e-5
    )


@pytest.mark.parametrize("budget", [1, 30, 200, 900])
def test_the_budget_is_kept(budget):
    spy = Spy(CASES["triangle"].model)
    ex = explainer(spy, CASES["triangle"].dataset(80))
    spy.batches.clear()
    result = ex.motifs(1, max_queries=budget)
    assert result.metrics["queries"] == sum(b.num_graphs for b in spy.batches) <= budget
    assert len(result) > 0 or f"max_queries={budget}" in result.notes[0]


def test_a_regression():
    ex = explainer(lambda batch: type_counts(batch)[:, 2], random_graphs(200), mode="regression")
    first = ex.motifs("high").to_frame().iloc[0]
    assert (first["motif"], first["verdict"]) == ("node of type 2", "raises")


def test_one_class_leaves_nothing_to_contrast():
    result = explainer(lambda batch: count_model(batch) + torch.tensor([0, 99])).motifs(1)
    assert len(result) == 0 and "every graph" in result.notes[0]


@pytest.mark.parametrize(
    ("directed", "kinds", "degree", "extra_edges", "motif"),
    [
        (False, [0, 1, 2], 7, 14, "star with 7 arms"),
        (False, [1], 4, 4, "*-1(-*)(-*)-*"),
        (True, [0, 1, 2], 4, 8, "*->*(<-*)(<-*)<-*"),
    ],
)
def test_a_model_of_degrees_gets_just_its_star(directed, kinds, degree, extra_edges, motif):
    def has_hub(batch):
        hubs = batch.edge_index[1].bincount(minlength=batch.num_nodes) >= degree
        hubs &= batch.x[:, kinds].any(1)
        return two_logits(batch.batch[hubs].bincount(minlength=batch.num_graphs) > 0)

    result = explainer(has_hub, random_graphs(200, 0, directed, (15, 25), extra_edges)).motifs(1)
    assert result.table.query("cause")["motif"].tolist() == [motif]
    assert "only types and degrees" in result.notes[0] and result.metrics["rule_agreement"] == 1


def test_a_ring_that_survives_every_shuffle_is_not_taken_for_a_degree():
    sparse, dense = (random_graphs(80, sizes=(30, 40), extra_edges=n) for n in (0, 60))
    result = explainer(CASES["triangle"].model, sparse + dense).motifs(1)
    assert set(result.table.query("cause")["motif"]) <= {"ring of 3"}


def test_of_two_opposite_colours_only_one_is_listed():
    def is_green(batch):
        shares = global_mean_pool(batch.edge_attr[:, 1], batch.batch[batch.edge_index[0]])
        return two_logits(shares > 0.5)

    result = explainer(is_green, datasets.colored_cycles(), edge_names=["red", "green"]).motifs(1)
    assert result.table.query("cause")["motif"].tolist() == ["green edge"]


def test_an_atom_is_said_to_be_part_of_its_usual_group(mutag):
    def has_many_oxygens(batch):
        return two_logits(type_counts(batch)[:, 2] > 3)

    ex = explainer(has_many_oxygens, mutag, atoms=datasets.MUTAG_ATOMS, bonds=datasets.MUTAG_BONDS)
    result = ex.motifs(1)
    assert result.table["motif"][0] == "O atom"
    found = re.search(r"M1 is part of (O=N-O|O-N=O) in (\d+)%", " ".join(result.notes))
    kinds = torch.cat([graph.x.argmax(1)[graph.edge_index] for graph in mutag], dim=1)
    on_nitrogen = ((kinds[0] == 2) & (kinds[1] == 1)).sum() / sum(g.x[:, 2].sum() for g in mutag)
    assert int(found[2]) == pytest.approx(100 * on_nitrogen, abs=4)

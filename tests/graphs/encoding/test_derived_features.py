"""Features that follow from the structure must be true of each new graph."""

import pytest
import torch
import torch_geometric.transforms as T
from rdkit import Chem
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import degree, from_smiles, to_rdmol
from torch_geometric.utils.smiles import from_rdmol

import gnnscope as gs
from tests.graphs.helpers import Spy, count_model, explainer, random_graphs, same_data


def plain(count=60):
    return [Data(x=g.x, edge_index=g.edge_index) for g in random_graphs(count, extra_edges=6)]


def stripped(graph):
    return Data(x=graph.x[:, :3], edge_index=graph.edge_index)


def log_degree(graph):
    logs = degree(graph.edge_index[0], graph.num_nodes)[:, None]
    return Data(x=torch.cat([graph.x, (logs - 2) / 3], dim=1), edge_index=graph.edge_index)


def neighbour_counts(graph):
    """Overwrites the last column, as hand-written transforms often do."""
    x = torch.cat([graph.x[:, :3], torch.zeros(graph.num_nodes, 1)], dim=1)
    x[:, 3].index_add_(0, graph.edge_index[0], x[graph.edge_index[1], 0])
    return Data(x=x, edge_index=graph.edge_index)


def check_all_queries(ex, spy, transform):
    spy.batches.clear()
    result = ex.prototypes(1, n=15)
    ex.boundary(0, 1, n=3)
    ex.motifs(1, max_queries=400)
    assert len(result.graphs) == 15
    for graph in [*result.graphs, *spy.graphs[::5]]:
        assert torch.allclose(graph.x, transform(stripped(graph)).x, atol=1e-5)


@pytest.mark.parametrize("transform", [T.OneHotDegree(30), log_degree])
def test_degree_features_are_rebuilt_unasked(transform):
    spy = Spy(count_model)
    ex = explainer(spy, [transform(graph) for graph in plain()])
    assert ex.legend.node_names == ("0", "1", "2")
    check_all_queries(ex, spy, transform)


@pytest.mark.parametrize("transform", [T.LocalDegreeProfile(), neighbour_counts])
def test_a_transform_recomputes_its_columns(transform):
    spy = Spy(count_model)
    ex = explainer(spy, [transform(graph) for graph in plain()], transform=transform)
    assert ex.legend.node_names == ("0", "1", "2")
    check_all_queries(ex, spy, transform)


def test_raw_graphs_are_transformed_too():
    spy, transform = Spy(count_model), T.LocalDegreeProfile()
    ex = explainer(spy, plain(), transform=transform)
    assert {batch.x.shape[1] for batch in spy.batches} == {8}
    check_all_queries(ex, spy, transform)


def test_a_datasets_own_transform_is_used():
    spy, dataset = Spy(count_model), InMemoryDataset(transform=T.LocalDegreeProfile())
    dataset.data, dataset.slices = dataset.collate(plain())
    check_all_queries(explainer(spy, dataset), spy, dataset.transform)


def test_a_transform_that_would_be_applied_twice_is_refused():
    with pytest.raises(gs.InputError, match="transform= changes the input"):
        explainer(count_model, [T.VirtualNode()(g) for g in plain()], transform=T.VirtualNode())


def reads_walks(batch):
    return count_model(batch) + global_mean_pool(batch.walks, batch.batch)


def test_an_attribute_that_cannot_be_rebuilt_is_refused_by_name():
    transform = T.AddRandomWalkPE(2, "walks")
    graphs = [transform(graph) for graph in plain()]
    ex = explainer(reads_walks, graphs)
    for call in (lambda: ex.prototypes(1), lambda: ex.boundary(0, 1), lambda: ex.motifs(1)):
        with pytest.raises(gs.RefusalError, match="'walks'"):
            call()
    assert "'walks'" in ex.shortcuts().notes[0]
    made = explainer(reads_walks, graphs, transform=transform).prototypes(1, n=10).graphs
    assert all(torch.equal(g.walks, transform(stripped(g)).walks) for g in made)
    made = explainer(reads_walks, graphs, carry="walks").prototypes(1, n=10).graphs
    known = {tuple(row) for graph in graphs for row in graph.walks.tolist()}
    assert {tuple(row) for graph in made for row in graph.walks.tolist()} <= known


def test_graph_level_attributes_are_refused_unless_constant():
    def model(batch):
        return count_model(batch) * batch.temperature[:, None]

    graphs = [graph.update({"temperature": 1.0 + i}) for i, graph in enumerate(plain())]
    with pytest.raises(gs.RefusalError, match="'temperature'"):
        explainer(model, graphs).prototypes(1)
    graphs = [graph.update({"temperature": 2.0}) for graph in graphs]
    assert explainer(model, graphs).prototypes(1, n=3).graphs[0].temperature == 2


def test_a_random_transform_repeats_and_leaves_the_random_state_alone():
    def jitter(graph):
        return graph.update({"walks": torch.rand(graph.num_nodes, 2)})

    graphs = [jitter(graph) for graph in plain()]
    state = torch.get_rng_state()
    runs = [explainer(reads_walks, graphs, transform=jitter).prototypes(1, n=5) for _ in range(2)]
    assert torch.equal(state, torch.get_rng_state())
    assert all(map(same_data, runs[0].graphs, runs[1].graphs))


CORES = ["c1ccccc1{}", "c1cc[nH]c1{}", "C1CCNCC1{}", "C[C@H](N){}", "C=CC{}", "c1ccncc1C{}"]
GROUPS = ["O", "N", "C(=O)O", "C(=O)N", "OC", "CCl", "[N+](=O)[O-]", "NC(=O)C", "C(C)(C)O", "C#N"]


def test_from_smiles_columns_are_those_that_rdkit_would_give():
    def oxygens(batch):
        share = global_mean_pool((batch.x[:, :1] == 8).float(), batch.batch)
        return torch.cat([0.1 - share, share - 0.1], dim=1) * 20

    ex = explainer(oxygens, [from_smiles(core.format(g)) for core in CORES for g in GROUPS])
    assert {"C", "N", "N+", "O", "O-", "Cl"} == set(ex.legend.node_names)
    prototypes, boundary = ex.prototypes(1, n=40), ex.boundary(0, 1, n=10)
    neighbours = [graph for pair in boundary.neighbours for graph in pair if graph is not None]
    assert len(prototypes) == 40 and len(neighbours) >= 15
    for graph in [*prototypes.graphs, *boundary.graphs, *neighbours]:
        again = from_rdmol(Chem.MolFromSmiles(Chem.MolToSmiles(to_rdmol(graph))))
        for rows in ("x", "edge_attr"):
            # The sense of a chiral tag depends on the order of the bonds.
            ours, theirs = (g[rows].index_fill(1, torch.tensor(1), 0) for g in (graph, again))
            assert sorted(ours.tolist()) == sorted(theirs.tolist())
        assert graph.x[:, 1].count_nonzero() == again.x[:, 1].count_nonzero()

"""Each task recovers a planted path, and its cuts are exact."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import HeteroData
from torch_geometric.loader import DataLoader

import gnnscope as gs
from gnnscope.paths import batches
from tests.paths import oracles, zoo
from tests.paths.planted import Reader, two_classes
from tests.paths.zoo import W, assert_engines_agree, assert_same, strong

RATES, RATED = ("user", "rates", "movie"), ("movie", "rev_rates", "user")
APCPA = (zoo.AP, zoo.PC, zoo.CP, zoo.PA)
APTP = (zoo.AP, zoo.PT, zoo.TP)
ENGINES = ["traced", "unrolled"]


def academic():
    return zoo.hetero_graph(nodes=60, edges=150)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("combine", "keywords"),
    [
        (lambda main, faint: two_classes(main + 0.01 * faint), {}),
        (lambda main, faint: (main + 0.01 * faint)[:, 0], {"mode": "regression"}),
        (lambda main, faint: 50 * main + faint - 0.1, {"mode": "binary_classification"}),
        (lambda main, faint: two_classes(main + 0.01 * faint).argmax(1), {}),
        (
            lambda main, faint: torch.cat([9 * main - 0.1, 0.01 * faint - 1], 1),
            {"mode": "multilabel_classification"},
        ),
    ],
)
def test_node_tasks_find_the_planted_path(combine, keywords, engine):
    model = Reader([APCPA, APTP], combine)
    ranking = gs.PathExplainer(model, academic(), "author", engine=engine, **keywords).rank()
    frame = ranking.to_frame()
    assert ranking.findings[0] == "author-paper-conference-paper-author"
    assert frame[frame["length"] == 4].iloc[0]["path"] == ranking.findings[0]
    assert frame.iloc[0]["fidelity"] < 0.8


def test_a_regression_states_its_tolerance_and_ranks_by_change():
    data, model = academic(), Reader([APCPA, APTP], lambda main, faint: main + 0.3 * faint)
    data["author"].y = torch.linspace(-1, 1, 60)
    intact = model(data)
    for given, used in ((None, 0.1 * float(intact.std(correction=0))), (0.2, 0.2)):
        ex = gs.PathExplainer(model, data, mode="regression", tolerance=given)
        ranking, cut = ex.rank(), ex.exclude("APT")
        row = ranking.to_frame().set_index("path").loc["author-paper-term"]
        assert ranking.run["tolerance"] == pytest.approx(used)
        assert row["fidelity"] == pytest.approx(
            float(((cut - intact).abs() <= used).float().mean())
        )
        assert row["output_change"] == pytest.approx(float((cut - intact).abs().mean()))
        errors = [float((out[:, 0] - data["author"].y).abs().mean()) for out in (cut, intact)]
        assert row["error_change"] == pytest.approx(errors[0] - errors[1], abs=1e-6)
        assert ranking.to_frame()["output_change"][:-1].is_monotonic_decreasing
    with pytest.raises(gs.ModelError, match="binary logit or a regression"):
        gs.PathExplainer(model, data).rank()


def ratings():
    data = zoo.hetero_graph([RATES, RATED], nodes=40, edges=90)
    data[RATES].edge_label_index = data[RATES].edge_index.roll(1, 1)[:, :70].clone()
    return data


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("end", [0, 1])
@pytest.mark.parametrize(
    "mode", ["multiclass_classification", "binary_classification", "regression"]
)
def test_edge_tasks_find_the_planted_path_at_either_end(mode, end, engine):
    def decode(users, movies, data):
        ends = [
            h[nodes] for h, nodes in zip((users, movies), data[RATES].edge_label_index, strict=True)
        ]
        evidence = 40 * ends[end] + 0.01 * ends[1 - end] - 0.05
        return two_classes(evidence) if mode.startswith("multi") else evidence.view(-1)

    model = Reader([(RATED, RATES) * 2, (RATES, RATED) * 2], decode, pool=True)
    ex = gs.PathExplainer(model, ratings(), RATES, mode=mode, engine=engine)
    planted = ex.rank(["UMUMU", "MUMUM"][end]).to_frame()["path"][0]
    assert len(ex.paths()) == 8
    assert ex.rank().findings[0] == planted


class Recommender(nn.Module):
    """An encoder with a decoder, as in PyG's hetero_link_pred example."""

    def __init__(self, metadata, layers=2):
        super().__init__()
        self.encoder = gnn.to_hetero(gnn.GraphSAGE(W, W, layers), metadata)
        self.lin = nn.Linear(2 * W, 1)

    def forward(self, x_dict, edge_index_dict, edge_label_index):
        z, (row, col) = self.encoder(x_dict, edge_index_dict), edge_label_index
        return self.lin(torch.cat([z["user"][row], z["movie"][col]], dim=-1).tanh()).view(-1)


def test_an_edges_cut_is_exact_and_its_sparsity_sums_both_ends():
    data = ratings()
    model, pairs = strong(Recommender(data.metadata())), data[RATES].edge_index[:, :9]
    keywords = {"target": RATES, "edge_label_index": pairs, "mode": "regression"}
    ex = assert_engines_agree(model, data, index=[8, 2, 3], **keywords)
    walks = [
        oracles.list_walks(data, "user", user, 2) + oracles.list_walks(data, "movie", movie, 2)
        for user, movie in pairs.T[[8, 2, 3]].tolist()
    ]
    ranking = ex.rank()
    for row in ranking.to_frame().itertuples():
        assert row.sparsity == pytest.approx(
            oracles.sparsity(walks, [ranking.edge_types[row.path]])
        )
    assert ex.local(5).item == 5
    # The pairs may be the very tensor that carries the messages.
    assert_engines_agree(model, data, **keywords | {"edge_label_index": data[RATES].edge_index})


def test_movielens_pairs_equal_the_papers_table(data_root):
    from benchmarks.path_tasks import movielens

    data = movielens(data_root)
    data["user"].x, data["movie"].x = torch.randn(610, W), data["movie"].x[:, :W]
    model = strong(Recommender(data.metadata(), layers=4))
    pairs = data[RATES].edge_index[:, ::50]
    ex = gs.PathExplainer(model, data, RATES, edge_label_index=pairs, mode="regression")
    for path, published in (("UMUMU", 99.88), ("MUMUM", 68.78)):
        found = ex.rank(path, sparsity="pairs").to_frame()["sparsity"][0]
        assert 100 * found == pytest.approx(published, abs=0.01)


MAPS, SHARES = ("memory", "mapped_by", "process"), ("thread", "maps", "memory")
FEEDS, READS = ("socket", "read_by", "thread"), ("file", "read_by", "process")
SPAWNS, LOGS = ("thread", "spawned_by", "process"), ("file", "read_by", "thread")


def provenance(count=40):
    """In an attack, a socket feeds a thread that shares a process's memory."""
    graphs = []
    for seed in range(count):
        graph = zoo.hetero_graph([MAPS, SHARES, FEEDS, READS, SPAWNS, LOGS], seed, 3 + seed % 4, 9)
        graph["socket"].x[:, 0] = 1 if seed % 2 else -1
        graph.y = torch.tensor([seed % 2])
        if seed % 5 == 0:
            del graph[LOGS]
        graphs.append(graph)
    return graphs


@pytest.mark.parametrize("engine", ENGINES)
def test_graph_classification_finds_the_planted_attack(engine):
    def classify(attack, direct, files, data):
        evidence = attack + 0.001 * (direct + files)
        return two_classes(gnn.global_mean_pool(evidence, data["process"].batch) - 0.01)

    model = Reader([(MAPS, SHARES, FEEDS), (SPAWNS, FEEDS), (READS,)], classify, pool=True)
    ranking = gs.PathExplainer(model, provenance(), engine=engine).rank()
    assert ranking.findings == ("process-memory-thread-socket",)
    assert (ranking.run["task"], ranking.run["accuracy"]) == ("graph", 1)
    best = ranking.to_frame().iloc[0]
    assert (best["fidelity"], best["accuracy_change"], best["flips_1"]) == (0.5, -0.5, 20)


class Pooling(zoo.Stack):
    def forward(self, x_dict, edge_index_dict, batch_dict):
        h = self.layer(1, self.layer(0, x_dict, edge_index_dict), edge_index_dict)
        pooled = gnn.global_mean_pool(h["process"], batch_dict["process"])
        return self.out(pooled + gnn.global_max_pool(h["thread"], batch_dict["thread"]))


@pytest.mark.filterwarnings("ignore:There exist node types")
def test_a_graphs_cut_is_exact_and_adds_up_across_batches(monkeypatch):
    graphs = provenance(12)
    model = strong(Pooling(graphs[1], None, "sage", 2))
    ex = assert_engines_agree(model, graphs, target="graph", index=[7, 0, 4, 11])
    walks = [
        [
            walk
            for node_type in ("process", "thread")
            for node in range(graphs[n][node_type].num_nodes)
            for walk in oracles.list_walks(graphs[n], node_type, node, 2)
        ]
        for n in (7, 0, 4, 11)
    ]
    ranking = ex.rank()
    for row in ranking.to_frame().itertuples():
        assert row.sparsity == pytest.approx(
            oracles.sparsity(walks, [ranking.edge_types[row.path]])
        )
    monkeypatch.setattr(batches, "_EDGES_PER_BATCH", 100)
    split = gs.PathExplainer(model, graphs, index=[7, 0, 4, 11])
    assert_same(split.exclude("process-thread"), ex.exclude("process-thread"))
    pd.testing.assert_frame_equal(split.rank().to_frame(), ranking.to_frame(), atol=1e-5)
    assert split.local(3).item == 3
    whole = [graph for graph in graphs if LOGS in graph.edge_types]
    loaded = gs.PathExplainer(model, DataLoader(whole, batch_size=4)).exclude("process-thread")
    assert_same(loaded, gs.PathExplainer(model, whole).exclude("process-thread"))


def mini_batch(data, seeds):
    """As a neighbour loader gives it: the seeds first, here with every neighbour."""
    rest = [n for n in range(data["author"].num_nodes) if n not in seeds]
    order = torch.tensor([*seeds, *rest])
    batch = data.subgraph({"author": order})
    batch["author"].n_id, batch["author"].batch_size = order, len(seeds)
    return batch


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("slices_itself", [False, True])
def test_mini_batches_add_up_to_the_whole(engine, slices_itself):
    data = academic()
    data["author"].y = torch.arange(60) % 3
    model, seeds = strong(zoo.Stack(data, "author")), torch.randperm(60)[:50].tolist()
    loader = (mini_batch(data, seeds[n : n + 24]) for n in range(0, 50, 24))
    forward = (lambda m, d: m(d)[: d["author"].batch_size]) if slices_itself else None
    streamed = gs.PathExplainer(model, loader, forward=forward, engine=engine)
    whole = gs.PathExplainer(model, data, index=np.array(seeds))
    assert_same(streamed.exclude("APT"), whole.exclude("APT"))
    pd.testing.assert_frame_equal(streamed.rank().to_frame(), whole.rank().to_frame(), atol=1e-5)
    assert streamed.flipped("APT") == whole.flipped("APT") != []
    for item in streamed.flipped("APT")[-8:]:  # walks of equal weight too come in one order
        assert streamed.local(item).instances.equals(whole.local(item).instances)


def test_link_prediction_on_a_plain_graph():
    data, encoder = zoo.plain_graph(), strong(gnn.GraphSAGE(W, W, 2))

    def forward(model, data):
        z = model(data.x, data.edge_index)
        return (z[data.edge_label_index[0]] * z[data.edge_label_index[1]]).sum(-1)

    pairs = [[0, 1, 2], [5, 4, 3]]
    ex = assert_engines_agree(encoder, data, edge_label_index=pairs, forward=forward)
    z = gs.PathExplainer(encoder, data).exclude("node-node-node")
    assert_same(ex.exclude("node-node-node"), (z[pairs[0]] * z[pairs[1]]).sum(-1))


def test_a_graph_with_one_node_of_each_type():
    data = HeteroData(a={"x": torch.ones(1, W)}, b={"x": -torch.ones(1, W)})
    data["a", "to", "b"].edge_index = data["b", "to", "a"].edge_index = torch.zeros(2, 1).long()
    ex = assert_engines_agree(strong(zoo.Stack(data, "a", "gatv2", 2)), data, target="a")
    assert list(ex.rank().to_frame()["instances"]) == [1, 1]

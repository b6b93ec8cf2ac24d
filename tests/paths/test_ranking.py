import math
from collections import Counter

import numpy as np
import pytest
import torch
import torch_geometric.transforms as T
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import gnnscope as gs
from benchmarks.path_search import random_graph, top_recall
from gnnscope.demo import datasets
from gnnscope.demo.hetero_models import ResidualSAGE
from tests.paths import oracles, zoo
from tests.paths.planted import Reader, two_classes
from tests.paths.zoo import strong


def test_each_column_equals_its_definition():
    data = zoo.hetero_graph(nodes=50, edges=120)
    data["author"].y = torch.arange(50) % 4 - 1  # -1: unlabelled
    model, mask = strong(zoo.Stack(data, "author")), torch.arange(50) >= 10
    ex = gs.PathExplainer(model, data, index=mask, class_names=["a", "b", "c"])
    intact, labels = model(data).detach()[mask].softmax(1), data["author"].y[mask]
    before = intact.argmax(1)
    frame = ex.rank().to_frame()
    assert frame["fidelity"][:-1].is_monotonic_increasing and frame["fidelity"][0] < 0.9
    assert (
        list(frame.loc[frame["reference"], "path"]) == ["author-paper"] == [frame["path"].iloc[-1]]
    )
    for row in frame.itertuples():
        cut = ex.exclude(row.path).softmax(1)
        same = cut.argmax(1) == before
        interval = binomtest(int(same.sum()), 40).proportion_ci(method="wilson")
        right = [(p.argmax(1) == labels)[labels >= 0].double().mean() for p in (cut, intact)]
        assert row.fidelity == int(same.sum()) / 40
        assert (row.fidelity_low, row.fidelity_high) == pytest.approx(tuple(interval))
        drop = (intact - cut)[range(40), before].mean()
        assert row.probability_drop == pytest.approx(float(drop), abs=1e-6)
        assert row.accuracy_change == pytest.approx(float(right[0] - right[1]))
        assert [row.flips_a, row.flips_b, row.flips_c] == before[~same].bincount(
            minlength=3
        ).tolist()
        assert ex.flipped(row.path) == (10 + (~same).nonzero()[:, 0]).tolist()


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(1, 3))
def test_counts_equal_those_of_listed_walks(seed, depth):
    data = zoo.hetero_graph(zoo.TANGLED, seed, nodes=6, edges=7, self_edges=True)
    ex = gs.PathExplainer(zoo.Stack(data, "author", depth=depth), data, "author", [0, 2, 3, 5])
    walks = [oracles.list_walks(data, "author", node, depth) for node in range(6)]
    explained = [walks[node] for node in (0, 2, 3, 5)]
    counts = Counter(path for own in explained for path, _ in own)
    assert oracles.tuples(ex.paths()) == set(counts)
    assert ex.count_paths() >= len(counts)
    pairs = {(path, nodes[0], nodes[-1]) for own in walks for path, nodes in own}
    total = 6 + sum(math.comb(depth, len(path)) for path, _, _ in pairs)
    ranking, by_pairs = ex.rank(), ex.rank(sparsity="pairs").to_frame().set_index("path")
    for row in ranking.to_frame().itertuples():
        cut = ranking.edge_types[row.path]
        assert row.instances == counts[cut]
        assert row.sparsity == pytest.approx(oracles.sparsity(explained, [cut]))
        taken = sum(math.comb(depth, len(path)) for path, _, _ in pairs if path[: len(cut)] == cut)
        assert by_pairs["sparsity"][row.path] == pytest.approx(1 - taken / total)
    sets = ex.search(3)
    for row in sets.to_frame().head(30).itertuples():
        cut = [sets.edge_types[text] for text in row.paths]
        assert row.sparsity == pytest.approx(oracles.sparsity(explained, cut))


# Instances and sparsity of all target nodes; then Table 1 of the paper, whose V is C here.
REAL = {
    "dblp": (
        "author",
        (16, 9),
        {
            "APC": (19_645, 0.5361),
            "APAPA": (1_184_571, 0.9989),
            "APTPA": (41_633_537, 0.9267),
            "APCPA": (30_803_571, 0.9315),
        },
        {"APCPA": 96.20, "APCPT": 91.68, "APCPC": 99.99, "APTPC": 99.94, "APAPA": 99.97},
    ),
    "imdb": (
        "movie",
        (12, 4),
        {
            "MD": (4_278, 0.8058),
            "MAM": (95_102, 0.2059),
            "MDMDM": (131_946, 0.9677),
            "MAMAM": (3_527_006, 0.4460),
        },
        {"MDMDM": 99.54, "MDMAM": 90.89, "MAMDM": 90.89, "MAMAM": 67.74},
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_sparsity_on_the_real_sets(name, data_root):
    data, (target, counts, by_walks, published) = getattr(datasets, name)(data_root), REAL[name]
    model = ResidualSAGE(data.metadata(), data.num_node_features, 4, target, hidden=4)
    ex = gs.PathExplainer(model, data, target)
    assert (len(ex.paths()), sum(len(path) == 4 for path in ex.paths())) == counts
    for path, (instances, sparsity) in by_walks.items():
        row = ex.rank(path).to_frame().iloc[0]
        assert (row["instances"], round(row["sparsity"], 4)) == (instances, sparsity)
    for path, sparsity in published.items():
        found = ex.rank(path, sparsity="pairs").to_frame()["sparsity"][0]
        assert 100 * found == pytest.approx(sparsity, abs=0.01)


def test_a_finding_stops_where_the_effect_splits():
    split = [(zoo.AP, zoo.PT, zoo.TP, last) for last in (zoo.PA, zoo.PT, zoo.PC)]
    model = Reader(
        split, lambda *parts: two_classes(torch.cat(parts, 1).abs().amax(1, True) - 1e-3)
    )
    ranking = gs.PathExplainer(model, zoo.hetero_graph(nodes=60, edges=300), "author").rank()
    assert ranking.findings == ("author-paper-term-paper",)


def test_top_finds_the_strongest_of_thousands_of_paths():
    paths, recall, cuts, _ = top_recall(ResidualSAGE, seed=0, nodes=150, epochs=10)
    assert paths > 2000 and recall >= 0.95 and cuts <= 0.1


def test_too_many_paths_are_refused_with_the_count_and_top_still_works():
    data = random_graph(1, 20, 30, 2, seed=0, width=zoo.W)
    ex = gs.PathExplainer(strong(zoo.Stack(data, "t0", depth=4), scale=0.2), data, "t0")
    with pytest.raises(gs.InputError, match=r"168,420 meta-paths.*rank\(top=20\)"):
        ex.rank()
    top = ex.rank(top=3)
    assert len(top.to_frame()) == 3 and top.untried
    assert top.to_frame().equals(ex.rank(list(top.to_frame()["path"])).to_frame())
    assert not ex.search(2, budget=150).exhaustive


def test_exported_paths_are_what_add_metapaths_takes():
    data = zoo.hetero_graph()
    model = Reader([(zoo.AP, zoo.PC)], two_classes)
    exported = gs.PathExplainer(model, data, "author").rank().to_metapaths(top=1)
    added = T.AddMetaPaths(exported)(data)["conference", "metapath_0", "author"].edge_index
    walks = [walk for author in range(9) for walk in oracles.list_walks(data, "author", author, 2)]
    expected = {(nodes[-1], nodes[0]) for path, nodes in walks if path == (zoo.AP, zoo.PC)}
    assert set(map(tuple, added.T.tolist())) == expected


def test_rankings_compare_across_models(tmp_path):
    data = zoo.hetero_graph(nodes=40, edges=100)
    rankings = {
        name: gs.PathExplainer(strong(zoo.Stack(data, "author"), seed), data, "author").rank()
        for name, seed in {"first": 0, "again": 0, "other": 1}.items()
    }
    comparison = gs.compare_rankings(rankings)
    other = rankings["other"].to_frame().set_index("path")["fidelity"].drop("author-paper")
    assert comparison.fidelity["other"].sort_index().equals(other.sort_index())
    assert comparison.agreement["first"]["again"] == pytest.approx(1)
    assert comparison.agreement["first"]["other"] < 1
    comparison.save(tmp_path / "comparison.json")
    assert gs.load(tmp_path / "comparison.json") == comparison


@pytest.mark.parametrize(
    "index", [[4, 1], np.array([4, 1], dtype=np.int32), torch.tensor([[4], [1]]), range(4, 0, -3)]
)
def test_index_keeps_its_order(index):
    data = zoo.hetero_graph()
    model = strong(zoo.Stack(data, "author"))
    zoo.assert_same(gs.PathExplainer(model, data, "author", index).exclude([]), model(data)[[4, 1]])


def broken(change):
    data = zoo.hetero_graph()
    change(data)
    return data


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"target": "autor"}, "Unknown node type 'autor'. Did you mean 'author'"),
        ({"target": None}, "target="),
        ({"target": "paper"}, r"shape \(9, 3\).*'paper' node.*10 rows"),
        ({"target": ("author", "likes", "paper")}, "Unknown edge type"),
        ({"target": zoo.PA}, "edge_label_index="),
        ({"index": [9]}, "node 9, which does not exist"),
        ({"index": []}, "nothing to explain"),
        ({"index": torch.ones(4, dtype=torch.bool)}, "mask of 4 items"),
        ({"index": [0, 1, 1, 0]}, "make it boolean"),
        ({"index": [0.5]}, "integers"),
        ({"index": "test_mask"}, "no 'test_mask'"),
        ({"forward": lambda m, d: d[zoo.PA].edge_index[0] * 1.0}, "links, pass.*edge_index"),
        ({"engine": "tracd"}, "Did you mean 'traced'"),
        ({"depth": 0}, "depth"),
        ({"memory": "lots"}, "2GiB"),
        ({"class_names": ["a", "b"]}, "2 names.*3 classes"),
        ({"node_names": {"writer": "Writer"}}, "unknown type 'writer'"),
        ({"data": []}, "empty"),
        ({"data": broken(lambda d: d["term"].x.fill_(torch.nan))}, "NaN"),
        ({"data": broken(lambda d: d[zoo.AP].edge_index[0].add_(5))}, "'paper' node 14"),
        ({"forward": lambda m, d: (m(d), m(d))}, "tuple.*forward="),
        ({"forward": lambda m, d: m(d) + torch.randn(3)}, "random in eval mode"),
        ({"forward": lambda m, d: m(d) + np.random.default_rng().random()}, "random in eval mode"),
        ({"forward": lambda m, d: d["author"].x}, "does not depend on the edges"),
    ],
)
def test_bad_input_names_its_cause(keywords, message):
    data = zoo.hetero_graph()
    arguments = {"model": strong(zoo.Stack(data, "author")), "data": data, "target": "author"}
    with pytest.raises(gs.GnnscopeError, match=message):
        gs.PathExplainer(**arguments | keywords).rank()


def test_a_path_beyond_the_depth_and_a_cut_that_breaks_the_model_are_refused():
    data = zoo.hetero_graph(edges=80)
    with pytest.raises(gs.InputError, match="4 hops, but the model sees only 3"):
        gs.PathExplainer(zoo.Stack(data, "author"), data, "author").exclude("APCPA")
    fragile = Reader([(zoo.AP, zoo.PC)], lambda reading: two_classes(reading / reading))
    with pytest.raises(gs.RefusalError, match="cut, the model's output is NaN"):
        gs.PathExplainer(fragile, data, "author").rank()

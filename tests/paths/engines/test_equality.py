"""Both engines against the paper's algorithm, against literal trees, and against each other."""

from functools import partial

import pandas as pd
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch_geometric import nn as gnn

import gnnscope as gs
from benchmarks.algorithm1 import algorithm1
from gnnscope.demo.hetero_models import HGT, ResidualSAGE
from gnnscope.paths.engines import blocks, buffers
from tests.paths import oracles, zoo
from tests.paths.zoo import assert_same, random_sets, strong

ENGINES = ["traced", "unrolled"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", [HGT, ResidualSAGE])
def test_equals_algorithm_1(kind, engine):
    data = zoo.hetero_graph(nodes=20, edges=50).apply(lambda x: x.double(), "x")
    model = kind(data.metadata(), data.num_node_features, 4, "author", hidden=8)
    model = strong(model.double(), scale=0.6 if kind is HGT else 0.3)
    ex = gs.PathExplainer(model, data, target="author", engine=engine)
    assert (ex.engine, ex.depth, len(ex.paths())) == (engine, 4, 16)
    paths, intact = [path.edge_types for path in ex.paths() if len(path) == 4], ex.exclude([])
    assert len(paths) == 9
    for cut in [*([path] for path in paths), *random_sets(paths, 1, count=10)]:
        expected = algorithm1(model, data, cut)
        assert (expected - intact).abs().max() > 1e-3
        assert (ex.exclude(cut) - expected).abs().max() < 1e-5


@pytest.mark.parametrize("kind", [HGT, ResidualSAGE])
def test_equals_algorithm_1_on_large_inputs(kind):
    """Large enough for the sparse and the convolution kernels, in single precision."""
    data = zoo.hetero_graph(nodes=4200, edges=9000)
    data["conference"].x = data["conference"].x[:12]
    data[zoo.PC].edge_index[0] %= 12
    data[zoo.CP].edge_index[1] %= 12
    model = strong(kind(data.metadata(), data.num_node_features, 4, "author"), scale=0.22)
    ex = gs.PathExplainer(model, data, target="author")
    paths = [path.edge_types for path in ex.paths() if len(path) == 4]
    for cut in random_sets(paths, 2, count=2):
        expected = algorithm1(model, data, cut)
        assert (expected - ex.exclude([])).abs().max() > 1e-3 * expected.abs().max()
        assert_same(ex.exclude(cut), expected, 1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", zoo.KINDS)
def test_equals_the_trees_of_messages(kind, engine):
    data = zoo.hetero_graph(zoo.TANGLED, nodes=5, edges=9, edge_attr=True)
    model = strong(zoo.Stack(data, "author", kind, glue="residual"))
    ex = gs.PathExplainer(model, data, target="author", engine=engine)
    short = ["author-[to]-paper-[cites]-paper"], ["author-[reviewed_by]-paper"]
    by_text = {str(path): path for path in ex.paths()}
    for cut in [*([by_text[t] for t in s] for s in short), *random_sets(ex.paths(), 0, count=2)]:
        expected = oracles.expand_trees(model, data, cut)
        assert (expected - ex.exclude([])).abs().max() > 1e-3
        assert_same(ex.exclude(cut), expected, 1e-5)


relations = st.lists(
    st.tuples(st.sampled_from("abc"), st.sampled_from("rs"), st.sampled_from("abc")),
    min_size=1,
    max_size=6,
    unique=True,
)


@settings(max_examples=80)
@given(
    relations,
    st.sampled_from(zoo.KINDS),
    st.sampled_from(["plain", "residual", "in-place", "norm", "jump"]),
    st.sampled_from(["sum", "mean", "max"]),
    st.integers(1, 4),
    st.sampled_from([None, [3], [5, 0, 2]]),
    st.integers(0, 10_000),
)
def test_traced_equals_unrolled(relations, kind, glue, aggr, depth, index, seed):
    loops = not kind.startswith("gat") and seed % 2 == 0
    edges = 3 + seed % 25
    data = zoo.hetero_graph(relations, seed, edges=edges, self_edges=loops, edge_attr=True)
    target = relations[0][2]
    assume(data[relations[0]].num_edges > 0)
    model = strong(zoo.Stack(data, target, kind, depth, glue, aggr), seed)
    traced = gs.PathExplainer(model, data, target, index, engine="traced")
    unrolled = gs.PathExplainer(model, data, target, index, engine="unrolled")
    assert (traced.depth, traced.paths()) == (unrolled.depth, unrolled.paths())
    with torch.no_grad():
        assert_same(traced.exclude([]), model(data)[index or slice(None)])
    for cut in random_sets(traced.paths(), seed, count=4) if traced.paths() else []:
        assert_same(traced.exclude(cut), unrolled.exclude(cut))


@pytest.mark.parametrize(("kind", "glue"), [("han", "residual"), ("sage", "graph-norm")])
@pytest.mark.parametrize("index", [None, [4, 1]])
def test_a_statistic_over_nodes_is_taken_within_the_spare(kind, glue, index):
    data = zoo.hetero_graph()
    model = strong(zoo.Stack(data, "author", kind, 4, glue), scale=0.8)
    ex = gs.PathExplainer(model, data, "author", index)
    assert ex.engine == "traced"
    for cut in [*([path] for path in ex.paths()), *random_sets(ex.paths(), 0)]:
        expected = oracles.spare_by_spare(model, data, cut)[index or slice(None)]
        assert_same(ex.exclude(cut), expected, 1e-5)
    with pytest.raises(gs.RefusalError, match="statistic over all nodes"):
        gs.PathExplainer(model, data, "author", engine="unrolled")


class OwnGCN(gnn.GCNConv):
    """Computes the same, but is traced without the rule."""

    def forward(self, x, edge_index, edge_weight=None):
        return super().forward(x, edge_index, edge_weight)


@torch.no_grad()
def dense_gcn(model, data, hops):
    """With the path of this many hops cut. A self-edge takes the place of the layer's own loop."""
    count = data.num_nodes
    weights = data.edge_weight if model.reads else torch.ones(data.num_edges)
    matrix = torch.zeros(count, count).index_put_(tuple(data.edge_index.flip(0)), weights, True)
    loops = torch.where(matrix.diagonal() > 0, matrix.diagonal(), 1)
    matrix.fill_diagonal_(0)
    degrees = (matrix.sum(1) + loops)[:, None]

    def embed(layers, taken):
        if layers == 0:
            return data.x
        conv = model.convs[layers - 1]
        own = conv.lin(embed(layers - 1, taken))
        if taken + 1 == hops:
            return (own + conv.bias).tanh()
        sent = conv.lin(embed(layers - 1, taken + 1)) / degrees.sqrt()
        return (matrix @ sent / degrees.sqrt() + own * loops[:, None] / degrees + conv.bias).tanh()

    return embed(len(model.convs), 0)


@pytest.mark.parametrize("layer", [gnn.GCNConv, OwnGCN])
@pytest.mark.parametrize("reads", [(), ("edge_weight",)])
@pytest.mark.parametrize("self_edges", [False, True])
def test_a_gcn_sender_keeps_its_degree(layer, reads, self_edges):
    data = zoo.plain_graph(self_edges=self_edges, edge_attr=True)
    model = strong(zoo.Chain(lambda: layer(zoo.W, zoo.W), reads=reads))
    for index in (None, [2]):
        ex = gs.PathExplainer(model, data, index=index)
        assert [len(path) for path in ex.paths()] == [1, 2, 3]
        for path in ex.paths():
            expected = dense_gcn(model, data, len(path))[index or slice(None)]
            assert_same(ex.exclude(path), expected, 1e-5)
    with pytest.raises(gs.RefusalError, match=r"sender's degree|self-edges"):
        gs.PathExplainer(model, data, engine="unrolled")


@pytest.mark.parametrize("layer", [gnn.GATConv, gnn.GATv2Conv])
def test_self_edges_that_a_layer_replaces_change_nothing(layer):
    model = strong(zoo.Chain(lambda: layer(zoo.W, zoo.W)))
    looped = gs.PathExplainer(model, zoo.plain_graph(self_edges=True))
    plain = gs.PathExplainer(model, zoo.plain_graph(), engine="unrolled")
    assert looped.engine == "traced"
    for path in plain.paths():
        assert_same(looped.exclude(path), plain.exclude(path))
    with pytest.raises(gs.RefusalError, match="self-edges"):
        gs.PathExplainer(model, zoo.plain_graph(self_edges=True), engine="unrolled")


@pytest.mark.parametrize("engine", ENGINES)
def test_hgt_with_relations_out_of_order_is_explained_as_it_runs(engine):
    data = zoo.hetero_graph()
    model = strong(zoo.Stack(zoo.hetero_graph(zoo.DBLP[::-1]), "author", "hgt"))
    with pytest.warns(UserWarning, match="another order"):
        ex = gs.PathExplainer(model, data, "author", engine=engine)
    assert "another order" in ex.rank().run["notes"][0]
    for cut in [[], *random_sets(ex.paths(), 0)]:
        assert_same(ex.exclude(cut), oracles.spare_by_spare(model, data, cut))


@pytest.mark.parametrize("memory", [0, 2000, "1GiB"])
def test_any_memory_budget_gives_the_same_answers(memory):
    data = zoo.hetero_graph()
    model = strong(zoo.Stack(data, "author", "hgt", 4))
    expected = gs.PathExplainer(model, data, "author").search(2)
    assert gs.PathExplainer(model, data, "author", memory=memory).search(2) == expected


@pytest.mark.parametrize("kind", [*zoo.KINDS, "han", "gcn", "rgat"])
def test_working_in_blocks_changes_nothing(kind, monkeypatch):
    if kind in ("gcn", "rgat"):
        data, target = zoo.plain_graph(nodes=60, edges=200, self_edges=True, edge_attr=True), None
        data.edge_type = torch.arange(data.num_edges) % 2
        layer = gnn.GCNConv if kind == "gcn" else partial(gnn.RGATConv, num_relations=2)
        reads = ["edge_weight" if kind == "gcn" else "edge_type"]
        model = strong(zoo.Chain(lambda: layer(zoo.W, zoo.W), 2, reads))
    else:
        data = zoo.hetero_graph(zoo.TANGLED, nodes=60, edges=150, self_edges=True, edge_attr=True)
        model, target = strong(zoo.Stack(data, "author", kind, 2, "in-place")), "author"
    whole = gs.PathExplainer(model, data, target, range(30))
    expected = whole.rank().to_frame(), whole.exclude(whole.paths()[-2:])
    monkeypatch.setitem(blocks.BLOCK_VALUES, "cpu", 40)
    monkeypatch.setattr(buffers, "_MAPPED_AFRESH", 1)
    split = gs.PathExplainer(model, data, target, range(30), engine="traced")
    assert_same(split.exclude(whole.paths()[-2:]), expected[1], 1e-5)
    pd.testing.assert_frame_equal(split.rank().to_frame(), expected[0], atol=1e-5)

"""A refusal names the step and its line, and its remedy works."""

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import utils

import gnnscope as gs
from tests.paths import zoo
from tests.paths.engines.test_hand_written import NODES, Written
from tests.paths.zoo import W, assert_same, strong

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse")
DATA = zoo.plain_graph()
EDGES = DATA.edge_index.clone()
MATRIX = utils.to_dense_adj(EDGES, max_num_nodes=NODES)[0].T
SCRIPTED = torch.jit.CompilationUnit("def f(h):\n  return h.tanh()\n").f


def mean(h, edges):
    return utils.scatter(h[edges[0]], edges[1], dim_size=len(h), reduce="mean")


def unique_counts(h, data):
    nodes, counts = data.edge_index[1].unique(return_counts=True)
    return h * torch.ones(len(h)).index_put((nodes,), counts.float())[:, None]


def one_sum_then_a_degree(h, data):
    (src, dst), degree = data.edge_index, utils.degree(data.edge_index[1], len(h))[:, None]
    h = h.index_add(0, dst, h[src]).relu() * degree
    return h.index_add(0, dst, h[src])


def each_sum_in_a_function(h, data):
    (src, dst), degree = data.edge_index, utils.degree(data.edge_index[1], len(h))[:, None]

    def layer(h, scale):
        return h.index_add(0, dst, (h * scale)[src]).relu()

    return layer(layer(h, 1), degree)


def sparse(data):
    return torch.sparse_coo_tensor(
        data.edge_index.flip(0), torch.ones(data.num_edges), (NODES,) * 2
    )


# What is refused, words of the refusal, and the same step after following its remedy.
CASES = {
    "own edges": (
        lambda h, d: mean(h, EDGES),
        "Store those edges",
        lambda h, d: mean(h, d.edge_index),
    ),
    "dense matrix": (lambda h, d: MATRIX @ h, "sparse data.adj_t", lambda h, d: sparse(d) @ h),
    "own gather": (
        lambda h, d: mean(h, [EDGES[0], d.edge_index[1]]),
        r"Gather them with edge_index\[0\]",
        lambda h, d: mean(h, d.edge_index),
    ),
    "backward": (
        lambda h, d: mean(h, d.edge_index.flip(0)),
        "against the direction",
        lambda h, d: mean(h, d.edge_index),
    ),
    "unknown count": (
        unique_counts,
        r"Count edges with degree\(\)",
        lambda h, d: h * utils.degree(d.edge_index[1], len(h))[:, None],
    ),
    "unclear degree": (
        one_sum_then_a_degree,
        "function or module of its own",
        each_sum_in_a_function,
    ),
    "scripted": (lambda h, d: SCRIPTED(h), "plain Python", lambda h, d: h.tanh()),
    "positions": (
        lambda h, d: h.cumsum(0),
        "`cumsum` moves values between nodes",
        lambda h, d: h - h.mean(0),
    ),
}


def around(middle, where):
    def forward(model, data):
        h = data.x if where == "features" else model.embedding.weight
        h = model.convs[0](h, data.edge_index) if where == "hidden" else h
        return model.convs[1](middle(h, data), data.edge_index).masked_fill(
            torch.arange(W) == 0, -1e9
        )

    return Written(forward)


@pytest.mark.parametrize("name", CASES)
def test_a_refusal_names_the_line_and_its_remedy_works(name):
    refused, words, mended = CASES[name]
    with pytest.raises(gs.RefusalError, match=words) as caught:
        gs.PathExplainer(around(refused, "hidden"), DATA, index=[4])
    assert "at test_refusals.py line" in str(caught.value)
    model = around(mended, "hidden")
    assert_same(gs.PathExplainer(model, DATA).exclude([])[:, 1:], model(DATA)[:, 1:])


@pytest.mark.parametrize("where", ["features", "embedding"])
@pytest.mark.parametrize("name", ["own edges", "dense matrix", "backward"])
def test_hidden_edges_before_the_first_layer_are_found(name, where):
    with pytest.raises(gs.RefusalError, match=r"test_refusals\.py line"):
        gs.PathExplainer(around(CASES[name][0], where), DATA)


def test_hidden_edges_in_numpy_are_found():
    model = around(lambda h, d: torch.from_numpy(MATRIX.numpy() @ h.numpy()), "features")
    with pytest.raises(gs.RefusalError, match="how the nodes are numbered"):
        gs.PathExplainer(model, DATA)


class Hiding(gnn.SAGEConv):
    def forward(self, x, edge_index):
        out = super().forward(x, edge_index)
        assert out.isfinite().all()
        return out + self.secret(out, edge_index)


@pytest.mark.parametrize(
    "secret",
    [
        lambda h, edges: mean(h, EDGES),
        lambda h, edges: h * (utils.degree(edges[0], len(h)) > 3)[:, None],
        lambda h, edges: mean(h, edges.flip(0)),
    ],
)
def test_a_layer_that_is_called_as_a_whole_cannot_hide_anything(secret):
    model = strong(zoo.Chain(lambda: Hiding(W, W), depth=1))
    model.convs[0].secret = secret
    with pytest.raises(gs.RefusalError):
        gs.PathExplainer(model, DATA, index=[4])


def test_loops_between_two_node_types():
    def explain(**options):
        def forward(layer, data):
            return layer((data["paper"].x, data["author"].x), data[zoo.AP].edge_index)

        layer = strong(gnn.GATConv(W, W, **options))
        return gs.PathExplainer(layer, zoo.hetero_graph([zoo.AP]), "author", forward=forward)

    with pytest.raises(gs.RefusalError, match="add_self_loops=False"):
        explain()
    assert explain(add_self_loops=False).depth == 1


@pytest.mark.parametrize("cast", [torch.Tensor.long, torch.Tensor.float])
def test_a_top_k_list_is_not_read_as_logits(cast):
    class Recommender(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.items = gnn.SAGEConv(W, W), nn.Linear(W, 40)

        def forward(self, data):
            x = data["paper"].x, data["author"].x
            return self.items(self.conv(x, data[zoo.AP].edge_index))

    data = zoo.hetero_graph([zoo.AP])
    with pytest.raises(gs.ModelError, match="list of ids"):
        ids = lambda model, data: cast(model(data).topk(5).indices)  # noqa: E731
        gs.PathExplainer(Recommender(), data, "author", forward=ids).rank()
    votes = {"forward": lambda model, data: (9 * model(data)).long(), "return_type": "raw"}
    assert len(gs.PathExplainer(Recommender(), data, "author", **votes).rank().to_frame()) == 1


def test_the_unrolled_engine_notices_a_model_that_switches_by_size():
    def forward(model, data):
        h = model.conv(model.conv(data.x, data.edge_index), data.edge_index)
        return h * (2 if len(h) == 2 * NODES else 1)

    model = Written(forward, conv=gnn.SAGEConv(W, W))
    with pytest.raises(gs.RefusalError, match="independent of the graph's size"):
        gs.PathExplainer(model, DATA, engine="unrolled").rank()


def test_the_unrolled_engine_finds_a_hop_that_only_hubs_take():
    def forward(model, data):
        h, dst = model.conv(data.x, data.edge_index), data.edge_index[1]
        return h + mean(h, data.edge_index) * (utils.degree(dst, len(h)) > 8)[:, None]

    model, data = Written(forward, conv=gnn.SAGEConv(W, W)), zoo.plain_graph(edges=110)
    assert zoo.assert_engines_agree(model, data).depth == 2


class Skipping(gnn.SAGEConv):
    def forward(self, x, edge_index):
        return x if edge_index.numel() == 0 else super().forward(x, edge_index)


def test_a_branch_for_a_relation_without_edges_is_refused_or_run():
    inline = around(lambda h, d: mean(h, d.edge_index) if len(d.edge_index[0]) else h, "hidden")
    with pytest.raises(gs.RefusalError, match="move it into a MessagePassing layer"):
        gs.PathExplainer(inline, DATA)
    ex = gs.PathExplainer(strong(zoo.Chain(lambda: Skipping(W, W), 2)), DATA)
    assert_same(ex.exclude("node-node"), DATA.x.tanh().tanh())


def test_another_engine_is_advised_only_where_it_works():
    stock, hidden = (around(middle, "hidden") for middle in (lambda h, d: h, CASES["own edges"][0]))
    for model, engine in ((stock, "unrolled"), (hidden, "unrolled"), (hidden, "traced")):
        with pytest.raises(gs.RefusalError) as caught:
            gs.PathExplainer(model, DATA, engine=engine)
        assert ("engine='auto'" in str(caught.value)) == (model is stock)

"""Message passing in plain torch is cut like the stock layer that it imitates."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric
import torch_geometric.transforms as T
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import utils
from torch_geometric.data import Data
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import gnnscope as gs
from gnnscope.paths.engines import footprint
from tests.paths import oracles, zoo
from tests.paths.zoo import W, assert_engines_agree, assert_same, strong

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse")
NODES = 14


class Written(nn.Module):
    """Has the weights of two `GCNConv`, and whatever `forward` it is given."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.convs = nn.ModuleList(gnn.GCNConv(W, W) for _ in range(2))
        self.embedding, self.function = nn.Embedding(NODES, W), forward
        for name, part in parts.items():
            self.add_module(name, part)
        strong(self)

    def forward(self, data):
        return self.function(self, data)


def undirected():
    data = zoo.plain_graph()
    data.edge_index = utils.to_undirected(data.edge_index)
    return data


def stock(model, data, edges=None):
    x = data.x
    for conv in model.convs:
        x = conv(x, data.edge_index if edges is None else edges).tanh()
    return x


def layers(model, x, spread):
    for conv in model.convs:
        x = (spread(conv.lin(x)) + conv.bias).tanh()
    return x


def with_loops(data):
    src, dst = utils.add_self_loops(data.edge_index, num_nodes=NODES)[0]
    return src, dst, utils.degree(dst, NODES)


def by_edge(model, data):
    src, dst, degree = with_loops(data)
    norm = (degree[src] * degree[dst]).rsqrt()[:, None]
    return layers(model, data.x, lambda h: utils.scatter(norm * h[src], dst))


def by_out_degree(model, data):
    src, dst, _ = with_loops(data)
    scale = utils.degree(src, NODES).pow(-0.5)
    norm = (scale[src] * scale[dst])[:, None]
    return layers(model, data.x, lambda h: utils.scatter(norm * h[src], dst))


def by_node(model, data):
    (src, dst), x = data.edge_index, data.x
    scale = (torch.bincount(dst, minlength=NODES) + 1).pow(-0.5).unsqueeze(1)
    for conv in model.convs:
        h = conv.lin(x) * scale
        x = (h.index_add(0, dst, h[src]) * scale + conv.bias).tanh()
    return x


def by_masks(model, data):
    loops = torch.arange(NODES)
    src, dst = (torch.cat([end, loops]) for end in data.edge_index)
    degree, scale = utils.degree(dst, NODES), torch.zeros(NODES)
    scale[degree > 0] = degree[degree > 0] ** -0.5
    norm = (scale[src] * scale[dst]).view(-1, 1)
    return layers(model, data.x, lambda h: torch.zeros_like(h).index_add_(0, dst, h[src] * norm))


def by_sparse_product(model, data):
    """With `edge_index[0]` as the rows, as is common on an undirected graph."""
    rows, columns = utils.add_self_loops(data.edge_index)[0]
    scale = utils.degree(rows).pow(-0.5)
    adjacency = torch.sparse_coo_tensor(torch.stack([rows, columns]), scale[rows] * scale[columns])
    return layers(model, data.x, lambda h: torch.sparse.mm(adjacency, h))


def after_gcn_norm(model, data):
    edges, weights = gcn_norm(data.edge_index, num_nodes=NODES)
    return layers(model, data.x, lambda h: gnn.SimpleConv()(h, edges, weights))


def after_sparse_gcn_norm(model, data):
    adjacency = utils.to_torch_csr_tensor(data.edge_index.flip(0), size=NODES)
    return layers(model, data.x, gcn_norm(adjacency, num_nodes=NODES)[0].matmul)


def after_added_loops(model, data):
    return stock(model, data, utils.sort_edge_index(utils.add_self_loops(data.edge_index)[0]))


GCNS = [by_edge, by_node, by_masks, by_sparse_product, after_gcn_norm, after_sparse_gcn_norm]


def assert_cut_alike(found, expected):
    assert (found.engine, found.paths()) == ("traced", expected.paths())
    for cut in [[], *expected.paths()]:
        assert_same(found.exclude(cut), expected.exclude(cut), 1e-5)
    assert (expected.exclude(cut) - expected.exclude([])).abs().max() > 1e-3


@pytest.mark.parametrize("forward", [*GCNS, by_out_degree, after_added_loops])
@pytest.mark.parametrize("index", [None, [3]])
def test_a_hand_written_gcn_equals_gcnconv(forward, index):
    found, expected = (
        gs.PathExplainer(Written(f), undirected(), None, index) for f in (forward, stock)
    )
    assert_cut_alike(found, expected)
    by_layer = [ex.edge_removal().to_frame().sort_values("layer") for ex in (found, expected)]
    assert list(by_layer[0]["layer"]) == [1, 2]
    assert list(by_layer[0]["output_change"]) == pytest.approx(
        list(by_layer[1]["output_change"]), 1e-3
    )


def test_node_averaging_needs_layers():
    with pytest.raises(gs.RefusalError, match="outside any layer"):
        gs.PathExplainer(Written(by_edge), undirected()).node_averaging()


def test_a_hand_written_lightgcn_equals_pygs(monkeypatch):
    monkeypatch.setattr(footprint, "_WORTH_ESTIMATING", 10)  # so that it counts as a large graph

    def by_hand(model, data):
        (src, dst), h = data.edge_index, model.embedding.weight
        degree, seen = utils.degree(dst, NODES).clamp(min=1), [h]
        for _ in range(3):
            norm = 1 / torch.sqrt(degree[src] * degree[dst])
            seen.append(utils.scatter(norm[:, None] * seen[-1][src], dst, dim_size=NODES))
        users, items = torch.stack(seen, dim=1).mean(1).split([5, NODES - 5])
        return (users[data.edge_label_index[0]] * items[data.edge_label_index[1] - 5]).sum(1)

    data, model, pygs = undirected(), Written(by_hand), gnn.LightGCN(NODES, W, 3)
    data.edge_label_index, pygs.embedding = torch.tensor([[0, 4, 2], [7, 5, 13]]), model.embedding
    assert_cut_alike(*(gs.PathExplainer(m, data, mode="regression") for m in (model, pygs)))


@pytest.mark.parametrize(
    "decode",
    [
        lambda z, pairs: z[pairs].prod(0).sum(1),
        lambda z, pairs: (z @ z.T)[pairs[0], pairs[1]],
        lambda z, pairs: (z[pairs[0]] @ z[pairs[1]].T).diag(),
        lambda z, pairs: torch.bmm(z[pairs[0], None], z[pairs[1], :, None]).squeeze(),
        lambda z, pairs: torch.linalg.vecdot(*F.embedding(pairs.flatten(), z).chunk(2)),
        lambda z, p: (z[p.flatten()] * z[p.flip(0).flatten()]).sum(1).view(2, -1).mean(0),
    ],
)
def test_each_way_to_score_a_link(decode):
    def explainer(decode):
        model = Written(lambda model, data: decode(stock(model, data), data.edge_label_index))
        return gs.PathExplainer(model, undirected(), edge_label_index=pairs, mode="regression")

    pairs = torch.tensor([[0, 4, 2, 2, 9], [7, 5, 13, 0, 1]])
    assert_cut_alike(explainer(decode), explainer(lambda z, p: (z[p[0]] * z[p[1]]).sum(1)))


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.APPNP(2, 0.2),
        lambda: gnn.GCNConv(W, W),
        lambda: gnn.SGConv(W, W, 2),
        lambda: gnn.TAGConv(W, W, 2),
        lambda: gnn.LGConv(),
    ],
)
def test_a_weighted_sparse_adjacency_equals_its_edge_list(make, layout):
    data = zoo.plain_graph(edge_attr=True)
    del data.edge_attr
    data.edge_index, data.edge_weight = utils.coalesce(data.edge_index, data.edge_weight)
    model = strong(zoo.Chain(make, 2, ["edge_weight"]))
    expected = gs.PathExplainer(model, data)

    def forward(model, data):
        return model.convs[1](model.convs[0](data.x, data.adj_t).tanh(), data.adj_t).tanh()

    sparse = T.ToSparseTensor(layout=layout)(data)
    assert_cut_alike(gs.PathExplainer(model, sparse, forward=forward), expected)


def test_a_degree_of_computed_weights_stays_intact_too():
    def weights(data):
        return (data.x[data.edge_index[0]] - data.x[data.edge_index[1]]).norm(dim=1)

    data, model = undirected(), strong(zoo.Chain(lambda: gnn.GCNConv(W, W), 2, ["edge_weight"]))
    found = gs.PathExplainer(
        model, data, forward=lambda m, d: m(d.update({"edge_weight": weights(d)}))
    )
    assert_cut_alike(
        found, gs.PathExplainer(model, data.clone().update({"edge_weight": weights(data)}))
    )


def test_edges_with_a_state_of_their_own_equal_the_unrolled_engine():
    def forward(model, data):
        (src, dst), h, e = data.edge_index, data.x, data.edge_attr
        for conv in model.convs:
            e = (conv.lin(h[src] - 2 * h[dst]) + e).tanh()
            h = h + utils.scatter(e, dst, dim_size=len(h), reduce="mean")
        return h

    assert_engines_agree(Written(forward), zoo.plain_graph(edge_attr=True))


def test_attention_within_each_graph_is_a_statistic():
    def forward(model, data):
        h, mask = utils.to_dense_batch(model.convs[0](data.x, data.edge_index), data.batch)
        h = model.attention(h, src_key_padding_mask=~mask)[mask]
        return gnn.global_add_pool(model.convs[1](h, data.edge_index), data.batch)

    def alone(model, data):
        h = model.attention(model.convs[0](data.x, data.edge_index)[None])[0]
        return model.convs[1](h, data.edge_index).sum(0, keepdim=True)

    graphs = [zoo.plain_graph(seed, nodes=9 + seed) for seed in range(3)]
    parts = {"attention": nn.TransformerEncoderLayer(W, 2, 8, batch_first=True)}
    together = gs.PathExplainer(Written(forward, **parts), graphs, "graph")
    apart = [gs.PathExplainer(Written(alone, **parts), [graph], "graph") for graph in graphs]
    for cut in together.paths():
        assert_same(together.exclude(cut), torch.cat([ex.exclude(cut) for ex in apart]))


class Checking(gnn.GCNConv):
    """Its control flow cannot be followed, so it is called as a whole."""

    def forward(self, x, edge_index):
        out = super().forward(x, edge_index)
        assert not out.isnan().any()
        return out


def test_a_layer_that_cannot_be_followed_is_checked_as_a_whole():
    data = zoo.plain_graph(self_edges=True)
    models = (strong(zoo.Chain(lambda kind=kind: kind(W, W))) for kind in (Checking, gnn.GCNConv))
    assert_cut_alike(*(gs.PathExplainer(model, data, index=[2, 5]) for model in models))


@pytest.mark.parametrize("make", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("batch_first", [False, True])
def test_an_rnn_over_each_nodes_own_steps(make, batch_first):
    def forward(model, data):
        steps = torch.stack([data.x, model.sage(data.x, data.edge_index)], int(batch_first))
        out, state = model.rnn(steps)
        return model.sage(out.sum(int(batch_first)) + state[0].view(-1, W), data.edge_index)

    model = Written(forward, sage=gnn.SAGEConv(W, W), rnn=make(W, W, batch_first=batch_first))
    assert_engines_agree(model, zoo.plain_graph(nodes=W, edges=12), index=[1])


def test_a_scripted_module_is_one_step():
    def forward(model, data):
        h = model.head(model.convs[0](data.x, data.edge_index))
        return model.convs[1](h, data.edge_index)

    heads = torch.jit.script(zoo.mlp()), zoo.mlp()
    assert_cut_alike(*(gs.PathExplainer(Written(forward, head=h), undirected()) for h in heads))


def test_features_may_pass_through_numpy_before_the_first_layer():
    def by_numpy(model, data):
        return stock(model, data.update({"x": torch.from_numpy(np.sin(data.x.numpy()))}))

    expected = gs.PathExplainer(Written(stock), undirected().apply(torch.sin, "x"))
    assert_cut_alike(gs.PathExplainer(Written(by_numpy), undirected()), expected)


@pytest.mark.parametrize("engine", ["traced", "unrolled"])
@pytest.mark.parametrize("kind", ["sage", "gin", "own", "hgt"])
def test_a_loop_on_every_node_is_a_stay(kind, engine):
    data = T.AddSelfLoops()(zoo.hetero_graph([zoo.CITES], nodes=6, edges=10))
    model = strong(zoo.Stack(data, "paper", kind, 2))
    ex, loops = gs.PathExplainer(model, data, "paper", engine=engine), torch.arange(6).expand(2, -1)
    assert ex.rank().run["edges"][zoo.CITES] == data.num_edges - 6
    with torch.no_grad():
        h = model.layer(1, model.layer(0, data.x_dict, {zoo.CITES: loops}), {zoo.CITES: loops})
    assert_same(ex.exclude(ex.paths()[0]), model.decode(h))


def test_a_graph_of_loops_alone_depends_on_no_neighbour():
    data = T.GCNNorm()(Data(x=torch.randn(30, W), edge_index=torch.zeros(2, 0, dtype=torch.long)))
    report = gs.explain(gnn.GCNConv(W, W, normalize=False), data, progress=False)
    assert "depend on no neighbour" in str(report)
    assert report.ranking.to_frame().empty


@pytest.mark.parametrize("aggr", ["mean", "max", "sum"])
def test_rgcn_follows_pygs_switch_to_one_reduction(aggr, monkeypatch):
    def segment_matmul(x, pointers, weights):
        return torch.cat(
            [part @ w for part, w in zip(x.split(pointers.diff().tolist()), weights, strict=True)]
        )

    library = SimpleNamespace(ops=SimpleNamespace(segment_matmul=segment_matmul))
    monkeypatch.setattr(sys.modules[gnn.RGCNConv.__module__], "pyg_lib", library)
    monkeypatch.setattr(torch_geometric.typing, "WITH_SEGMM", True)
    monkeypatch.setattr(torch_geometric.backend, "use_segment_matmul", True)
    data, names = zoo.plain_graph(edges=50), ["a", "b", "c"]
    data.edge_type = torch.arange(data.num_edges) % 3
    model = strong(zoo.Chain(lambda: gnn.RGCNConv(W, W, 3, aggr=aggr), 2, ["edge_type"]))
    ex = gs.PathExplainer(model, data, relation_names=names, engine="traced")
    for cut in [[], *zoo.random_sets(ex.paths(), 0)]:
        trees = oracles.flat_trees(
            lambda k, *star: model.convs[k](*star).tanh(), data.x, data, 2, cut, names
        )
        assert_same(ex.exclude(cut), trees, 1e-5)


class Adapted(nn.Linear):
    def forward(self, x):
        return super().forward(x) + x.sin()


@pytest.mark.parametrize("part", ["lin_l", "lin_r"])
def test_a_rule_declines_a_layer_whose_parts_were_replaced(part):
    model = zoo.Chain(lambda: gnn.SAGEConv(W, W), 2)
    for conv in model.convs:
        setattr(conv, part, Adapted(W, W))
    assert_engines_agree(strong(model), zoo.plain_graph())


def test_torchs_checks_of_sparse_tensors_may_be_on():
    data, model = zoo.plain_graph(nodes=300, edges=4000), strong(gnn.TransformerConv(W, 3, heads=2))
    with torch.sparse.check_sparse_tensor_invariants():
        found = gs.PathExplainer(model, data).exclude([])
        assert torch.sparse.check_sparse_tensor_invariants.is_enabled()
    assert_same(found, model(data.x, data.edge_index))

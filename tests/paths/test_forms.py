"""Models as PyG's examples shape them, explained unchanged."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

import gnnscope as gs
from tests.paths import oracles, zoo
from tests.paths.zoo import W, assert_engines_agree, assert_same, random_sets, strong

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse", "ignore:There exist node types")


class Homogeneous(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.conv1 = gnn.SAGEConv((-1, -1), W)
        self.conv2 = gnn.GATConv((-1, -1), W, add_self_loops=False)
        self.norm, self.lin, self.dropout = gnn.BatchNorm(W), gnn.Linear(-1, W), dropout

    def forward(self, x, edge_index):
        x = self.norm(self.conv1(x, edge_index)).relu()
        x = F.dropout(x, self.dropout, training=self.training)
        return self.conv2(x, edge_index) + self.lin(x)


def heterogeneous(data, **options):
    model = gnn.to_hetero(Homogeneous(**options), data.metadata(), aggr="mean")
    model(data.x_dict, data.edge_index_dict)
    return strong(model)


def test_to_hetero_with_lazy_layers_and_a_dict_output():
    data = zoo.hetero_graph(zoo.TANGLED)
    assert assert_engines_agree(heterogeneous(data), data, target="author").depth == 2


def test_dropout_frozen_by_to_hetero_is_switched_off():
    data = zoo.hetero_graph()
    random = heterogeneous(data, dropout=0.5)
    with pytest.warns(UserWarning, match="dropout"):
        ex = assert_engines_agree(random, data, target="author")
    model = heterogeneous(data)
    model.load_state_dict(random.state_dict())
    assert_same(ex.exclude([]), model(data.x_dict, data.edge_index_dict)["author"].detach())
    assert "dropout" in ex.rank().run["notes"][0]


class Writing(nn.Module):
    """Writes into `x_dict`, as PyG's HGT example did, and looks up featureless types."""

    def __init__(self, data, bare):
        super().__init__()
        self.bare, self.lin = bare, nn.Linear(W, W)
        self.terms = nn.Embedding(data["term"].num_nodes, W)
        self.convs = nn.ModuleList(gnn.HGTConv(W, W, data.metadata(), 2) for _ in range(3))

    def forward(self, x_dict, edge_index_dict, node_id_dict):
        for node_type, x in x_dict.items():
            x_dict[node_type] = self.lin(x).relu_()
        x_dict["term"] = self.terms.weight if self.bare else self.terms(node_id_dict["term"])
        for conv in self.convs:
            x_dict = conv(x_dict, edge_index_dict)
        return x_dict["author"]


def test_featureless_types_by_embedding_or_bare_parameter():
    data = zoo.hetero_graph(nodes=30, edges=70)
    data["term"].num_nodes = data["term"].num_nodes
    data["term"].node_id = torch.arange(len(data["term"].pop("x")))
    looked_up = assert_engines_agree(strong(Writing(data, False)), data, target="author")
    bare = gs.PathExplainer(strong(Writing(data, True)), data, "author")
    assert bare.engine == "traced"
    for cut in random_sets(bare.paths(), 0):
        assert_same(bare.exclude(cut), looked_up.exclude(cut))
    with pytest.raises(gs.RefusalError, match="parameter for each node"):
        gs.PathExplainer(strong(Writing(data, True)), data, "author", engine="unrolled")


@pytest.mark.parametrize("kind", ["sage", "hgt", "han", "gatv2"])
def test_source_only_types_empty_relations_and_types_without_nodes(kind):
    data = zoo.hetero_graph([zoo.PA, zoo.AP, zoo.PT, zoo.REVIEWS, zoo.PC, zoo.CITES])
    for relation in (zoo.REVIEWS, zoo.PC):
        data[relation].edge_index = data[relation].edge_index[:, :0]
    data["conference"].x = data["conference"].x[:0]
    model = strong(zoo.Stack(data, "author", kind, 2))
    ex = gs.PathExplainer(model, data, "author", engine="traced")
    endings = {str(path).removeprefix("author-[to]-paper") for path in ex.paths()}
    assert endings == {"", "-author", "-term", "-[cites]-paper"}
    assert torch.equal(ex.exclude([(zoo.REVIEWS,)]), ex.exclude([]))
    assert_same(ex.exclude([]), model(data).detach())
    if kind != "han":
        assert_engines_agree(model, data, target="author")


class HandWired(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(gnn.SAGEConv(W, W) for _ in range(4))

    def forward(self, x_dict, edge_index_dict):
        x, edges, convs = x_dict, edge_index_dict, self.convs
        terms = convs[0]((x["paper"], x["term"]), edges[zoo.TP]).tanh()
        papers = convs[1]((terms, x["paper"]), edges[zoo.PT])
        size = len(x["conference"]), len(papers)
        papers = papers + convs[2]((x["conference"], None), edges[zoo.PC], size=size)
        return convs[3].forward((papers.tanh(), x["author"]), edge_index=edges[zoo.AP])


def test_a_hand_wired_model_sees_only_its_own_paths():
    ex = assert_engines_agree(strong(HandWired()), zoo.hetero_graph(), target="author")
    assert [str(path).removeprefix("author-paper") for path in ex.paths()] == [
        "",
        "-term",
        "-conference",
        "-term-paper",
    ]


def test_two_relations_that_share_one_tensor_are_cut_apart():
    data = zoo.hetero_graph(zoo.TANGLED)
    data[zoo.REVIEWS].edge_index = data[zoo.AP].edge_index
    assert_engines_agree(strong(zoo.Stack(data, "author")), data, target="author")


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
@pytest.mark.parametrize("kind", ["sage", "gin", "gatv2", "own", "hgt"])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_adjacency(kind, layout, weighted):
    data = zoo.hetero_graph(zoo.TANGLED, edge_attr=weighted).coalesce()
    for store in data.edge_stores:
        store.pop("edge_attr", None)
    sparse = T.ToSparseTensor(layout=layout)(data)
    model = strong(zoo.Stack(data, "author", kind, 2))

    def forward(model, data):
        return model.decode(
            model.layer(1, model.layer(0, data.x_dict, adj := data.adj_t_dict), adj)
        )

    ex = assert_engines_agree(model, sparse, target="author", forward=forward)
    if not weighted:
        cut = ["author-[to]-paper-author", "author-[reviewed_by]-paper"]
        assert_same(ex.exclude(cut), gs.PathExplainer(model, data, "author").exclude(cut))


NAMES = ["likes", "knows", "owns", "unused"]


def flat_graph():
    data = zoo.plain_graph(edges=50, self_edges=True)
    data.edge_type = torch.randint(3, (data.num_edges,), generator=torch.Generator().manual_seed(1))
    return data


@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.RGCNConv(W, W, 4),
        lambda: gnn.RGCNConv(W, W, 4, num_bases=2, aggr="max"),
        lambda: gnn.RGCNConv(W, W, 4, num_blocks=2, root_weight=False),
        lambda: gnn.FastRGCNConv(W, W, 4, num_bases=2),
        lambda: gnn.RGATConv(W, W, 4),
        lambda: gnn.RGATConv(W, 3, 4, heads=2, attention_mechanism="within-relation"),
        lambda: gnn.FiLMConv(W, W, 4),
    ],
)
@pytest.mark.parametrize("engine", ["traced", "unrolled"])
def test_relational_layers_on_a_flat_graph(make, engine):
    data, model = flat_graph(), strong(zoo.Chain(make, reads=["edge_type"]))
    ex = gs.PathExplainer(model, data, index=[6, 2, 9], relation_names=NAMES, engine=engine)
    assert str(ex.paths()[0]) == "node-[likes]-node"

    def step(k, *star):
        return model.convs[k](*star).tanh()

    for cut in random_sets(ex.paths(), 0, largest=8):
        expected = oracles.flat_trees(step, data.x, data, 3, cut, NAMES)
        assert_same(ex.exclude(cut), expected[[6, 2, 9]], 1e-5)


@pytest.mark.parametrize("layer", [gnn.SAGEConv, gnn.GATConv, gnn.GATv2Conv])
def test_a_model_that_ignores_edge_type_is_still_cut_by_it(layer):
    data = zoo.plain_graph(edges=50)
    data.edge_type = torch.arange(data.num_edges) % 3
    assert_engines_agree(strong(zoo.Chain(lambda: layer(W, W), 2)), data)


class Featureless(nn.Module):
    def __init__(self, layer, nodes, relations, hidden=W, classes=W, bases=2):
        super().__init__()
        self.convs = nn.ModuleList(
            [layer(nodes, hidden, relations, bases), layer(hidden, classes, relations, bases)]
        )

    def forward(self, edge_index, edge_type):
        x = F.relu(self.convs[0](None, edge_index, edge_type))
        return F.log_softmax(self.convs[1](x, edge_index, edge_type), dim=1)


@pytest.mark.parametrize("layer", [gnn.RGCNConv, gnn.FastRGCNConv])
def test_featureless_rgcn_equals_one_hot_features(layer):
    data = flat_graph()
    model, one_hot = strong(Featureless(layer, data.num_nodes, 4)), torch.eye(data.num_nodes)
    data.num_nodes = len(data.pop("x"))
    ex = gs.PathExplainer(model, data, edge_names=NAMES)

    def step(k, *star):
        return model.convs[k](*star).log_softmax(1) if k else model.convs[k](*star).relu()

    for cut in random_sets(ex.paths(), 0):
        assert_same(ex.exclude(cut), oracles.flat_trees(step, one_hot, data, 2, cut, NAMES), 1e-5)


def test_aifb(data_root):
    stored = np.load(data_root / "Entities/aifb/graph.npz")
    tensors = {key: torch.from_numpy(stored[key]) for key in ("edge_index", "edge_type")}
    data = Data(**tensors, num_nodes=int(stored["num_nodes"]))
    model = strong(Featureless(gnn.FastRGCNConv, data.num_nodes, 90, 16, 4, 30), scale=0.2)
    ex = gs.PathExplainer(model, data, index=stored["test_idx"])
    frame = ex.rank().to_frame()
    assert len(frame) == len(ex.paths()) > 90
    first = next(path for path in ex.paths() if len(path) == 1)
    # One hop away, a cut at the last layer is the model's own run without those edges.
    kept = data.edge_type != int(first.edge_types[0][1])
    with torch.no_grad():
        hidden = model.convs[0](None, data.edge_index, data.edge_type).relu()
        own = model.convs[0](None, data.edge_index[:, kept], data.edge_type[kept]).relu()
        out = model.convs[1]((hidden, own), data.edge_index[:, kept], data.edge_type[kept])
    assert_same(ex.exclude(first), out.log_softmax(1)[stored["test_idx"]])


@pytest.mark.parametrize(
    "make",
    [
        lambda: gnn.GCN(W, W, 2, 3, cached=True),
        lambda: gnn.GraphSAGE(W, W, 2, 3, jk="max", norm="batch_norm", dropout=0.5),
        lambda: gnn.GAT(W, W, 2, 3, v2=True, heads=2, jk="lstm"),
        lambda: gnn.GIN(W, W, 2, 3, jk="cat", norm="graph_norm"),
        lambda: gnn.EdgeCNN(W, W, 2, 3),
        lambda: gnn.Sequential(
            "x, edge_index",
            [(gnn.GPSConv(W, gnn.SAGEConv(W, W)), "x, edge_index -> x") for _ in range(2)],
        ),
        lambda: gnn.PNA(
            W, W, 2, 3, aggregators=["std"], scalers=["amplification"], deg=torch.ones(4)
        ),
        lambda: gnn.Sequential(
            "x, edge_index", [(gnn.ChebConv(W, W, 2), "x, edge_index -> x") for _ in range(2)]
        ),
    ],
)
def test_pygs_own_node_classifiers_use_two_hops(make):
    data, model = zoo.plain_graph(), strong(make())
    expected = model(data.x, data.edge_index).detach()
    ex = gs.PathExplainer(model, data, engine="traced")
    assert_same(ex.exclude([]), expected)
    frame = ex.rank().to_frame()
    assert list(frame["path"]) == ["node-node-node", "node-node"]
    assert list(frame["reference"]) == [False, True]
    assert frame["output_change"].min() > 0


def test_a_model_that_multiplies_by_the_adjacency_itself():
    class ByHand(nn.Module):
        def forward(self, x, adj):
            return x + torch.spmm(adj, (x + torch.spmm(adj, x)).tanh())

    data = zoo.plain_graph(edge_attr=True)
    adj = torch.sparse_coo_tensor(data.edge_index.flip(0), data.edge_weight, (14, 14)).coalesce()
    ex = gs.PathExplainer(ByHand(), Data(x=data.x, adj_t=adj))
    assert_same(ex.exclude("node-node-node"), data.x + adj @ data.x.tanh())
    with pytest.raises(gs.RefusalError, match=r"sparse data\.adj_t"):
        gs.PathExplainer(ByHand(), Data(x=data.x, edge_index=data.edge_index, adj=adj))


@pytest.mark.parametrize(
    "device",
    ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.is_available()"))],
)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["sage", "hgt", "han", "gat", "gatv2", "transformer", "graph"])
def test_runs_on_the_models_device_and_in_its_precision(kind, dtype, device):
    data = zoo.hetero_graph(zoo.TANGLED, nodes=700, edges=2100, edge_attr=True)
    model = strong(zoo.Stack(data, "author", kind, 2))
    cut = ["author-[to]-paper-[cites]-paper"]
    expected = gs.PathExplainer(model, data, "author").exclude(cut)
    for engine in ["traced"] if kind == "han" else ["traced", "unrolled"]:
        ex = gs.PathExplainer(model.to(device, dtype), data, "author", engine=engine)
        found = ex.exclude(cut)
        assert (found.dtype, found.device.type) == (dtype, device)
        assert_same(found.float().cpu(), expected, max(1e-4, 16 * torch.finfo(dtype).eps))
        assert len(ex.search(2).to_frame()) > len(ex.rank().to_frame()) == 6
        assert ex.local(3).item == 3
    assert data["author"].x.dtype == torch.float32

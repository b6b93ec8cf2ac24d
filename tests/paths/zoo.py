"""Small random graphs, and models whose weights are large enough for a wrong cut to show."""

import random
import warnings

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data, HeteroData

import gnnscope as gs

WIDTH = 6
AP, PA = ("paper", "to", "author"), ("author", "to", "paper")
PT, TP = ("term", "to", "paper"), ("paper", "to", "term")
PC, CP = ("conference", "to", "paper"), ("paper", "to", "conference")
CITES, REVIEWS = ("paper", "cites", "paper"), ("paper", "reviewed_by", "author")
DBLP = [PA, AP, TP, CP, PT, PC]
TANGLED = [PA, AP, REVIEWS, CITES]


def hetero_graph(relations=DBLP, seed=0, nodes=9, edges=20, self_edges=False, edge_attr=False):
    """Has duplicate edges and isolated nodes, by chance."""
    generator = torch.Generator().manual_seed(seed)
    data = HeteroData()
    types = dict.fromkeys(end for relation in relations for end in relation[::2])
    for extra, node_type in enumerate(types):
        data[node_type].x = torch.randn(nodes + extra, WIDTH, generator=generator)
    for relation in relations:
        ends = [data[end].num_nodes for end in relation[::2]]
        index = torch.stack([torch.randint(n, (edges,), generator=generator) for n in ends])
        if relation[0] == relation[2]:
            index = index[:, index[0] != index[1]]
            loops = torch.arange(0, ends[0], 2).expand(2, -1)
            index = torch.cat([index, loops], dim=1) if self_edges else index
        data[relation].edge_index = index
        if edge_attr:
            data[relation].edge_attr = torch.randn(index.shape[1], WIDTH, generator=generator)
            data[relation].edge_weight = torch.rand(index.shape[1], generator=generator) + 0.5
    return data


def plain_graph(seed=0, nodes=14, edges=36, **options):
    relation = ("node", "to", "node")
    data = hetero_graph([relation], seed, nodes, edges, **options)
    return Data(x=data["node"].x, **data[relation].to_dict())


def strong(model, seed=0, scale=0.5):
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(scale * torch.randn(parameter.shape, generator=generator))
    return model.eval()


class Gated(gnn.MessagePassing):
    """A user's own layer."""

    def __init__(self):
        super().__init__(aggr="mean")
        self.gate, self.own = nn.Linear(2 * WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x, edge_index):
        x = (x, x) if isinstance(x, torch.Tensor) else x
        return self.propagate(edge_index, x=x) + self.own(x[1])

    def message(self, x_i, x_j):
        return self.gate(torch.cat([x_i, x_j], dim=1)).sigmoid() * x_j


def mlp():
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.Tanh())


W, HALF = WIDTH, WIDTH // 2
# By name: a layer for a relation (told whether its ends are of one type), and what else it reads.
CONVS = {
    "sage": (lambda same: gnn.SAGEConv(W, W), None),
    "sage-max": (lambda same: gnn.SAGEConv(W, W, "max", normalize=True, project=True), None),
    "sage-multi": (lambda same: gnn.SAGEConv(W, W, ["mean", "min"], root_weight=False), None),
    "gat": (lambda same: gnn.GATConv((W, W), HALF, 2, add_self_loops=same, residual=True), None),
    "gat-mean": (lambda same: gnn.GATConv(W, W, 2, concat=False, add_self_loops=False), None),
    "gat-edges": (lambda s: gnn.GATConv(W, W, edge_dim=W, add_self_loops=s), "edge_attr"),
    "gatv2": (lambda same: gnn.GATv2Conv(W, HALF, 2, add_self_loops=same), None),
    "gatv2-mean": (lambda s: gnn.GATv2Conv(W, W, 2, False, add_self_loops=s, residual=True), None),
    "graph": (lambda same: gnn.GraphConv(W, W, "mean"), "edge_weight"),
    "gin": (lambda same: gnn.GINConv(mlp(), train_eps=True), None),
    "gine": (lambda same: gnn.GINEConv(mlp()), "edge_attr"),
    "transformer": (lambda same: gnn.TransformerConv(W, HALF, 2, beta=True), None),
    "transformer-edges": (lambda same: gnn.TransformerConv(W, W, edge_dim=W), "edge_attr"),
    "own": (lambda same: Gated(), None),
}
KINDS = [*CONVS, "hgt"]


class Stack(nn.Module):
    """Layers of one kind, with the usual things between them."""

    def __init__(self, data, target, kind="sage", depth=3, glue="plain", aggr="sum", classes=3):
        super().__init__()
        self.target, self.glue = target, glue
        self.reads = CONVS.get(kind, (None, None))[1]
        self.convs = nn.ModuleList(_layer(data, kind, aggr) for _ in range(depth))
        norm = gnn.LayerNorm(W, mode="graph") if glue == "graph-norm" else nn.LayerNorm(W)
        self.norm = norm
        self.out = nn.Linear(W * (depth if glue == "jump" else 1), classes)

    def encode(self, x_dict):
        return dict(x_dict)

    def layer(self, k, h, edges, **extra):
        new = self.convs[k](h, edges, **extra)
        new = {t: value for t, value in new.items() if value is not None}
        if self.glue == "residual":
            new = {t: h[t] + F.gelu(value) for t, value in new.items()}
        elif self.glue == "in-place":
            for t, value in new.items():
                value += h[t]
                F.leaky_relu(value, 0.3, inplace=True).mul_(0.7)
        elif self.glue.endswith("norm"):
            new = {t: self.norm(value) for t, value in new.items()}
        else:
            new = {t: value.tanh() for t, value in new.items()}
        return h | new

    def decode(self, h):
        return self.out(h[self.target])

    def forward(self, data):
        extra = {f"{self.reads}_dict": data.collect(self.reads)} if self.reads else {}
        h, seen = data.x_dict, []
        for k in range(len(self.convs)):
            h = self.layer(k, h, data.edge_index_dict, **extra)
            seen.append(h[self.target])
        return self.out(torch.cat(seen, dim=-1)) if self.glue == "jump" else self.decode(h)


def _layer(data, kind, aggr):
    if kind in ("hgt", "han"):
        return (gnn.HGTConv if kind == "hgt" else gnn.HANConv)(W, W, data.metadata(), heads=2)
    with warnings.catch_warnings(action="ignore"):  # about types that receive nothing
        return gnn.HeteroConv({r: CONVS[kind][0](r[0] == r[2]) for r in data.edge_types}, aggr)


class Chain(nn.Module):
    """Layers over a plain graph."""

    def __init__(self, make, depth=3, reads=()):
        super().__init__()
        self.convs, self.reads = nn.ModuleList(make() for _ in range(depth)), reads

    def forward(self, data):
        x = data.x
        for conv in self.convs:
            x = conv(x, data.edge_index, *(data[name] for name in self.reads)).tanh()
        return x


def random_sets(paths, seed, count=6, largest=4):
    generator = random.Random(seed)
    sizes = [generator.randint(1, min(largest, len(paths))) for _ in range(count)]
    return [generator.sample(paths, size) for size in sizes]


def assert_same(actual, expected, tolerance=1e-4):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() <= tolerance * max(1, expected.abs().max())


def assert_engines_agree(model, data, **keywords):
    """Traced = unrolled on each path and some sets, where at least one cut plainly matters."""
    traced = gs.PathExplainer(model, data, engine="traced", **keywords)
    unrolled = gs.PathExplainer(model, data, engine="unrolled", **keywords)
    assert traced.depth == unrolled.depth
    paths, intact, moves = traced.paths(), unrolled.exclude([]), []
    for cut in [[], *([path] for path in paths[:12]), *random_sets(paths, 0)]:
        expected = unrolled.exclude(cut)
        assert_same(traced.exclude(cut), expected)
        moves.append(float((expected - intact).abs().max()))
    assert max(moves) > 1e-2
    return traced

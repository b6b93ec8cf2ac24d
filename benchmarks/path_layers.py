"""`rank` of every path against the model's own forward pass, across layers, depths and schemas."""

import torch
from torch import nn
from torch_geometric import nn as gnn

import gnnscope as gs
from benchmarks.path_search import random_graph
from benchmarks.timing import parser, seconds
from gnnscope.demo import datasets
from gnnscope.demo.hetero_models import HGT, LayeredModel, ResidualSAGE


def mlp():
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64))


LAYERS = {
    "GATConv": lambda: gnn.GATConv((64, 64), 32, 2, add_self_loops=False),
    "GATv2Conv": lambda: gnn.GATv2Conv(64, 32, 2, add_self_loops=False),
    "GINConv": lambda: gnn.GINConv(mlp()),
    "GraphConv": lambda: gnn.GraphConv(64, 64, "mean"),
    "TransformerConv": lambda: gnn.TransformerConv(64, 32, 2),
    "ResGatedGraphConv (no rule)": lambda: gnn.ResGatedGraphConv(64, 64),
}


class Residual(LayeredModel):
    layer = ResidualSAGE.layer


def cases(root):
    dblp = datasets.dblp(root)
    sizes = dblp.num_node_features, 4, "author"
    for name, make in LAYERS.items():
        convs = (gnn.HeteroConv({r: make() for r in dblp.edge_types}, "mean") for _ in range(4))
        yield f"DBLP, {name}", Residual(*sizes, 64, convs), dblp
    convs = (gnn.HANConv(64, 64, dblp.metadata(), 2) for _ in range(4))
    yield "DBLP, HANConv", Residual(*sizes, 64, convs), dblp
    wide = random_graph(12, 40, 2000, 4, seed=0, width=64)
    for kind in (HGT, ResidualSAGE):
        for depth in range(2, 7):
            yield (
                f"DBLP, {kind.__name__}, depth {depth}",
                kind(dblp.metadata(), *sizes, layers=depth),
                dblp,
            )
        model = kind(wide.metadata(), wide.num_node_features, 4, "t0")
        yield f"12 types, 40 relations, {kind.__name__}", model, wide


def compare(name, model, data):
    def rank():
        return gs.PathExplainer(model, data, model.target, engine="traced", progress=False).rank()

    paths, ours = len(rank().to_frame()), seconds(rank, 3)
    with torch.no_grad():
        forward = seconds(lambda: model(data.x_dict, data.edge_index_dict), 3)
    print(
        f"{name:42} {paths:4} paths {ours:6.2f} s {ours / forward:6.2f} forward passes "
        f"{ours / forward / paths:6.3f} a path",
        flush=True,
    )


if __name__ == "__main__":
    options = parser(__doc__).parse_args()
    torch.manual_seed(0)
    for name, model, data in cases(options.data_root):
        compare(name, model.to(options.device).eval(), data.to(options.device))

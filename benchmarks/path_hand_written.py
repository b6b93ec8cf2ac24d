"""`rank` on a hand-written GCN, beside `GCNConv` with the same weights, in forward passes."""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import scatter

import gnnscope as gs
from benchmarks.timing import parser, seconds


def stock(convs, data):
    h = data.x
    for conv in convs:
        h = conv(h, data.edge_index).relu()
    return h


def by_hand(convs, data):
    h, ((src, dst), norm) = data.x, gcn_norm(data.edge_index, num_nodes=data.num_nodes)
    for conv in convs:
        h = (scatter(norm[:, None] * conv.lin(h)[src], dst) + conv.bias).relu()
    return h


def compare(forward, convs, data):
    ours = seconds(
        lambda: gs.PathExplainer(
            convs, data, forward=forward, mode="regression", progress=False
        ).rank(),
        3,
    )
    with torch.no_grad():
        one_pass = seconds(lambda: forward(convs, data), 3)
    name = f"{forward.__name__}, {data.num_edges:,} edges"
    print(f"{name:28} {ours:6.2f} s {ours / one_pass:6.2f} forward passes", flush=True)


if __name__ == "__main__":
    device = parser(__doc__).parse_args().device
    torch.manual_seed(0)
    layers = nn.ModuleList(GCNConv(64, 64) for _ in range(3)).to(device)
    for nodes in (20_000, 200_000):
        graph = Data(torch.randn(nodes, 64), torch.randint(nodes, (2, 10 * nodes))).to(device)
        for function in (stock, by_hand):
            compare(function, layers, graph)

"""Rules for PyG's layers. Those that merge relations need one; the others gain speed by it."""

from collections.abc import Callable
from typing import Any

from torch_geometric import nn

from gnnscope.paths.engines.layers import attention, hgt, relational, sums

BUILT_IN: dict[type, Callable[..., Any]] = {
    nn.FastRGCNConv: relational.rgcn,
    nn.GATConv: attention.gat,
    nn.GCNConv: sums.gcn,
    nn.GINConv: sums.gin,
    nn.GraphConv: sums.graph_conv,
    nn.HANConv: attention.han,
    nn.HGTConv: hgt.hgt,
    nn.RGCNConv: relational.rgcn,
    nn.SAGEConv: sums.sage,
    nn.TransformerConv: attention.transformer,
}

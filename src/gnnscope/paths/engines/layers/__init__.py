"""Rules for PyG's layers. Those with several relations or hops need one; others gain speed."""

from collections.abc import Callable
from typing import Any

from torch_geometric import nn

from gnnscope.paths.engines.layers import attention, hgt, relational, spectral, sums

BUILT_IN: dict[type, Callable[..., Any]] = {
    nn.APPNP: spectral.appnp,
    nn.ARMAConv: spectral.arma,
    nn.ChebConv: spectral.cheb,
    nn.FastRGCNConv: relational.rgcn,
    nn.GATConv: attention.gat,
    nn.GATv2Conv: attention.gat_v2,
    nn.GCNConv: spectral.gcn,
    nn.GINConv: sums.gin,
    nn.GPSConv: attention.gps,
    nn.GraphConv: sums.graph_conv,
    nn.HANConv: attention.han,
    nn.HGTConv: hgt.hgt,
    nn.MixHopConv: spectral.mix_hop,
    nn.RGCNConv: relational.rgcn,
    nn.SAGEConv: sums.sage,
    nn.SGConv: spectral.sg,
    nn.SSGConv: spectral.ssg,
    nn.TAGConv: spectral.tag,
    nn.TransformerConv: attention.transformer,
}

"""Every layer, aggregation and norm in PyG, as a step from node features to node features."""

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.nn import aggr

W = 4
DEGREES = torch.tensor([1, 3, 4, 2, 1])


class Step(nn.Module):
    """`call(layer, x, data)`, brought back to the width `W`."""

    def __init__(self, layer, call=lambda layer, x, d: layer(x, d.edge_index)):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x, data):
        out = self.call(self.layer, x, data).flatten(1).to(x.dtype)
        return (x + out.repeat(1, W).unflatten(1, (-1, W)).mean(1)).tanh()


def reading(*names):
    return lambda layer, x, d: layer(x, d.edge_index, *(d[name] for name in names))


def mlp(inputs, outputs=W):
    return nn.Sequential(nn.Linear(inputs, W), nn.Tanh(), nn.Linear(W, outputs))


def by_type(layer, x, d):
    return layer({"n": x}, {("n", "to", "n"): d.edge_index})["n"]


def signed(layer, x, d):
    return layer(x, d.edge_index[:, d.edge_type == 0], d.edge_index[:, d.edge_type == 1])


def with_pos(layer, x, d):
    return layer(x, d.pos, d.edge_index)


def with_start(layer, x, d):
    return layer(x, d.pos.repeat(1, 2)[:, :W], d.edge_index)


ATTR, WEIGHT, TYPE = reading("edge_attr"), reading("edge_weight"), reading("edge_type")
META = ["n"], [("n", "to", "n")]
PNA = {"aggregators": ["mean", "std", "max"], "scalers": ["identity", "amplification"]}

# Each maker gives the arguments of `Step`. After a dash comes a variant's name.
ONE_HOP = {
    "AGNNConv": lambda: [gnn.AGNNConv()],
    "AntiSymmetricConv": lambda: [gnn.AntiSymmetricConv(W)],
    "CGConv": lambda: [gnn.CGConv(W, 2, batch_norm=True), ATTR],
    "ClusterGCNConv": lambda: [gnn.ClusterGCNConv(W, W, diag_lambda=0.5)],
    "DNAConv": lambda: [
        gnn.DNAConv(W, 2, 2),
        lambda c, x, d: c(torch.stack([x, -x], 1), d.edge_index),
    ],
    "EdgeConv": lambda: [gnn.EdgeConv(mlp(2 * W))],
    "EGConv": lambda: [gnn.EGConv(W, W, ["symnorm", "mean", "std"], 2, 2)],
    "FAConv": lambda: [gnn.FAConv(W), with_start],
    "FastRGCNConv": lambda: [gnn.FastRGCNConv(W, W, 2, num_blocks=2), TYPE],
    "FeaStConv": lambda: [gnn.FeaStConv(W, W, 2)],
    "FeaStConv-no-loops": lambda: [gnn.FeaStConv(W, W, 2, add_self_loops=False)],
    "FiLMConv": lambda: [gnn.FiLMConv(W, W, 2), TYPE],
    "GATConv": lambda: [gnn.GATConv(W, 2, 2)],
    "GATConv-edges": lambda: [gnn.GATConv(W, 2, 2, edge_dim=2), ATTR],
    "GATConv-weights": lambda: [
        gnn.GATConv(W, W),
        lambda c, x, d: c(x, d.edge_index, return_attention_weights=True)[0],
    ],
    "GATv2Conv": lambda: [gnn.GATv2Conv(W, 2, 2, share_weights=True)],
    "GATv2Conv-edges": lambda: [gnn.GATv2Conv(W, 2, 2, edge_dim=2, fill_value="max"), ATTR],
    "GCN2Conv": lambda: [gnn.GCN2Conv(W, 0.2, 0.5, 1, shared_weights=False), with_start],
    "GCNConv": lambda: [gnn.GCNConv(W, W, improved=True), WEIGHT],
    "GCNConv-mean": lambda: [gnn.GCNConv(W, W, aggr="mean")],
    "GCNConv-time": lambda: [
        gnn.GCNConv(W, W),
        lambda c, x, d: c(torch.stack([x, x * x]), d.edge_index).transpose(0, 1),
    ],
    "GENConv": lambda: [gnn.GENConv(W, W, msg_norm=True, edge_dim=2), ATTR],
    "GeneralConv": lambda: [gnn.GeneralConv(W, W, 2, heads=2, attention=True), ATTR],
    "GeneralConv-both": lambda: [gnn.GeneralConv(W, W, directed_msg=False)],
    "GINConv": lambda: [gnn.GINConv(mlp(W), 0.3)],
    "GINEConv": lambda: [gnn.GINEConv(mlp(W), edge_dim=2), ATTR],
    "GMMConv": lambda: [gnn.GMMConv(W, W, 2, 3), ATTR],
    "GMMConv-separate": lambda: [gnn.GMMConv(W, W, 2, 3, separate_gaussians=True), ATTR],
    "GraphConv": lambda: [gnn.GraphConv(W, W, "max"), WEIGHT],
    "HEATConv": lambda: [
        gnn.HEATConv(W, W, 2, 2, 2, 2, 2),
        reading("node_type", "edge_type", "edge_attr"),
    ],
    "HeteroConv": lambda: [gnn.HeteroConv({META[1][0]: gnn.SAGEConv(W, W)}), by_type],
    "HGTConv": lambda: [gnn.HGTConv(W, W, META, 2), by_type],
    "LEConv": lambda: [gnn.LEConv(W, W), WEIGHT],
    "LGConv": lambda: [gnn.LGConv(), WEIGHT],
    "MFConv": lambda: [gnn.MFConv(W, W, 4)],
    "NNConv": lambda: [gnn.NNConv(W, W, mlp(2, W * W)), ATTR],
    "PDNConv": lambda: [gnn.PDNConv(W, W, 2, 3), ATTR],
    "PNAConv": lambda: [gnn.PNAConv(W, W, **PNA, deg=DEGREES, edge_dim=2, towers=2), ATTR],
    "PointGNNConv": lambda: [gnn.PointGNNConv(mlp(W, 3), mlp(W + 3), mlp(W)), with_pos],
    "PointNetConv": lambda: [gnn.PointNetConv(mlp(W + 3), mlp(W)), with_pos],
    "PointTransformerConv": lambda: [gnn.PointTransformerConv(W, W), with_pos],
    "PPFConv": lambda: [gnn.PPFConv(mlp(W + 4)), lambda c, x, d: c(x, d.pos, -d.pos, d.edge_index)],
    "ResGatedGraphConv": lambda: [gnn.ResGatedGraphConv(W, W, edge_dim=2), ATTR],
    "RGATConv": lambda: [gnn.RGATConv(W, W, 2, mod="scaled"), TYPE],
    "RGATConv-within": lambda: [
        gnn.RGATConv(W, W, 2, attention_mechanism="within-relation", mod="f-additive"),
        TYPE,
    ],
    "RGCNConv": lambda: [gnn.RGCNConv(W, W, 2), TYPE],
    "RGCNConv-min": lambda: [gnn.RGCNConv(W, W, 2, aggr="min"), TYPE],
    "SAGEConv": lambda: [gnn.SAGEConv(W, W, project=True)],
    "SignedConv": lambda: [gnn.SignedConv(W, W, True), signed],
    "SimpleConv": lambda: [gnn.SimpleConv("mean", "self_loop"), WEIGHT],
    "SuperGATConv": lambda: [gnn.SuperGATConv(W, W)],
    "TransformerConv": lambda: [gnn.TransformerConv(W, 2, 2, edge_dim=2, beta=True), ATTR],
    "WLConvContinuous": lambda: [gnn.WLConvContinuous(), WEIGHT],
}
AGGREGATIONS = {
    "AttentionalAggregation": lambda: aggr.AttentionalAggregation(mlp(W, 1), mlp(W)),
    "DeepSetsAggregation": lambda: aggr.DeepSetsAggregation(mlp(W), mlp(W)),
    "DegreeScalerAggregation": lambda: aggr.DegreeScalerAggregation("sum", "attenuation", DEGREES),
    "GraphMultisetTransformer": lambda: aggr.GraphMultisetTransformer(W, 2),
    "GRUAggregation": lambda: aggr.GRUAggregation(W, W),
    "LCMAggregation": lambda: aggr.LCMAggregation(W, W),
    "LSTMAggregation": lambda: aggr.LSTMAggregation(W, W),
    "MaxAggregation": aggr.MaxAggregation,
    "MeanAggregation": aggr.MeanAggregation,
    "MedianAggregation": aggr.MedianAggregation,
    "MinAggregation": aggr.MinAggregation,
    "MLPAggregation": lambda: aggr.MLPAggregation(W, W, 3, num_layers=1),
    "MulAggregation": aggr.MulAggregation,
    "MultiAggregation": lambda: aggr.MultiAggregation(["mean", "var", "median"]),
    "MultiAggregation-attn": lambda: aggr.MultiAggregation(
        ["sum", "max"],
        mode="attn",
        mode_kwargs={"in_channels": W, "out_channels": W, "num_heads": 2},
    ),
    "PatchTransformerAggregation": lambda: aggr.PatchTransformerAggregation(W, W, 2, W),
    "PowerMeanAggregation": lambda: aggr.PowerMeanAggregation(2.0),
    "QuantileAggregation": lambda: aggr.QuantileAggregation([0.25, 0.75]),
    "Set2Set": lambda: aggr.Set2Set(W, 2),
    "SetTransformerAggregation": lambda: aggr.SetTransformerAggregation(W),
    "SoftmaxAggregation": lambda: aggr.SoftmaxAggregation(learn=True),
    "SortAggregation": lambda: aggr.SortAggregation(2),
    "StdAggregation": aggr.StdAggregation,
    "SumAggregation": aggr.SumAggregation,
    "VarAggregation": aggr.VarAggregation,
    "VariancePreservingAggregation": aggr.VariancePreservingAggregation,
}
ONE_HOP |= {name: lambda a=make: [gnn.SimpleConv(a())] for name, make in AGGREGATIONS.items()}

# These hold a statistic over all nodes, and are only ever called on the whole graph.
WHOLE = {
    "GPSConv": lambda: [gnn.GPSConv(W, gnn.SAGEConv(W, W))],
    "GPSConv-batch": lambda: [gnn.GPSConv(W, gnn.GCNConv(W, W)), reading("group")],
    "HANConv": lambda: [gnn.HANConv(W, W, META, 2), by_type],
}
NORMS = {
    "BatchNorm": lambda: [gnn.BatchNorm(W), lambda n, x, d: n(x)],
    "BatchNorm-no-statistics": lambda: [
        gnn.BatchNorm(W, track_running_stats=False),
        lambda n, x, d: n(x),
    ],
    "DiffGroupNorm": lambda: [gnn.DiffGroupNorm(W, 3, 0.5), lambda n, x, d: n(x)],
    "HeteroBatchNorm": lambda: [gnn.HeteroBatchNorm(W, 2), lambda n, x, d: n(x, d.node_type)],
    "HeteroLayerNorm": lambda: [gnn.HeteroLayerNorm(W, 2), lambda n, x, d: n(x, d.node_type)],
    "MessageNorm": lambda: [gnn.MessageNorm(), lambda n, x, d: n(x, x.sin())],
}
for norm in (
    "GraphNorm",
    "InstanceNorm",
    "LayerNorm",
    "GraphSizeNorm",
    "PairNorm",
    "MeanSubtractionNorm",
):
    width = [W] * (norm in ("GraphNorm", "InstanceNorm", "LayerNorm"))
    make = lambda norm=norm, width=width: getattr(gnn, norm)(*width)  # noqa: E731
    NORMS[norm] = lambda make=make: [make(), lambda n, x, d: n(x)]
    NORMS[f"{norm}-batch"] = lambda make=make: [make(), lambda n, x, d: n(x, d.group)]

# `test_spectral` holds these against their own code, at every distance.
SPECTRAL = ["APPNP", "ARMAConv", "ChebConv", "MixHopConv", "SGConv", "SSGConv", "TAGConv"]
SEVERAL_HOPS = {"GatedGraphConv": lambda: [gnn.GatedGraphConv(W, 2), WEIGHT]}
REFUSED = {
    "DirGNNConv": lambda: [gnn.DirGNNConv(gnn.SAGEConv(W, W))],
    "EquilibriumAggregation": lambda: [gnn.SimpleConv(aggr.EquilibriumAggregation(W, W, [W]))],
    "HypergraphConv": lambda: [gnn.HypergraphConv(W, W)],
    "WLConv": lambda: [gnn.WLConv(), lambda c, x, d: c(d.node_type, d.edge_index)[:, None]],
}
# These need a compiled extension or a GPU to run at all, or a mesh in place of a graph.
NOT_RUN = """CuGraphGATConv CuGraphRGCNConv CuGraphSAGEConv DynamicEdgeConv FusedGATConv GravNetConv
MeshCNNConv PANConv SplineConv XConv""".split()  # noqa: SIM905

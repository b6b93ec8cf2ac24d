"""The graph classifiers of the GraphEx paper (appendix B)."""

from itertools import pairwise

from torch import Tensor, nn
from torch_geometric.nn import GCNConv, NNConv, global_mean_pool


class GCN(nn.Module):
    """GCN layers with ReLU, mean pooling and a linear layer."""

    def __init__(self, in_channels: int, out_channels: int, hidden: int = 64, layers: int = 3):
        super().__init__()
        widths = [in_channels] + [hidden] * layers
        self.convs = nn.ModuleList(GCNConv(a, b) for a, b in pairwise(widths))
        self.lin = nn.Linear(hidden, out_channels)

    def forward(self, x: Tensor, edge_index: Tensor, batch: Tensor) -> Tensor:
        for conv in self.convs:
            x = conv(x, edge_index).relu()
        return self.lin(global_mean_pool(x, batch))


class NNConvNet(nn.Module):
    """One NNConv layer, which reads edge features, mean pooling and a linear layer."""

    def __init__(self, in_channels: int, edge_channels: int, out_channels: int, hidden: int = 64):
        super().__init__()
        self.conv = NNConv(in_channels, hidden, nn.Linear(edge_channels, in_channels * hidden))
        self.lin = nn.Linear(hidden, out_channels)

    def forward(self, x: Tensor, edge_index: Tensor, edge_attr: Tensor, batch: Tensor) -> Tensor:
        return self.lin(global_mean_pool(self.conv(x, edge_index, edge_attr).relu(), batch))

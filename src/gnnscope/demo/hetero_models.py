"""Node classifiers for heterogeneous graphs, shaped like PyG's examples."""

from collections.abc import Iterable

from torch import Tensor, nn
from torch_geometric.nn import GATConv, HeteroConv, HGTConv, SAGEConv

EdgeType = tuple[str, str, str]
Metadata = tuple[list[str], list[EdgeType]]
Nodes = dict[str, Tensor]
Edges = dict[EdgeType, Tensor]


class LayeredModel(nn.Module):
    """A linear layer with ReLU for each node type, then `convs`, then a linear layer.

    The three stages are methods, so that a reference algorithm can run them one at a time.
    """

    def __init__(
        self,
        in_channels: dict[str, int],
        out_channels: int,
        target: str,
        hidden: int,
        convs: Iterable[nn.Module],
    ) -> None:
        super().__init__()
        self.target = target
        self.lin_dict = nn.ModuleDict({t: nn.Linear(n, hidden) for t, n in in_channels.items()})
        self.convs = nn.ModuleList(convs)
        self.lin = nn.Linear(hidden, out_channels)

    def encode(self, x_dict: Nodes) -> Nodes:
        return {node_type: self.lin_dict[node_type](x).relu() for node_type, x in x_dict.items()}

    def layer(self, k: int, h_dict: Nodes, edge_index_dict: Edges) -> Nodes:
        """Layer `k`, counted from 0."""
        return self.convs[k](h_dict, edge_index_dict)

    def decode(self, h_dict: Nodes) -> Tensor:
        return self.lin(h_dict[self.target])

    def embed(self, x_dict: Nodes, edge_index_dict: Edges) -> Nodes:
        h_dict = self.encode(x_dict)
        for k in range(len(self.convs)):
            h_dict = self.layer(k, h_dict, edge_index_dict)
        return h_dict

    def forward(self, x_dict: Nodes, edge_index_dict: Edges) -> Tensor:
        return self.decode(self.embed(x_dict, edge_index_dict))


class HGT(LayeredModel):
    """The heterogeneous graph transformer that the path-exclusion paper explains."""

    def __init__(
        self,
        metadata: Metadata,
        in_channels: dict[str, int],
        out_channels: int,
        target: str,
        hidden: int = 64,
        heads: int = 2,
        layers: int = 4,
    ) -> None:
        convs = (HGTConv(hidden, hidden, metadata, heads) for _ in range(layers))
        super().__init__(in_channels, out_channels, target, hidden, convs)


class Residual(LayeredModel):
    """One `new_conv` for each relation and layer, with `h = h + relu(conv(h))`."""

    @staticmethod
    def new_conv(width: int) -> nn.Module:
        raise NotImplementedError

    def __init__(
        self,
        metadata: Metadata,
        in_channels: dict[str, int],
        out_channels: int,
        target: str,
        hidden: int = 64,
        layers: int = 4,
    ) -> None:
        convs = (
            HeteroConv({relation: self.new_conv(hidden) for relation in metadata[1]})
            for _ in range(layers)
        )
        super().__init__(in_channels, out_channels, target, hidden, convs)

    def layer(self, k: int, h_dict: Nodes, edge_index_dict: Edges) -> Nodes:
        update = self.convs[k](h_dict, edge_index_dict)
        return {t: h + update[t].relu() if t in update else h for t, h in h_dict.items()}


class ResidualSAGE(Residual):
    @staticmethod
    def new_conv(width: int) -> nn.Module:
        return SAGEConv(width, width)


class ResidualGAT(Residual):
    @staticmethod
    def new_conv(width: int) -> nn.Module:
        return GATConv((width, width), width // 2, heads=2, add_self_loops=False)

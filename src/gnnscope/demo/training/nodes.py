"""Making and training node classifiers for heterogeneous graphs."""

from collections.abc import Callable, Iterator

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.utils import dropout_edge

from gnnscope.demo.hetero_models import HGT, LayeredModel
from gnnscope.demo.training.loop import fit, seeded


def new_node_classifier(
    data: HeteroData, target: str, kind: Callable[..., LayeredModel] = HGT, seed: int = 0
) -> LayeredModel:
    """An untrained `HGT` or `ResidualSAGE` that fits `data`."""
    with seeded(seed):
        return kind(data.metadata(), data.num_node_features, int(data[target].y.max()) + 1, target)


def train_node_classifier(
    model: LayeredModel,
    data: HeteroData,
    epochs: int = 100,
    seed: int = 0,
    progress: bool = False,
    drop_edges: float = 0.0,
) -> nn.Module:
    """Train `model` in place on its target's `train_mask`, and return it in eval mode.

    `drop_edges` is the share of edges to leave out at random in each epoch.
    """
    nodes = data[model.target]

    def losses() -> Iterator[Tensor]:
        edges = {
            kind: dropout_edge(index, drop_edges)[0] for kind, index in data.edge_index_dict.items()
        }
        scores = model(data.x_dict, edges)
        yield F.cross_entropy(scores[nodes.train_mask], nodes.y[nodes.train_mask])

    return fit(model, losses, 0.005, epochs, seed, progress)

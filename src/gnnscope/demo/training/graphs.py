"""Making and training graph classifiers."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data

from gnnscope.demo.graph_models import GCN, NNConvNet
from gnnscope.demo.training.loop import fit, seeded
from gnnscope.model.signature import call_by_name


def new_gcn(graphs: Sequence[Data], seed: int = 0) -> GCN:
    with seeded(seed):
        model = GCN(graphs[0].num_node_features, _count_classes(graphs))
    if all((graph.x == graphs[0].x[0]).all() for graph in graphs):
        _centre(model, Batch.from_data_list(list(graphs[:200])))
    return model


@torch.no_grad()
def _centre(model: GCN, batch: Batch) -> None:
    """With constant features each ReLU is on for all nodes or for none, and training can stall."""
    x = batch.x.float()
    for conv in model.convs:
        x = conv(x, batch.edge_index)
        conv.bias -= x.mean(0)
        x = (x - x.mean(0)).relu()


def new_nnconv(graphs: Sequence[Data], seed: int = 0) -> NNConvNet:
    with seeded(seed):
        first = graphs[0]
        return NNConvNet(first.num_node_features, first.num_edge_features, _count_classes(graphs))


def train_graph_classifier(
    model: nn.Module,
    graphs: Sequence[Data],
    epochs: int = 200,
    seed: int = 0,
    batch_size: int = 64,
    progress: bool = False,
) -> nn.Module:
    """Train `model` in place on all of `graphs`, and return it in eval mode."""
    call = call_by_name(model)
    order = torch.randperm(len(graphs), generator=torch.Generator().manual_seed(seed))
    batches = [
        Batch.from_data_list([graphs[i] for i in ids.tolist()]) for ids in order.split(batch_size)
    ]

    def losses() -> Iterator[Tensor]:
        for i in torch.randperm(len(batches)).tolist():
            yield F.cross_entropy(call(model, batches[i]), batches[i].y.view(-1).long())

    return fit(model, losses, 0.01, epochs, seed, progress)


def _count_classes(graphs: Sequence[Data]) -> int:
    return max(int(graph.y) for graph in graphs) + 1

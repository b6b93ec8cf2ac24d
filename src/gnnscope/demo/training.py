"""Seeded training of the reference models. The caller's random state is left alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.utils import dropout_edge
from tqdm.auto import tqdm

from gnnscope.demo.graph_models import GCN, NNConvNet
from gnnscope.demo.hetero_models import HGT, LayeredModel
from gnnscope.model.signature import call_by_name


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def new_gcn(graphs: Sequence[Data], seed: int = 0) -> GCN:
    with seeded(seed):
        return GCN(graphs[0].num_node_features, _count_classes(graphs))


def new_nnconv(graphs: Sequence[Data], seed: int = 0) -> NNConvNet:
    with seeded(seed):
        first = graphs[0]
        return NNConvNet(first.num_node_features, first.num_edge_features, _count_classes(graphs))


def new_node_classifier(
    data: HeteroData, target: str, kind: Callable[..., LayeredModel] = HGT, seed: int = 0
) -> LayeredModel:
    """An untrained `HGT` or `ResidualSAGE` that fits `data`."""
    with seeded(seed):
        return kind(data.metadata(), data.num_node_features, int(data[target].y.max()) + 1, target)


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

    return _fit(model, losses, 0.01, epochs, seed, progress)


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

    return _fit(model, losses, 0.005, epochs, seed, progress)


def _fit(
    model: nn.Module,
    epoch_losses: Callable[[], Iterable[Tensor]],
    rate: float,
    epochs: int,
    seed: int,
    progress: bool,
) -> nn.Module:
    optimizer = torch.optim.Adam(model.train().parameters(), rate, foreach=True)
    # A falling rate lets the last epochs settle, so that no seed ends on a spike of the loss.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda epoch: min(1.0, 3 * (1 - epoch / max(epochs, 1)))
    )
    title = f"Training {type(model).__name__}"
    with seeded(seed), torch.enable_grad():
        for _ in tqdm(range(epochs), title, unit="epoch", leave=False, disable=not progress):
            for loss in epoch_losses():
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
                optimizer.step()
                optimizer.zero_grad()
            schedule.step()
    return model.eval()


def _count_classes(graphs: Sequence[Data]) -> int:
    return max(int(graph.y) for graph in graphs) + 1

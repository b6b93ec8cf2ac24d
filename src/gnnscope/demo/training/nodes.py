"""Making and training node classifiers for heterogeneous graphs."""

from collections.abc import Callable, Iterator

import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.data import HeteroData
from torch_geometric.utils import dropout_edge

from gnnscope.demo.hetero_models import HGT, LayeredModel
from gnnscope.demo.training.loop import fit, seeded
from gnnscope.demo.training.trimming import trimmed_scores
from gnnscope.demo.training.words import sparse_if_words, word_dropout

# For DBLP and IMDB, chosen on validation accuracy. With 400 labels, a model that sees all of a
# node's words learns them by heart and makes little use of the graph.
REAL_RECIPE = {
    "epochs": 100,
    "drop_edges": 0.5,
    "drop_words": 0.8,
    "dropout": 0.2,
    "label_smoothing": 0.1,
}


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
    drop_words: float = 0.0,
    dropout: float = 0.0,
    label_smoothing: float = 0.0,
    after_epoch: Callable[[int], object] | None = None,
) -> nn.Module:
    """Train `model` in place on its target's `train_mask`, and return it in eval mode.

    Each epoch leaves out at random the share `drop_edges` of the edges, `drop_words` of the
    entries of bag-of-words features, and `dropout` of each layer's input.
    """
    mask, labels = data[model.target].train_mask, data[model.target].y
    features = {t: sparse_if_words(x) for t, x in data.x_dict.items()}

    def losses() -> Iterator[Tensor]:
        edges = {r: dropout_edge(index, drop_edges)[0] for r, index in data.edge_index_dict.items()}
        x_dict = {t: word_dropout(x, drop_words) for t, x in features.items()}
        scores = trimmed_scores(model, x_dict, edges, mask, dropout)
        yield F.cross_entropy(scores, labels[mask], label_smoothing=label_smoothing)

    return fit(model, losses, 0.005, epochs, seed, progress, after_epoch=after_epoch)

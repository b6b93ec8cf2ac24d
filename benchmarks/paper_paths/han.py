"""A one-layer HAN on meta-path graphs that are too full to list as edges.

It has `HANConv`'s parameters and computes its function, from dense masks and only for the rows
asked for. Semantic attention is a mean over those rows.
"""

from functools import reduce
from operator import matmul

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.nn import HANConv
from torch_geometric.nn.conv.han_conv import group
from torch_geometric.utils import to_scipy_sparse_matrix

from gnnscope.demo.training.loop import fit
from gnnscope.demo.training.words import sparse_if_words, word_dropout

RECIPE = {"epochs": 50, "drop_words": 0.8}


def reach(data, edge_types):
    """`reach[i, j]` is 1 if the path leads outward from node `i` to node `j`."""

    def step(edge_type):
        senders, receivers = (data[edge_type[end]].num_nodes for end in (0, 2))
        square = to_scipy_sparse_matrix(
            data[edge_type].edge_index.flip(0), num_nodes=max(senders, receivers)
        )
        return square.tocsr()[:receivers, :senders].astype(bool)

    return torch.from_numpy(reduce(matmul, map(step, edge_types)).toarray()).float()


class HAN(nn.Module):
    def __init__(self, in_channels, classes, paths, hidden=64, heads=8):
        super().__init__()
        self.paths = list(paths)
        metadata = ["node"], [("node", path, "node") for path in self.paths]
        self.conv = HANConv(in_channels, hidden, metadata, heads)
        self.lin = nn.Linear(hidden, classes)

    def forward(self, x, masks, rows):
        """`masks[path]` holds these `rows` of the path's `reach`."""
        conv = self.conv
        h = conv.proj["node"](x).view(len(x), conv.heads, -1).transpose(0, 1)
        by_path = []
        for path in self.paths:
            sending = (h * conv.lin_src[f"node__{path}__node"].transpose(0, 1)).sum(-1)
            receiving = (h[:, rows] * conv.lin_dst[f"node__{path}__node"].transpose(0, 1)).sum(-1)
            heads = zip(h, sending, receiving, strict=True)
            attended = [_attend(masks[path], *head, conv.negative_slope) for head in heads]
            by_path.append(torch.cat(attended, dim=1).relu())
        return self.lin(group(by_path, conv.q, conv.k_lin)[0])


def _attend(mask, values, sending, receiving, slope):
    """The mean of `values` in each row of `mask`, weighted by exp(leaky_relu(s + r)).

    On either side of the kink that weight is a sender's factor times a receiver's, so each side is
    one product with a constant matrix, and autograd holds no weight for each pair.
    """
    with torch.no_grad():
        above = (sending + receiving[:, None]).gt_(0).mul_(mask)
        below = mask - above
    values = F.pad(values, (0, 1), value=1.0)  # the last column sums the weights
    sums = sum(
        (scale * receiving).exp()[:, None] * (side @ ((scale * sending).exp()[:, None] * values))
        for side, scale in ((above, 1.0), (below, slope))
    )
    return sums[:, :-1] / torch.where(sums[:, -1:] > 0, sums[:, -1:], 1.0)


def train_han(model, nodes, masks, epochs, drop_words, seed):
    rows, x = nodes.train_mask, sparse_if_words(nodes.x)
    masks = {path: masks[path][rows] for path in model.paths}

    def losses():
        yield F.cross_entropy(model(word_dropout(x, drop_words), masks, rows), nodes.y[rows])

    return fit(model, losses, 0.005, epochs, seed, progress=False)

"""A training pass that computes only what the labelled nodes read."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import index_to_mask

from gnnscope.demo.hetero_models import Edges, LayeredModel, Nodes


def trimmed_scores(
    model: LayeredModel, x_dict: Nodes, edges: Edges, nodes: Tensor, dropout: float = 0.0
) -> Tensor:
    """`model(x_dict, edges)[nodes]` for a mask `nodes`, with `dropout` before each layer.

    Each layer gets only the nodes and edges that the next one needs. That is exact for layers in
    which a node reads just itself and its senders.
    """
    needed = {t: nodes.new_zeros(len(x)) for t, x in x_dict.items()} | {model.target: nodes}
    steps = []
    for _ in model.convs:
        kept = {r: index[:, needed[r[2]][index[1]]] for r, index in edges.items()}
        read = dict(needed)
        for (sender, _, _), index in kept.items():
            read[sender] = read[sender] | index_to_mask(index[0], len(read[sender]))
        steps.append((_renumbered(kept, read), {t: needed[t][read[t]] for t in read}))
        needed = read

    h_dict = _rows(model.encode(x_dict), needed)
    for k, (kept, passed_on) in enumerate(reversed(steps)):
        h_dict = {t: F.dropout(h, dropout) for t, h in h_dict.items()}
        h_dict = _rows(model.layer(k, h_dict, kept), passed_on)
    return model.decode(h_dict)


def _renumbered(edges: Edges, masks: Nodes) -> Edges:
    place = {t: mask.cumsum(0) - 1 for t, mask in masks.items()}
    return {r: torch.stack([place[r[0]][i[0]], place[r[2]][i[1]]]) for r, i in edges.items()}


def _rows(h_dict: Nodes, masks: Nodes) -> Nodes:
    return {t: h.index_select(0, masks[t].nonzero().view(-1)) for t, h in h_dict.items()}

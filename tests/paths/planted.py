"""Models with hand-set weights, which read exactly the paths that they are given."""

import torch
from torch import nn
from torch_geometric import nn as gnn


class Reader(nn.Module):
    """Averages the first feature along each path. `combine` turns these readings into scores."""

    def __init__(self, paths, combine, pool=None):
        super().__init__()
        self.paths, self.combine, self.pool = paths, combine, pool
        self.hop = gnn.SimpleConv("mean")

    def read(self, data, path):
        h = data[path[-1][0]].x[:, :1]
        for relation in reversed(path):
            h = self.hop((h, data[relation[2]].x[:, :1]), data[relation].edge_index)
        return h

    def forward(self, data):
        readings = [self.read(data, path) for path in self.paths]
        return self.combine(*readings, *([data] if self.pool else []))


def two_classes(evidence):
    """Class 1 where the evidence is positive, and class 0 where it is negative or absent."""
    return torch.cat([torch.full_like(evidence, 1e-3), 8 * evidence], dim=1)

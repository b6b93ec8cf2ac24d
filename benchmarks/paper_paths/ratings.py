"""MovieLens as the paper poses it: classify each rating, with an HGT."""

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.utils import dropout_edge

from benchmarks.path_tasks import RATES, movielens
from gnnscope.demo.hetero_models import HGT
from gnnscope.demo.training.loop import fit

RECIPE = {"epochs": 100, "drop_edges": 0.95}


def classified_movielens(root):
    """Ratings are cut to whole stars, as in PyG's `MovieLens`, and split 80 / 10 / 10.

    Messages pass along every edge, as the paper's sparsities imply. An edge holds no rating.
    """
    data = movielens(root)
    rated = data[RATES]
    rated.edge_label, rated.edge_label_index = rated.edge_label.long(), rated.edge_index
    tenth = torch.randperm(rated.num_edges, generator=torch.Generator().manual_seed(0)) % 10
    rated.train_mask, rated.val_mask, rated.test_mask = tenth >= 2, tenth == 1, tenth == 0
    return data


class RatingHGT(HGT):
    """A linear layer reads the embeddings of an edge's two ends."""

    def __init__(self, data):
        classes = int(data[RATES].edge_label.max()) + 1
        super().__init__(data.metadata(), data.num_node_features, classes, "user")
        self.movie_lin = nn.Linear(self.lin.in_features, classes, bias=False)

    def forward(self, x_dict, edge_index_dict, edge_label_index):
        h_dict, (users, movies) = self.embed(x_dict, edge_index_dict), edge_label_index
        return self.decode(h_dict)[users] + self.movie_lin(h_dict["movie"])[movies]


def train_rating_classifier(model, data, epochs, drop_edges, seed=0):
    rated = data[RATES]
    pairs, stars = rated.edge_label_index[:, rated.train_mask], rated.edge_label[rated.train_mask]

    def losses():
        edges = {r: dropout_edge(index, drop_edges)[0] for r, index in data.edge_index_dict.items()}
        yield F.cross_entropy(model(data.x_dict, edges, pairs), stars)

    return fit(model, losses, 0.005, epochs, seed, progress=False)

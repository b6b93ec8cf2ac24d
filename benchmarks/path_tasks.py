"""Trains a model on MovieLens (ratings) and on AIFB (90 relations), and ranks its paths."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
import torch_geometric.transforms as T
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data, HeteroData

import gnnscope as gs
from benchmarks.timing import parser, seconds

RATES = ("user", "rates", "movie")
SHOWN = ["path", "fidelity", "sparsity", "output_change"]


def movielens(root):
    """GroupLens's ml-latest-small, with genres as the movies' features."""
    folder = Path(root, "MovieLens/raw/ml-latest-small")
    movies, ratings = pd.read_csv(folder / "movies.csv"), pd.read_csv(folder / "ratings.csv")
    users, _ = pd.factorize(ratings["userId"])
    rated = pd.Index(movies["movieId"]).get_indexer(ratings["movieId"])
    data = HeteroData()
    data["user"].x = torch.eye(users.max() + 1)
    data["movie"].x = torch.tensor(movies["genres"].str.get_dummies("|").to_numpy()).float()
    data[RATES].edge_index = torch.tensor(np.stack([users, rated]))
    data = T.ToUndirected()(data)
    data[RATES].edge_label = torch.tensor(ratings["rating"].to_numpy()).float()
    return data


class Recommender(nn.Module):
    def __init__(self, metadata):
        super().__init__()
        self.encoder = gnn.to_hetero(gnn.GraphSAGE((-1, -1), 32, num_layers=4), metadata)
        self.decoder = gnn.MLP([64, 32, 1], norm=None)

    def forward(self, x_dict, edge_index_dict, edge_label_index):
        z, (users, movies) = self.encoder(x_dict, edge_index_dict), edge_label_index
        return self.decoder(torch.cat([z["user"][users], z["movie"][movies]], dim=1)).view(-1)


class RGCN(nn.Module):
    def __init__(self, nodes, relations, classes):
        super().__init__()
        self.first = gnn.FastRGCNConv(nodes, 16, relations, num_bases=30)
        self.last = gnn.FastRGCNConv(16, classes, relations, num_bases=30)

    def forward(self, edge_index, edge_type):
        return self.last(self.first(None, edge_index, edge_type).relu(), edge_index, edge_type)


def fit(model, loss, epochs):
    loss()  # lazy layers need one pass
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    for _ in range(epochs):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


def show(name, explainer, forward):
    ranking = explainer().rank()
    with torch.no_grad():
        ours, one_pass = seconds(lambda: explainer().rank(), 3), seconds(forward, 3)
    count = len(ranking.to_frame())
    print(f"\n{name}: {count} paths in {ours:.2f} s, {ours / one_pass:.1f} forward passes")
    print(ranking.to_frame()[SHOWN].head(8).to_string(index=False))
    print("Findings:", *ranking.findings[:3], sep="\n  ")


def run_movielens(root):
    split = T.RandomLinkSplit(
        0.0,
        0.1,
        neg_sampling_ratio=0,
        edge_types=RATES,
        rev_edge_types=("movie", "rev_rates", "user"),
    )
    train, _, test = split(movielens(root))
    model = Recommender(train.metadata())

    def predict(data):
        return model(data.x_dict, data.edge_index_dict, data[RATES].edge_label_index)

    fit(model, lambda: F.mse_loss(predict(train), train[RATES].edge_label), 100)
    error = F.mse_loss(predict(test).detach(), test[RATES].edge_label).sqrt()
    name = f"MovieLens, test RMSE {error:.2f}"
    show(name, lambda: gs.PathExplainer(model, test, mode="regression"), lambda: predict(test))


def run_aifb(root):
    stored = np.load(Path(root, "Entities/aifb/graph.npz"))
    keys = "edge_index", "edge_type", "train_idx", "train_y", "test_idx", "test_y"
    data = Data(**{key: torch.from_numpy(stored[key]) for key in keys})
    data.num_nodes = int(stored["num_nodes"])
    short = [str(address).rsplit("/", 1)[-1] for address in stored["relation_names"]]
    names = [prefix + name for name in short for prefix in ("", "inverse ")]
    model = RGCN(data.num_nodes, len(names), 4)

    def predict():
        return model(data.edge_index, data.edge_type)

    fit(model, lambda: F.cross_entropy(predict()[data.train_idx], data.train_y), 50)
    accuracy = (predict()[data.test_idx].argmax(1) == data.test_y).float().mean()
    show(
        f"AIFB, test accuracy {accuracy:.2f}",
        lambda: gs.PathExplainer(model, data, index=data.test_idx, relation_names=names),
        predict,
    )


if __name__ == "__main__":
    data_root = parser(__doc__).parse_args().data_root
    for run in (run_movielens, run_aifb):
        torch.manual_seed(0)
        run(data_root)

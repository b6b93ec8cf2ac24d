"""The datasets, and their models: each trained once for a seed and recipe, then cached."""

from dataclasses import dataclass, field
from pathlib import Path

from torch_geometric.data import HeteroData

import gnnscope as gs
from benchmarks.paper_paths import ratings
from gnnscope.demo import cache, datasets, training
from gnnscope.demo.hetero_models import HGT

DEPTH = 4
DATASETS = {
    "dblp": (datasets.dblp, "author"),
    "imdb": (datasets.imdb, "movie"),
    "movielens": (ratings.classified_movielens, ratings.RATES),
}


@dataclass(frozen=True)
class Study:
    name: str
    data: HeteroData
    target: str | tuple
    seeds: list[int]
    folder: Path
    changes: dict = field(default_factory=dict)  # to the recipe

    def untrained(self, seed, kind=HGT):
        if self.target != ratings.RATES:
            return training.new_node_classifier(self.data, self.target, kind, seed)
        with training.seeded(seed):
            return ratings.RatingHGT(self.data)

    def model(self, seed, kind=HGT):
        train, recipe = training.train_node_classifier, training.REAL_RECIPE
        if self.target == ratings.RATES:
            train, recipe = ratings.train_rating_classifier, ratings.RECIPE
        model = self.untrained(seed, kind)
        return cache.trained(
            model, self.data, train, self.folder, seed=seed, **recipe | self.changes
        )

    def explainer(self, model, split="test"):
        index = self.data[self.target][f"{split}_mask"]
        return gs.PathExplainer(
            model, self.data, self.target, index, sparsity="pairs", progress=False
        )

    def explainers(self, kind=HGT):
        return (self.explainer(self.model(seed, kind)) for seed in self.seeds)

    def accuracy(self, model, split="test"):
        return self.explainer(model, split).rank([]).run["accuracy"]


def full_paths(explainer):
    """The paper cuts only paths as long as the model is deep."""
    return [path for path in explainer.paths() if len(path) == DEPTH]

"""Figure 7b: the time to cut several paths at once, in forward passes of the model."""

import random

import pandas as pd
import torch

from benchmarks.algorithm1 import algorithm1
from benchmarks.paper_paths.study import full_paths
from benchmarks.paper_paths.tables import show, spread
from benchmarks.timing import seconds

COUNTS = (1, 2, 4, 8)
REPEATS = 3


def figure7b(study):
    """Cost against the number of paths, for Algorithm 1 and for a new `PathExplainer`."""
    frame = pd.DataFrame(row for seed in study.seeds for row in _costs(study, seed))
    table = frame.groupby("paths").agg(lambda ratios: spread(ratios, 1, 2))
    show(f"{study.name}: forward passes", table)


@torch.no_grad()
def _costs(study, seed):
    model, data = study.model(seed), study.data
    paths = [path.edge_types for path in full_paths(study.explainer(model))]
    random.Random(seed).shuffle(paths)
    forward = seconds(lambda: model(data.x_dict, data.edge_index_dict), REPEATS)
    for cut in (paths[:count] for count in COUNTS if count <= len(paths)):
        theirs = seconds(lambda cut=cut: algorithm1(model, data, cut), REPEATS)
        ours = seconds(lambda cut=cut: study.explainer(model).exclude(cut), REPEATS)
        yield {"paths": len(cut), "Algorithm 1": theirs / forward, "gnnscope": ours / forward}

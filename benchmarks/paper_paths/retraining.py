"""Table 2: HAN retrained without each meta-path, and with only that one."""

import pandas as pd
import torch

from benchmarks.paper_paths import han, published
from benchmarks.paper_paths.tables import initials, show, spread
from gnnscope.demo import cache, training


def table2(study):
    """HAN's test accuracy on each choice of meta-paths."""
    theirs = published.TABLE_2[study.name]
    known = {initials(str(path)): path for path in study.explainer(study.untrained(0)).paths()}
    masks = {name: han.reach(study.data, known[name].edge_types) for name in theirs}

    def accuracy(paths):
        return spread(_accuracy(study, {p: masks[p] for p in paths}, s) for s in study.seeds)

    rows = {
        name: {
            "without": accuracy([other for other in theirs if other != name]),
            "their without": without,
            "alone": accuracy([name]),
            "their alone": alone,
        }
        for name, (without, alone) in theirs.items()
    }
    with_all = f"{accuracy(theirs)}, published {published.HAN_WITH_ALL[study.name]}"
    show(f"{study.name}: HAN, with all paths {with_all}", pd.DataFrame.from_dict(rows, "index"))


def _accuracy(study, masks, seed):
    nodes = study.data[study.target]
    with training.seeded(seed):
        model = han.HAN(nodes.num_features, int(nodes.y.max()) + 1, masks)

    def train(model, _, paths, **recipe):
        han.train_han(model, nodes, masks, **recipe)

    recipe = han.RECIPE | study.changes
    cache.trained(model, study.data, train, study.folder, paths=list(masks), seed=seed, **recipe)
    with torch.no_grad():
        predicted = model(nodes.x, masks, slice(None)).argmax(1)
    return float((predicted == nodes.y)[nodes.test_mask].float().mean())

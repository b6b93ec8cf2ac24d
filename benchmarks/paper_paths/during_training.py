"""Figure 5: accuracy, and the fidelity of one path, as the model trains."""

import pandas as pd

from benchmarks.paper_paths.tables import show, spread
from gnnscope.demo import training

PATH = "APCPA"
EVERY = 5
MEASURES = ["test accuracy", f"fidelity of {PATH}"]


def figure5(study):
    """Test accuracy and the fidelity of APCPA, every few epochs."""
    rows = [row for seed in study.seeds for row in _train_and_watch(study, seed)]
    frame = pd.DataFrame(rows, columns=["seed", "epoch", *MEASURES])
    show(f"{study.name}: during training", frame.groupby("epoch")[MEASURES].agg(spread))
    return {name: frame.pivot(index="seed", columns="epoch", values=name) for name in MEASURES}


def _train_and_watch(study, seed):
    model, rows = study.untrained(seed), []

    def watch(epoch):
        if epoch % EVERY == 0:
            ranking = study.explainer(model).rank(PATH, sparsity="walks")
            rows.append((seed, epoch, ranking.run["accuracy"], ranking.to_frame()["fidelity"][0]))

    watch(0)
    recipe = training.REAL_RECIPE | study.changes
    training.train_node_classifier(model, study.data, seed=seed, after_epoch=watch, **recipe)
    return rows

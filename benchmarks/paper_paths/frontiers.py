"""Figure 4: the lowest fidelity within each limit on sparsity."""

import numpy as np
import pandas as pd

import gnnscope as gs
from benchmarks.paper_paths.study import full_paths
from benchmarks.paper_paths.tables import show, spread
from gnnscope.demo.cache import fingerprint

DISTANCE = 4
RANGES = (0.0, 0.8, 0.9)  # the paper does not say from which sparsity its areas start


def figure4(study):
    """Normalised area under the best fidelity of sets of paths, beside sets of edge types."""
    runs = [_sets(study, seed) for seed in study.seeds]
    cuts = {name: [run[name] for run in runs] for name in runs[0]}
    areas = {
        f"sparsity {low} to 1": {
            name: spread((area(frame, low) for frame in frames), 1, 3)
            for name, frames in cuts.items()
        }
        for low in RANGES
    }
    show(f"{study.name}: normalised area, lower is better", pd.DataFrame(areas))
    limits = np.linspace(0, 1, 501)
    return {
        name: pd.DataFrame([best_fidelity(frame, limits) for frame in frames], columns=limits)
        for name, frames in cuts.items()
    }


def best_fidelity(frame, limits):
    """Where a limit allows no row of `frame`, nothing is cut and the fidelity is 1."""
    allowed = frame["sparsity"].to_numpy() >= np.asarray(limits)[:, None]
    return np.where(allowed, frame["fidelity"], 1.0).min(axis=1, initial=1.0)


def area(frame, low):
    """The mean of `best_fidelity` over limits from `low` to 1."""
    steps = np.unique([low, 1.0, *frame["sparsity"].clip(low, 1.0)])
    return float(best_fidelity(frame, steps[1:]) @ np.diff(steps) / (1 - low))


def _sets(study, seed):
    model = study.model(seed)
    ex, name = study.explainer(model), fingerprint(model, study.data, {"distance": DISTANCE})

    def tried(kind, search):
        """Thousands of sets take minutes, so each result is kept."""
        file = study.folder / "sets" / f"{kind}-{name}.json"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            search().save(file)
        result = gs.load(file)
        assert getattr(result, "exhaustive", True)
        return result.to_frame()

    full = tried("full-paths", lambda: ex.search(DISTANCE, paths=full_paths(ex)))
    return {
        **{f"paths, up to {n}": full[full["distance"] <= n] for n in range(2, DISTANCE + 1)},
        f"paths of any length, up to {DISTANCE}": tried("paths", lambda: ex.search(DISTANCE)),
        f"edge types, up to {DISTANCE}": tried("edges", lambda: ex.edge_removal(DISTANCE)),
    }

"""The quality of prototypes and boundary graphs, as mean and range over model seeds.

python -m benchmarks.graph_prototypes [DATASET ...]
"""

import time

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks import graph_tasks
from benchmarks.timing import parser

# Accuracy and diversity, from Tables 2 to 4 of the GraphEx paper. Its "0.1" is read as 1.0.
PUBLISHED = {
    "wheel": (0.95, 0.723),
    "tree": (0.97, 0.863),
    "mutagenic": (0.75, 0.756),
    "non-mutagenic": (0.94, 0.863),
    "red": (1.0, 0.526),
    "green": (1.0, 0.568),
}
METRICS = ["usable", "raw_accuracy", "diversity", "in_range", "type_distance", "coverage"]
METRICS += ["top_source_share", "confidence", "queries"]


def is_true_to_class(graph, name):
    if name == "tree":
        return nx.is_tree(graph)
    if name == "wheel":
        return nx.is_isomorphic(graph, nx.wheel_graph(len(graph)))
    return nx.is_connected(graph) and all(degree == 2 for _, degree in graph.degree)


def measure(name, root, seed):
    task = graph_tasks.load(name, root, seed)
    explainer = task.explainer()
    for target in explainer.targets:
        for method in ("graphex", "auto") if name in graph_tasks.PAPER else ("auto",):
            start = time.perf_counter()
            result = explainer.prototypes(target, method=method, seed=seed)
            row = {key: result.metrics[key] for key in METRICS}
            row["usable"] = result.table["usable"].sum() / 100
            row["seconds"] = time.perf_counter() - start
            if name in ("Wheel-Tree", "ColoredCycles"):
                shapes = result.to_networkx()
                row["true_shape"] = np.mean([is_true_to_class(g, result.target) for g in shapes])
            yield {"class": result.target, "method": method, **row}
    for pair in explainer.close_pairs()[:1]:
        start = time.perf_counter()
        result = explainer.boundary(*pair, seed=seed)
        row = {"usable": len(result) / 20, "seconds": time.perf_counter() - start}
        row |= {key: result.metrics[key] for key in ("paired", "queries")}
        yield {"class": "boundary", "method": "auto", **row}


def spread(values):
    if values.isna().all():
        return ""
    digits = 0 if values.max() > 20 else 2
    mean, low, high = (f"{v:.{digits}f}" for v in (values.mean(), values.min(), values.max()))
    return mean if low == high else f"{mean} ({low}-{high})"


def main():
    arguments = parser(__doc__)
    arguments.add_argument("datasets", nargs="*", default=graph_tasks.PAPER + graph_tasks.OTHERS)
    arguments.add_argument("--seeds", type=int, help="5 for the paper's datasets, else 1")
    options = arguments.parse_args()
    for name in options.datasets:
        seeds = options.seeds or (5 if name in graph_tasks.PAPER else 1)
        rows = [row for seed in range(seeds) for row in measure(name, options.data_root, seed)]
        table = pd.DataFrame(rows).groupby(["class", "method"], sort=False).agg(spread)
        if name in graph_tasks.PAPER:
            table["published"] = [PUBLISHED.get(target, "") for target, _ in table.index]
        print(f"\n{name}, {seeds} model seeds\n{table.T.to_string()}", flush=True)


if __name__ == "__main__":
    main()

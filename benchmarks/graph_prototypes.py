"""The quality of prototypes and boundary graphs, as mean and range over model seeds.

python -m benchmarks.graph_prototypes [DATASET ...]
"""

import time

import networkx as nx
import numpy as np
import pandas as pd

from benchmarks import graph_tasks
from benchmarks.timing import parser

METRICS = ["raw_accuracy", "diversity", "in_range", "type_distance", "coverage"]
METRICS += ["top_source_share", "confidence", "queries"]
SHAPES = {
    "tree": nx.is_tree,
    "wheel": lambda graph: nx.is_isomorphic(graph, nx.wheel_graph(len(graph))),
    **dict.fromkeys(
        ("red", "green"), lambda graph: nx.is_isomorphic(graph, nx.cycle_graph(len(graph)))
    ),
}


def prototypes(explainer, target, method, seed):
    """100 prototypes, and their row of a table."""
    start = time.perf_counter()
    result = explainer.prototypes(target, method=method, seed=seed)
    row = {"class": result.target, "method": method, "seconds": time.perf_counter() - start}
    row["usable"] = result.table["usable"].sum() / 100
    if result.target in SHAPES:
        row["true_shape"] = np.mean(list(map(SHAPES[result.target], result.to_networkx())))
    return result, row | {key: result.metrics[key] for key in METRICS}


def measure(name, root, seed):
    explainer = graph_tasks.load(name, root, seed).explainer()
    for target in explainer.targets:
        yield prototypes(explainer, target, "auto", seed)[1]
    start = time.perf_counter()
    result = explainer.boundary(*explainer.close_pairs()[0], seed=seed)
    row = {"class": "boundary", "usable": len(result) / 20, "seconds": time.perf_counter() - start}
    yield row | {key: result.metrics[key] for key in ("paired", "queries", "top_source_share")}


def mean_and_range(values):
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
        table = pd.DataFrame(rows).drop(columns="method").groupby("class", sort=False)
        print(
            f"\n{name}, {seeds} model seeds\n{table.agg(mean_and_range).T.to_string()}", flush=True
        )


if __name__ == "__main__":
    main()

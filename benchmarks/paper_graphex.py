"""The GraphEx paper's tables and findings beside ours, as mean ± standard deviation over seeds.

python -m benchmarks.paper_graphex [--seeds 5]

Saha, Das and Bandyopadhyay, "GraphEx: A User-Centric Model-Level Explainer for Graph Neural
Networks", ICLR 2023 Tiny Papers. A seed draws the generated data, the split, the model and the
samples.
"""

from collections import defaultdict

import networkx as nx
import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import degree, from_networkx

from benchmarks import graph_tasks
from benchmarks.graph_prototypes import prototypes
from benchmarks.paper_paths.tables import spread
from benchmarks.timing import parser
from gnnscope.demo.datasets import MUTAG_ATOMS, MUTAG_CLASSES

METHODS = ("graphex", "auto")
TABLE_1 = {"Wheel-Tree": "0.88", "ColoredCycles": "1.00", "MUTAG": "0.84"}
# Tables 2 to 4: accuracy, diversity and seconds. For the cycles the paper prints 0.1, meaning 1.0.
PUBLISHED = {
    "wheel": {"GraphEx": ("0.95 ± 0.03", 0.723, 4), "XGNN": ("0.32 ± 0.06", 0.287, 29)},
    "tree": {"GraphEx": ("0.97 ± 0.023", 0.863, 9), "XGNN": ("0.91 ± 0.042", 0.349, 22)},
    "red": {"GraphEx": ("1.0 ± 0.00", 0.526, 3)},
    "green": {"GraphEx": ("1.0 ± 0.00", 0.568, 5)},
    "mutagenic": {"GraphEx": ("0.75 ± 0.03", 0.756, 7), "XGNN": ("0.91 ± 0.06", 0.213, 34)},
    "non-mutagenic": {"GraphEx": ("0.94 ± 0.016", 0.863, 9), "XGNN": ("0.95 ± 0.043", 0.297, 31)},
}
SAMPLES = 1000  # drawn for the findings, since few of GraphEx's are sure or on the boundary


def held_out_accuracy(task):
    return np.mean(task.probabilities(task.test).argmax(1) == [int(g.y) for g in task.test])


def quality(explainer, seed):
    for target in explainer.targets:
        for method in METHODS:
            result, row = prototypes(explainer, target, method, seed)
            numbered = {
                (s.node_types.tobytes(), s.edges.tobytes(), s.edge_types.tobytes())
                for s in result.sketches
            }
            yield {
                "class": row["class"],
                "method": method,
                "accuracy": row["raw_accuracy"],
                "diversity": row["diversity"],
                "seconds": row["seconds"],
                "usable": row["usable"],
                "true shape": row.get("true_shape"),
                "diversity as numbered": len(numbered) / len(result),
            }


def generated(explainer, seed, with_boundary):
    """Each method's graphs that the model gives at least 0.9 for a class, or hesitates on."""
    for method in METHODS:
        n = SAMPLES if method == "graphex" else 100
        results = {
            explainer.class_names[target]: explainer.prototypes(target, n, seed, method)
            for target in explainer.targets
        }
        if with_boundary:
            results["boundary"] = explainer.boundary(0, 1, n, seed, method)
        for name, result in results.items():
            table = result.table
            kept = table["gap"] <= 0.1 if name == "boundary" else table["probability"] >= 0.9
            graphs = [graph for graph, keep in zip(result.to_networkx(), kept, strict=True) if keep]
            if graphs:
                yield {"graphs": name, "method": method, "number": len(graphs)}, graphs


def atoms(task, seed):
    groups = [
        (row, [[name for _, name in graph.nodes(data="name")] for graph in graphs])
        for row, graphs in generated(task.explainer(), seed, with_boundary=False)
    ]
    for label, name in enumerate(MUTAG_CLASSES):
        real = [np.take(MUTAG_ATOMS, g.x.argmax(1).numpy()) for g in task.graphs if g.y == label]
        groups.append(({"graphs": name, "method": "the data", "number": len(real)}, real))
    for row, symbols in groups:
        yield row | {
            "share of N and O": np.isin(np.concatenate(symbols), ["N", "O"]).mean(),
            "carbon only": np.mean([set(names) == {"C"} for names in symbols]),
        }


def cycles(explainer, seed):
    for row, graphs in generated(explainer, seed, with_boundary=True):
        shares = np.array([len(set().union(*nx.cycle_basis(g))) / len(g) for g in graphs])
        yield row | {
            "all nodes on cycles": np.mean(shares == 1),
            "mixed": np.mean((shares > 0) & (shares < 1)),
            "no cycle": np.mean(shares == 0),
        }


def largest_wheel(task):
    """The size up to which the model calls every true wheel a wheel."""
    shapes = [from_networkx(nx.wheel_graph(size)) for size in range(4, 101)]
    wheels = [Data(torch.ones(shape.num_nodes, 1), shape.edge_index) for shape in shapes]
    return 3 + int(np.cumprod(task.probabilities(wheels)[:, 0] > 0.5).sum())


def with_degrees(graph):
    return graph.clone().update({"x": degree(graph.edge_index[0], graph.num_nodes)[:, None]})


def inputs(root, seed):
    """The paper does not say what its Wheel-Tree GCN gets in place of node features."""
    for feature, change in (("a constant", None), ("the degree", with_degrees)):
        task = graph_tasks.load("Wheel-Tree", root, seed, change)
        explainer = task.explainer()
        wheels, trees = (prototypes(explainer, target, "graphex", seed)[0] for target in (0, 1))
        yield {
            "node feature": feature,
            "test accuracy": held_out_accuracy(task),
            "wheel accuracy": wheels.metrics["accuracy"],
            "tree accuracy": trees.metrics["accuracy"],
            "wheels with a cycle": np.mean([not nx.is_forest(g) for g in wheels.to_networkx()]),
        }


def mean_and_deviation(values):
    values = values.dropna().astype(float)
    return spread(values, scale=1, digits=0 if values.max() > 20 else 2) if len(values) else ""


def summary(rows, *keys):
    return pd.DataFrame(rows).groupby(list(keys), sort=False).agg(mean_and_deviation).reset_index()


def beside_published(ours):
    rows = []
    for name, methods in PUBLISHED.items():
        for method, figures in methods.items():
            row = dict(zip(("accuracy", "diversity", "seconds"), figures, strict=True))
            rows.append({"class": name, "method": f"{method}, published", **row})
        rows += ours[ours["class"] == name].to_dict("records")
    return pd.DataFrame(rows).fillna("")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5)
    options, rows = arguments.parse_args(), defaultdict(list)
    for name in graph_tasks.PAPER:
        for seed in range(options.seeds):
            task = graph_tasks.load(name, options.data_root, seed)
            explainer = task.explainer()
            rows["models"].append(
                {"dataset": name, "published": TABLE_1[name], "ours": held_out_accuracy(task)}
            )
            if name == "MUTAG":  # first, so that importing RDKit is not timed
                rows["atoms"] += atoms(task, seed)
            rows["quality"] += quality(explainer, seed)
            if name == "Wheel-Tree":
                rows["cycles"] += cycles(explainer, seed)
                rows["inputs"] += inputs(options.data_root, seed)
                rows["largest"].append(largest_wheel(task))
    tables = {
        "Table 1: test accuracy": summary(rows["models"], "dataset", "published"),
        "Tables 2 to 4": beside_published(summary(rows["quality"], "class", "method")),
        "GraphEx on Wheel-Tree, by the model's input": summary(rows["inputs"], "node feature"),
        "Atoms on MUTAG": summary(rows["atoms"], "graphs", "method"),
        "Cycles on Wheel-Tree": summary(rows["cycles"], "graphs", "method"),
    }
    for title, table in tables.items():
        print(f"{title}\n{table.to_string(index=False)}\n")
    print(f"The Wheel-Tree models call true wheels wheels up to {rows['largest']} nodes.")


if __name__ == "__main__":
    main()

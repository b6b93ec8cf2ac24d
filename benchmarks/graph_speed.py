"""Time, memory and queries of GraphExplainer, against one pass of the model over the dataset.

python -m benchmarks.graph_speed [mutag] [many] [large]

A pass reads the graphs from their PyG dataset, collates them and runs the model.
"""

import copy
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_undirected

import gnnscope as gs
from benchmarks import graph_tasks
from benchmarks.timing import parser, peak_gib, seconds
from gnnscope.demo.training import new_gcn
from gnnscope.model.signature import call_by_name

CALLS = {
    "prototypes": lambda explainer: explainer.prototypes(1),
    "graphex": lambda explainer: explainer.prototypes(1, method="graphex"),
    "boundary": lambda explainer: explainer.boundary(0, 1),
    "motifs": lambda explainer: explainer.motifs(1),
    "shortcuts": lambda explainer: explainer.shortcuts(),
}


@torch.no_grad()
def one_pass(model, dataset, batch_size=256):
    call = call_by_name(model)
    return torch.cat([call(model, batch) for batch in DataLoader(dataset, batch_size)])


def as_dataset(graphs):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)
    return dataset


def mutag(options):
    def load():
        return TUDataset(str(Path(options.data_root, "TU")), "MUTAG")

    for seed in range(5):
        task = graph_tasks.load("MUTAG", options.data_root, seed)
        task.explainer().prototypes(0)  # imports RDKit

        def explainer(task=task):
            return gs.GraphExplainer(task.model, load(), progress=False, **task.keywords)

        base = seconds(lambda task=task: one_pass(task.model, load()), 9)
        costs = [seconds(lambda c=c: explainer().prototypes(c), 9) for c in (0, 1)]
        ready = explainer()
        start = time.perf_counter()
        queries = sum(CALLS[name](ready).metrics["queries"] for name in ("motifs", "shortcuts"))
        both = time.perf_counter() - start
        print(
            f"seed {seed}: one pass {base * 1000:.0f} ms; set-up and 100 prototypes "
            f"{costs[0] * 1000:.0f} and {costs[1] * 1000:.0f} ms ({max(costs) / base:.1f} passes); "
            f"motifs and shortcuts {queries} queries ({queries / 188:.1f} passes), {both:.2f} s"
        )


def report(title, model, graphs, keywords, batch_size=256):
    dataset = as_dataset(graphs)
    # A copy, because a dataset remembers the graphs that have been read from it.
    base = seconds(lambda: one_pass(model, copy.copy(dataset), batch_size))
    print(f"{title}: one pass {base:.2f} s")
    before = peak_gib()

    def timed(name, call):
        start = time.perf_counter()
        result = call()
        print(f"    {name}: {time.perf_counter() - start:.2f} s", end="")
        return result

    explainer = timed(
        "set-up", lambda: gs.GraphExplainer(model, dataset, progress=False, **keywords)
    )
    print()
    for name, call in CALLS.items():
        result = timed(name, partial(call, explainer))
        print(f", {result.metrics['queries']} queries, {len(result.to_frame())} rows", flush=True)
    print(f"    peak memory {peak_gib():.2f} GiB, against {before:.2f} GiB after one pass")


def many(options):
    """Mutagenicity's molecules, drawn with replacement."""
    task = graph_tasks.load("Mutagenicity", options.data_root)
    for count in options.graphs:
        graphs = [task.graphs[i] for i in np.random.default_rng(0).integers(4337, size=count)]
        report(f"{count} graphs", task.model, graphs, task.keywords)


def large(options):
    """Sparse random graphs whose class is their commoner node type."""
    rng, graphs = np.random.default_rng(0), []
    for label in np.arange(200) % 2:
        size = int(rng.integers(900, 1100))
        nodes = np.r_[np.arange(1, size), rng.integers(1, size, size // 4)]
        ends = np.stack([nodes, (nodes - rng.integers(1, 12, len(nodes))).clip(min=0)])
        types = rng.choice(3, size, p=np.roll([0.45, 0.3, 0.25], label))
        edge_index = to_undirected(torch.from_numpy(ends))
        graphs.append(Data(torch.eye(3)[types], edge_index, y=torch.tensor([label])))
    model = graph_tasks.trained(new_gcn(graphs), graphs[:32], seed=0, epochs=40)
    report("200 graphs of 1,000 nodes", model, graphs, {}, batch_size=20)


def main():
    parts = {part.__name__: part for part in (mutag, many, large)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=list(parts))
    arguments.add_argument("--graphs", type=int, nargs="+", default=[4000, 40_000])
    options = arguments.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()

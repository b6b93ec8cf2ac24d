"""Time and memory of GraphExplainer, against one pass of the model over the dataset.

python -m benchmarks.graph_speed [mutag] [MUTAG] [ENZYMES] [4000] [1000-nodes] ...

A pass reads the graphs from their PyG dataset, collates them and runs the model. `mutag` times
set-up with 100 prototypes. A dataset's name times every call; a number does so for that many of
Mutagenicity's molecules, drawn with replacement; and `N-nodes`, for 200 random graphs of that size.
"""

import copy
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.datasets import TUDataset
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_undirected

import gnnscope as gs
from benchmarks import graph_tasks
from benchmarks.timing import in_own_process, parser, peak_gib, seconds
from gnnscope.demo.training import new_gcn
from gnnscope.model.signature import call_by_name

PARTS = ["mutag", "MUTAG", "ENZYMES", "IMDB-BINARY", "4000", "40000", "100-nodes", "1000-nodes"]
CALLS = {
    "prototypes": lambda explainer: explainer.prototypes(1),
    "graphex": lambda explainer: explainer.prototypes(1, method="graphex"),
    "boundary": lambda explainer: explainer.boundary(*explainer.close_pairs()[0]),
    "motifs": lambda explainer: explainer.motifs(1),
    "shortcuts": lambda explainer: explainer.shortcuts(),
}
TENFOLD = {
    "prototypes, n=1000": lambda explainer: explainer.prototypes(1, n=1000),
    "graphex, n=1000": lambda explainer: explainer.prototypes(1, n=1000, method="graphex"),
    "boundary, n=200": lambda explainer: explainer.boundary(*explainer.close_pairs()[0], n=200),
    "motifs, max_queries=45000": lambda explainer: explainer.motifs(1, max_queries=45_000),
}


@torch.no_grad()
def one_pass(model, dataset, batch_size=256):
    call = call_by_name(model)
    return torch.cat([call(model, batch) for batch in DataLoader(dataset, batch_size)])


def mutag(root):
    """Each time starts from the files on disk."""

    def load():
        return TUDataset(str(Path(root, "TU")), "MUTAG")

    def prototypes(task, target):
        gs.GraphExplainer(task.model, load(), progress=False, **task.keywords).prototypes(target)

    for seed in range(5):
        task = graph_tasks.load("MUTAG", root, seed)
        prototypes(task, 0)  # imports RDKit
        calls = [lambda task=task: one_pass(task.model, load())]
        calls += [partial(prototypes, task, target) for target in (0, 1)]
        # In turns, so that a busy moment slows all alike.
        base, *costs = np.median([[seconds(call) for call in calls] for _ in range(9)], axis=0)
        print(
            f"MUTAG, model {seed}: one pass {base * 1000:.0f} ms; set-up and 100 prototypes "
            f"{costs[0] / base:.1f} and {costs[1] / base:.1f} passes"
        )


def large_graphs(nodes):
    """Sparse random graphs whose class is their commoner node type."""
    rng, graphs = np.random.default_rng(0), []
    for label in np.arange(200) % 2:
        size = int(rng.integers(0.9 * nodes, 1.1 * nodes))
        later = np.r_[np.arange(1, size), rng.integers(1, size, size // 4)]
        ends = np.stack([later, (later - rng.integers(1, 12, len(later))).clip(min=0)])
        types = rng.choice(3, size, p=np.roll([0.45, 0.3, 0.25], label))
        edge_index = to_undirected(torch.from_numpy(ends))
        graphs.append(Data(torch.eye(3)[types], edge_index, y=torch.tensor([label])))
    model = graph_tasks.trained(new_gcn(graphs), graphs[:32], seed=0, epochs=40)
    return graph_tasks.Task(model, graphs)


def load(part, root):
    if part.endswith("-nodes"):
        return large_graphs(int(part.removesuffix("-nodes")))
    if not part.isdigit():
        return graph_tasks.load(part, root)
    task = graph_tasks.load("Mutagenicity", root)
    drawn = np.random.default_rng(0).integers(len(task.graphs), size=int(part))
    return graph_tasks.Task(task.model, [task.graphs[i] for i in drawn], task.keywords)


def train(parts, root):
    for part in parts:
        load(part, root)


def sweep(part, root):
    task = load(part, root)
    dataset = graph_tasks.as_dataset(task.graphs)
    batch_size = min(256, 20_000 // task.graphs[0].num_nodes)
    # A copy, because a dataset remembers the graphs that have been read from it.
    repeats = 1 if len(dataset) > 10_000 else 3
    base = seconds(lambda: one_pass(task.model, copy.copy(dataset), batch_size), repeats)
    memory = peak_gib()
    print(f"{part}: one pass {base:.3f} s, peak memory {memory:.2f} GiB")

    def timed(name, call):
        start = time.perf_counter()
        result = call()
        took, metrics = time.perf_counter() - start, getattr(result, "metrics", None)
        work = f"; {metrics['queries']} queries, {len(result.table)} rows" if metrics else ""
        peak = f"peak +{peak_gib() - memory:.2f} GiB"
        print(f"    {name}: {took:.2f} s, {took / base:.1f} passes, {peak}{work}", flush=True)
        return result

    explainer = timed(
        "set-up", lambda: gs.GraphExplainer(task.model, dataset, progress=False, **task.keywords)
    )
    for name, call in (CALLS | (TENFOLD if part == "4000" else {})).items():
        try:
            timed(name, partial(call, explainer))
        except gs.RefusalError:
            print(f"    {name}: refused")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=PARTS)
    options = arguments.parse_args()
    if sweeps := [part for part in options.parts if part != "mutag"]:
        in_own_process(train, sweeps, options.data_root)  # or training would set the peak
    for part in options.parts:
        if part == "mutag":
            mutag(options.data_root)
        else:
            in_own_process(sweep, part, options.data_root)


if __name__ == "__main__":
    main()

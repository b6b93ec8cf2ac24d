"""The time and peak memory of `explain`, of all that is done with its report, and of the command.

A call's memory is its peak above what was held before (on Linux; elsewhere, the highest so far).
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle
import networkx as nx
import numpy as np
import torch
from matplotlib import pyplot
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import TUDataset
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import to_undirected

import gnnscope as gs
from benchmarks.path_calls import side_by_side
from benchmarks.timing import in_own_process, parser, peak_gib, restart_peak, seconds
from gnnscope.demo import datasets, training
from gnnscope.demo.hetero_models import ResidualSAGE

SCRIPT = """
import pickle
def load():
    return pickle.load(open("inputs.pkl", "rb"))
"""
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print([time.perf_counter() - start, peak / (2**30 if sys.platform == "darwin" else 2**20)])
"""


def mutag(root, scale):
    graphs = datasets.mutag(root)
    model = training.train_graph_classifier(training.new_gcn(graphs), graphs)
    names = {"atoms": datasets.MUTAG_ATOMS, "bonds": datasets.MUTAG_BONDS}
    return model, list(graphs) * scale, {"n": 50 * scale, **names}


def enzymes(root, scale):
    graphs = list(TUDataset(str(Path(root, "TU")), "ENZYMES"))
    model = training.train_graph_classifier(training.new_gcn(graphs), graphs, 40)
    return model, graphs * scale, {"n": 50 * scale}


def large_graphs(root, scale):
    """Eight classes of 1,000-node graphs, and a model that costs nothing."""
    rng, graphs = np.random.default_rng(0), []
    for number in range(48 * scale):
        edges = nx.barabasi_albert_graph(1000, 1 + number % 3 // 2, seed=number).edges
        kinds = np.where(rng.random(1000) < 0.1, number % 8, rng.integers(8, size=1000))
        edge_index = to_undirected(torch.tensor(list(edges)).t())
        graphs.append(Data(x=torch.eye(8)[kinds], edge_index=edge_index))
    return lambda batch: 80 * global_mean_pool(batch.x, batch.batch), graphs, {}


def dblp(root, scale):
    data = datasets.dblp(root)
    model = training.new_node_classifier(data, "author", ResidualSAGE)
    training.train_node_classifier(model, data, 8)
    return model, side_by_side(data, scale), {}


def wide_schema(root, scale):
    """12 node types and 40 relations, at depth 4."""
    data, nodes = HeteroData(), 500 * scale
    with training.seeded(0):
        for kind in range(12):
            data[f"type{kind}"].x = torch.randn(nodes, 8)
        for relation in range(40):
            ends = f"type{int(torch.randint(12, ()))}", f"type{relation % 12}"
            data[ends[0], f"r{relation}", ends[1]].edge_index = torch.randint(nodes, (2, 3 * nodes))
        data["type0"].y = torch.randint(4, (nodes,))
    return training.new_node_classifier(data, "type0", ResidualSAGE), data, {}


CASES = {case.__name__: case for case in (mutag, enzymes, large_graphs, dblp, wide_schema)}


def measure(name, root, scale, folder):
    model, data, keywords = CASES[name](root, scale)
    page, stored, reports = folder / f"{name}.html", folder / f"{name}.json", []
    calls = {
        "explain": lambda: reports.append(gs.explain(model, data, progress=False, **keywords)),
        "save page": lambda: reports[0].save(page),
        "save JSON": lambda: reports[0].save(stored),
        "load": lambda: gs.load(stored),
        "every to_frame": lambda: [part.to_frame() for part in (*reports, *reports[0].results)],
        "every plot": lambda: [draw(part) for part in reports[0].results],
        "notebook view": lambda: reports[0]._repr_html_(),
    }
    print(f"{name}, {scale} times its size")
    times = {}
    for title, call in calls.items():
        held = restart_peak()
        times[title] = seconds(call)
        show(title, times[title], times["explain"], "explain", peak_gib() - held)
    print(f"  page {page.stat().st_size / 1e6:.2f} MB, JSON {stored.stat().st_size / 1e6:.2f} MB")
    (folder / "inputs.pkl").write_bytes(cloudpickle.dumps((model, data, keywords)))


def draw(result):
    figure = result.plot().figure
    figure.canvas.draw()
    pyplot.close(figure)


def measure_commands(name, folder):
    """Whole processes, against one that only imports PyG."""
    (folder / "inputs.py").write_text(SCRIPT)
    baseline, memory = run(folder, sys.executable, "-c", "import torch_geometric")
    show("import PyG", baseline, baseline, "that", memory)
    for arguments in ("--help", f"report {name}.json", "explain inputs.py:load"):
        took, memory = run(folder, Path(sys.executable).with_name("gnnscope"), *arguments.split())
        show(f"gnnscope {arguments.split()[0]}", took, baseline, "that", memory)


def run(folder, *command):
    """Its seconds, and its peak memory in GiB."""
    # A child's peak starts at its parent's, so a small process starts it.
    printed = subprocess.check_output([sys.executable, "-c", STOPWATCH, *command], cwd=folder)
    return json.loads(printed)


def show(title, took, baseline, of, memory):
    print(f"  {title:17} {took:7.2f} s {took / baseline:6.2f} of {of:8} {memory:5.2f} GiB")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    arguments.add_argument("--scale", type=int, default=1, help="times the data and the prototypes")
    arguments.add_argument("--commands", action="store_true", help="time the command too")
    arguments.add_argument("--keep", type=Path, help="a folder to leave the pages in")
    options = arguments.parse_args()
    for name in options.cases:
        with TemporaryDirectory() as scratch:
            folder = options.keep or Path(scratch)
            in_own_process(measure, name, options.data_root, options.scale, folder)
            if options.commands:
                measure_commands(name, folder)


if __name__ == "__main__":
    main()

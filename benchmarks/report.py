"""The time to draw a report against the time to compute it, and the size of its files."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import TUDataset
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import to_undirected

import gnnscope as gs
from benchmarks.timing import parser, seconds
from gnnscope.demo import datasets, training
from gnnscope.demo.hetero_models import ResidualSAGE


def mutag(root):
    graphs = datasets.mutag(root)
    model = training.train_graph_classifier(training.new_gcn(graphs), graphs)
    return model, graphs, {"atoms": datasets.MUTAG_ATOMS, "bonds": datasets.MUTAG_BONDS}


def enzymes(root):
    graphs = list(TUDataset(str(Path(root, "TU")), "ENZYMES"))
    return training.train_graph_classifier(training.new_gcn(graphs), graphs, 40), graphs, {}


def large_graphs(root):
    """Eight classes of 1,000-node graphs, and a model that costs nothing."""
    rng, graphs = np.random.default_rng(0), []
    for number in range(48):
        edges = nx.barabasi_albert_graph(1000, 1 + number % 3 // 2, seed=number).edges
        kinds = np.where(rng.random(1000) < 0.1, number % 8, rng.integers(8, size=1000))
        edge_index = to_undirected(torch.tensor(list(edges)).t())
        graphs.append(Data(x=torch.eye(8)[kinds], edge_index=edge_index))
    return lambda batch: 80 * global_mean_pool(batch.x, batch.batch), graphs, {}


def dblp(root):
    data = datasets.dblp(root)
    model = training.new_node_classifier(data, "author", ResidualSAGE)
    return training.train_node_classifier(model, data, 8), data, {}


def wide_schema(root):
    """12 node types and 40 relations, at depth 4."""
    data = HeteroData()
    with training.seeded(0):
        for kind in range(12):
            data[f"type{kind}"].x = torch.randn(500, 8)
        for relation in range(40):
            ends = f"type{int(torch.randint(12, ()))}", f"type{relation % 12}"
            data[ends[0], f"r{relation}", ends[1]].edge_index = torch.randint(500, (2, 1500))
        data["type0"].y = torch.randint(4, (500,))
    return training.new_node_classifier(data, "type0", ResidualSAGE), data, {}


CASES = {case.__name__: case for case in (mutag, enzymes, large_graphs, dblp, wide_schema)}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    arguments.add_argument("--keep", type=Path, help="a folder to leave the pages in")
    options = arguments.parse_args()
    print("case          compute s  draw s  draw/compute  page MB  save s  load s  JSON MB")
    for name in options.cases:
        with TemporaryDirectory() as folder:
            print(f"{name:13}", measure(name, options.data_root, options.keep or Path(folder)))


def measure(name, root, folder):
    model, data, keywords = CASES[name](root)
    start = time.perf_counter()
    report = gs.explain(model, data, progress=False, **keywords)
    compute = time.perf_counter() - start
    page, stored = folder / f"{name}.html", folder / f"{name}.json"
    draw, save = seconds(lambda: report.save(page)), seconds(lambda: report.save(stored))
    load = seconds(lambda: gs.load(stored))
    return (
        f"{compute:9.2f} {draw:7.2f} {draw / compute:13.2f} {page.stat().st_size / 1e6:8.2f} "
        f"{save:7.2f} {load:7.2f} {stored.stat().st_size / 1e6:8.2f}"
    )


if __name__ == "__main__":
    main()

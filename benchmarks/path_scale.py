"""Ranks every meta-path for the test papers of a graph the size of OGB-MAG, exactly.

The graph is generated, with OGB-MAG's published sizes (Hu et al., 2020) and heavy-tailed degrees.
`--real` loads the real one through PyG. Each run has a process, and so a peak, of its own.
"""

import os
import time
from pathlib import Path
from statistics import median

import torch
import torch_geometric.transforms as T
from torch_geometric import nn as gnn
from torch_geometric.data import HeteroData
from torch_geometric.datasets import OGB_MAG

import gnnscope as gs
from benchmarks.algorithm1 import algorithm1
from benchmarks.timing import in_own_process, parser, peak_gib, seconds
from gnnscope.demo.hetero_models import HGT

NODES = {"paper": 736_389, "author": 1_134_649, "institution": 8_740, "field_of_study": 59_965}
EDGES = {
    ("author", "affiliated_with", "institution"): 1_043_998,
    ("author", "writes", "paper"): 7_145_660,
    ("paper", "cites", "paper"): 5_416_271,
    ("paper", "has_topic", "field_of_study"): 7_505_078,
}
FEATURES, CLASSES, TEST_PAPERS = 128, 349, 41_939


def generated(scale):
    data = HeteroData()
    for node_type, count in NODES.items():
        data[node_type].x = torch.randn(round(count * scale), FEATURES)
    for (sender, name, receiver), count in EDGES.items():
        ends = [heavy_tailed(data[t].num_nodes, round(count * scale)) for t in (sender, receiver)]
        data[sender, name, receiver].edge_index = torch.stack(ends)
    for (sender, name, receiver), index in data.edge_index_dict.items():  # as ToUndirected orders
        if sender == receiver:
            data[sender, name, receiver].edge_index = torch.cat([index, index.flip(0)], dim=1)
        else:
            data[receiver, f"rev_{name}", sender].edge_index = index.flip(0)
    return data, torch.randperm(data["paper"].num_nodes)[: round(TEST_PAPERS * scale)]


def heavy_tailed(nodes, edges):
    """Degrees follow a power law of exponent 2.5, in no order."""
    return torch.randperm(nodes)[(torch.rand(edges, dtype=torch.float64) ** 3 * nodes).long()]


def real(root):
    data = OGB_MAG(str(Path(root, "OGB")), "metapath2vec", T.ToUndirected())[0]
    return data, data["paper"].test_mask


def build(kind, data):
    if kind == "hgt":
        return HGT(data.metadata(), data.num_node_features, CLASSES, "paper")
    return gnn.to_hetero(gnn.GraphSAGE(FEATURES, 64, 4, CLASSES), data.metadata())


def rank_all(options, scale):
    """Returns the seconds taken."""
    torch.manual_seed(0)
    data, papers = real(options.data_root) if options.real else generated(scale)
    data, model = data.to(options.device), build(options.model, data).to(options.device).eval()
    small, _ = generated(0.002)  # loads the kernels, which a GPU takes seconds to do
    gs.PathExplainer(model, small, "paper", progress=False).rank(top=1)
    start, before = time.perf_counter(), os.times()
    explainer = gs.PathExplainer(model, data, "paper", papers, progress=False)
    ready = time.perf_counter()
    paths = len(explainer.rank().to_frame())
    elapsed, after = time.perf_counter() - start, os.times()
    print(
        f"{options.model}, {data.num_edges:,} edges: {paths} paths in {elapsed:.2f} s "
        f"({ready - start:.2f} s to set up), peak {peak_gib():.1f} GiB; processor time "
        f"{after.user - before.user:.1f} s, and {after.system - before.system:.1f} s in the kernel"
    )
    if data.is_cuda:
        print(f"peak on the GPU {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")
    if options.algorithm1:
        full = [path.edge_types for path in explainer.paths() if len(path) == 4]
        del explainer
        ours = seconds(lambda: gs.PathExplainer(model, data, "paper", papers).rank(full))
        theirs = seconds(lambda: [algorithm1(model, data, [path]) is None for path in full])
        print(f"{len(full)} full-length paths: {ours:.2f} s, Algorithm 1 {theirs:.1f} s")
    return elapsed


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("model", choices=["hgt", "sage"])
    arguments.add_argument("--scale", type=float, default=1.0)
    arguments.add_argument("--real", action="store_true")
    arguments.add_argument("--algorithm1", action="store_true", help="time it too (HGT only)")
    options = arguments.parse_args()
    if options.real or options.algorithm1:
        rank_all(options, options.scale)
    else:
        tenth = median(in_own_process(rank_all, options, options.scale / 10) for _ in range(3))
        full = in_own_process(rank_all, options, options.scale)
        print(f"{full / tenth:.1f} times the median time at a tenth of the size")

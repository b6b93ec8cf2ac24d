"""Goes past each limit of both explainers, in a process capped at 6 GiB and a minute (Linux).

Each case must end in a refusal. Its time includes making the explainer.
"""

import resource
from functools import partial

import torch
from torch_geometric.data import Data
from torch_geometric.nn import global_mean_pool
from torch_geometric.utils import to_undirected

import gnnscope as gs
from benchmarks.path_search import random_graph
from benchmarks.timing import in_own_process, peak_gib, seconds
from gnnscope.demo.hetero_models import HGT

ADDRESS_SPACE, CPU_SECONDS = 6 << 30, 60
SMALL, WIDE, LARGE = (2, 4, 200, 5), (3, 60, 200, 5), (2, 4, 500_000, 5)


def paths(sizes, width=8, **keywords):
    """`sizes` are the graph's types, relations, nodes and degree."""
    data = random_graph(*sizes, seed=0)
    model = HGT(data.metadata(), data.num_node_features, 4, "t0", hidden=width)
    return partial(gs.PathExplainer, model, data, "t0", progress=False, **keywords)


def graphs(count, nodes):
    """Chains of one node type or the other, and a model that says which."""
    chain = to_undirected(torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)]))
    data = [Data(row.repeat(nodes, 1), chain) for row in torch.eye(2)] * (count // 2)

    def model(batch):
        return 10 * global_mean_pool(batch.x, batch.batch)

    return partial(gs.GraphExplainer, model, data, progress=False)


# By name: what prepares the explainer's arguments, and the call.
CASES = {
    "paths": (partial(paths, WIDE), lambda ex: ex.rank()),
    "budget": (partial(paths, SMALL), lambda ex: ex.search(budget=10**9)),
    "sets of edge types": (partial(paths, WIDE), lambda ex: ex.edge_removal(10**9)),
    "depth": (partial(paths, SMALL, depth=10**6), None),
    "pairs": (partial(paths, LARGE), lambda ex: ex.rank(sparsity="pairs")),
    "memory, traced": (partial(paths, LARGE, 512), None),
    "memory, unrolled": (partial(paths, LARGE, 64, engine="unrolled"), None),
    "graphs": (partial(graphs, 2_000_000, 5), None),
    "one graph's size": (partial(graphs, 10, 100_000), None),
    "all graphs' size": (partial(graphs, 100_000, 1000), None),
    "prototypes": (partial(graphs, 10, 5), lambda ex: ex.prototypes(0, n=10**9)),
    "prototypes' size": (partial(graphs, 10, 1000), lambda ex: ex.prototypes(0, n=100_000)),
    "boundary graphs": (partial(graphs, 10, 5), lambda ex: ex.boundary(0, 1, n=10**9)),
    "queries": (partial(graphs, 10, 5), lambda ex: ex.motifs(0, max_queries=10**9)),
}


def refusal(name):
    prepare, call = CASES[name]
    torch.manual_seed(0)
    make, errors = prepare(), []
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))

    def attempt():
        try:
            explainer = make()
            call and call(explainer)
        except gs.GnnscopeError as error:
            errors.append(error)

    took = seconds(attempt)
    assert errors, f"{name} was not refused"
    print(f"{name}: {took:.1f} s, peak {peak_gib():.1f} GiB\n    {errors[0]}", flush=True)


if __name__ == "__main__":
    for name in CASES:
        in_own_process(refusal, name)

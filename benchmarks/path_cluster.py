"""One single-threaded Dask worker against two, on jobs that take one worker over a minute."""

import argparse
from functools import partial

import torch
from distributed import Client, LocalCluster

import gnnscope as gs
from benchmarks.path_search import random_graph
from benchmarks.timing import seconds
from gnnscope.demo.hetero_models import HGT


def graph(nodes, seed=0):
    """Two node types and four relations, which give a 4-layer model 30 paths."""
    data, generator = random_graph(2, 4, nodes, 5, 0, width=64), torch.Generator().manual_seed(seed)
    for store in data.edge_stores:
        store.edge_index = torch.randint(nodes, store.edge_index.shape, generator=generator)
    return data


# By name: the data, and the call.
JOBS = {
    "sets": (lambda: graph(25_000), lambda ex: ex.search(max_paths=3)),
    "pairs": (lambda: graph(100_000), lambda ex: ex.search(max_paths=2)),
    "batches": (lambda: [partial(graph, 20_000, n) for n in range(40)], lambda ex: ex.rank()),
}


def time_job(workers, data, call):
    """From making the explainer to the result. The workers start cold."""
    torch.manual_seed(0)
    model = HGT(graph(10).metadata(), graph(10).num_node_features, 4, "t0")
    # Dask serves HTTP even with its dashboard off, so that port too stays on the loopback.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        return seconds(lambda: call(gs.PathExplainer(model, data, "t0", client=client)))


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    for name in arguments.parse_args().jobs:
        make, call = JOBS[name]
        one, two = (time_job(workers, make(), call) for workers in (1, 2))
        print(f"{name}: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f} times the speed")

"""One single-threaded Dask worker against two, on a search of more than a minute."""

import torch
from distributed import Client, LocalCluster

import gnnscope as gs
from benchmarks.path_search import random_graph
from benchmarks.timing import seconds
from gnnscope.demo.hetero_models import HGT


def time_search(workers, model, data):
    # Dask serves HTTP even with its dashboard off, so that port too stays on the loopback.
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        return seconds(lambda: gs.PathExplainer(model, data, "t0", client=client).search(2))


if __name__ == "__main__":
    torch.manual_seed(0)
    data = random_graph(2, 4, 65_000, 5, seed=0, width=64)
    model = HGT(data.metadata(), data.num_node_features, 4, "t0")
    one, two = (time_search(workers, model, data) for workers in (1, 2))
    print(f"one worker {one:.1f} s, two workers {two:.1f} s: {one / two:.2f} times the speed")

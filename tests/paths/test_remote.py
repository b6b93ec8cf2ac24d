"""On a real cluster of two processes, results equal those of one process."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil
import pytest
import torch
from torch_geometric import nn as gnn

import gnnscope as gs
from gnnscope import cluster, memory
from gnnscope.paths import checkpoint
from tests.conftest import ON_THE_LOOPBACK
from tests.paths import zoo
from tests.paths.zoo import assert_same, strong

ROOT = Path(__file__).parents[2]


def assert_equal_frames(a, b):
    key = a.to_frame().columns[0]
    a, b = (result.to_frame().sort_values(key, ignore_index=True) for result in (a, b))
    pd.testing.assert_frame_equal(a, b, atol=1e-6)


@pytest.mark.parametrize("engine", ["traced", "unrolled"])
def test_groups_of_paths(client, engine):
    data = zoo.hetero_graph(nodes=30, edges=70)
    model = strong(gnn.to_hetero(gnn.GraphSAGE(zoo.W, zoo.W, 3), data.metadata()))
    alone = gs.PathExplainer(model, data, "author", engine=engine)
    spread = gs.PathExplainer(model, data, "author", engine=engine, client=client)
    assert_equal_frames(spread.rank(), alone.rank())
    assert_equal_frames(spread.search(2), alone.search(2))


def test_workers_load_their_own_batches(client):
    model = strong(zoo.Stack(zoo.hetero_graph(), "author", "hgt"))
    loaded_here = []

    def load(seed):
        loaded_here.append(seed)
        return zoo.hetero_graph(seed=seed)

    loaders = [partial(load, seed) for seed in range(5)]
    spread = gs.PathExplainer(model, loaders, "author", client=client)
    ranking, cut = spread.rank(), spread.exclude("APT")
    assert loaded_here == [0]
    alone = gs.PathExplainer(model, loaders, "author")
    assert_equal_frames(ranking, alone.rank())
    assert_same(cut, alone.exclude("APT"))
    assert_equal_frames(spread.edge_removal(), alone.edge_removal())
    assert spread.local(31) == alone.local(31)


def test_all_work_on_a_batch_goes_to_the_worker_that_loaded_it(client, monkeypatch):
    homes, submit = {}, cluster.submit

    def watched(client, function, *arguments, home=None):
        future = submit(client, function, *arguments, home=home)
        batch = arguments[1] if len(arguments) > 1 else future
        homes.setdefault(batch.key, []).append(home)
        return future

    monkeypatch.setattr(cluster, "submit", watched)
    model = zoo.Stack(zoo.hetero_graph(), "author", "sage")
    loaders = [partial(zoo.hetero_graph, seed=seed) for seed in range(4)]
    gs.PathExplainer(model, loaders, "author", client=client).rank()
    assert all(len(sent) > 2 and len(set(sent)) == 1 for sent in homes.values())
    assert sorted(sent[0] for sent in homes.values()) == sorted(2 * [*client.nthreads()])


def test_a_layer_defined_in_a_script_reaches_the_workers(client):
    script = f"""
import distributed, gnnscope as gs, torch_geometric.nn as gnn
from tests.paths import zoo

class Own(gnn.MessagePassing):
    def forward(self, x, edge_index):
        return x + self.propagate(edge_index, x=x)

model, data = zoo.Chain(Own), zoo.plain_graph()
with distributed.Client({client.scheduler.address!r}) as client:
    spread = gs.PathExplainer(model, data, client=client).rank()
assert spread == gs.PathExplainer(model, data).rank()
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT, timeout=120)


def test_a_worker_keeps_within_its_own_memory_limit(client):
    def free_under(limit):
        manager = sys.modules["distributed"].get_worker().memory_manager
        with mock.patch.object(manager, "memory_limit", limit):
            return memory.free_bytes(None), psutil.Process().memory_info().rss

    free, held = client.submit(free_under, 2 << 30).result()
    assert free + held == pytest.approx(0.8 * (2 << 30), rel=0.01)  # where Dask pauses a worker


def test_batches_that_outgrow_the_workers_are_loaded_again(client, tmp_path):
    def load(seed):
        with open(tmp_path / "loads", "a") as log:
            log.write(f"{seed}\n")
        data = zoo.hetero_graph(seed=seed)
        data.ballast = torch.ones(10 << 20)
        return data

    def set_limit(dask_worker, room):
        held = psutil.Process().memory_info().rss
        dask_worker.memory_manager.memory_limit = int((held + room) / 0.6)

    model, loaders = strong(zoo.Stack(load(0), "author")), [partial(load, n) for n in range(12)]
    gs.PathExplainer(model, loaders[:2], "author", client=client)  # the workers' imports
    client.run(set_limit, room=100 << 20)
    try:
        spread = gs.PathExplainer(model, loaders, "author", depth=2, client=client).rank()
    finally:
        client.run(set_limit, room=1 << 40)
    assert (tmp_path / "loads").read_text().split().count("5") > 1
    assert_equal_frames(spread, gs.PathExplainer(model, loaders, "author", depth=2).rank())


def test_a_worker_killed_midway(client, tmp_path, monkeypatch):
    data = zoo.hetero_graph(nodes=30, edges=70)
    model, write = strong(zoo.Stack(data, "author", "hgt", 4)), checkpoint.Checkpoint.write
    victims = [next(iter(client.run(os.getpid).values()))]

    def kill_then_write(*args):
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)
        write(*args)

    monkeypatch.setattr(checkpoint.Checkpoint, "write", kill_then_write)
    spread = gs.PathExplainer(model, data, "author", client=client, checkpoint=tmp_path / "run")
    assert_equal_frames(spread.search(3), gs.PathExplainer(model, data, "author").search(3))
    assert not victims


def test_a_cluster_without_workers_says_so(monkeypatch):
    monkeypatch.setattr(cluster, "_SECONDS_FOR_A_WORKER", 0.2)
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=0, **ON_THE_LOOPBACK) as empty,
        distributed.Client(empty, set_as_default=False) as client,
        pytest.raises(gs.InputError, match="No worker joined"),
    ):
        gs.PathExplainer(zoo.Chain(zoo.Gated), zoo.plain_graph(), client=client).rank()


def test_a_workers_refusal_reaches_the_caller(client):
    data = zoo.plain_graph()
    data.x[3] = torch.nan
    with pytest.raises(gs.ModelError, match="NaN"):
        gs.PathExplainer(zoo.Chain(zoo.Gated), [lambda: data], client=client)
    with pytest.raises(gs.InputError, match="Client"):
        gs.PathExplainer(zoo.Chain(zoo.Gated), data, client="tcp://127.0.0.1:8786")

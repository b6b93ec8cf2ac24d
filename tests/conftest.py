import os
import random
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# Dask still serves HTTP without a dashboard, so that port too is kept on the loopback.
ON_THE_LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "worker_dashboard_address": None,
}


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    """A writable copy of the real datasets that GNNSCOPE_DATA points at."""
    source = os.environ.get("GNNSCOPE_DATA")
    if not source:
        pytest.skip("GNNSCOPE_DATA is not set")
    root = tmp_path_factory.mktemp("data")
    for file in Path(source).rglob("*"):
        if file.is_file():
            copy = root / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    return root


@pytest.fixture(autouse=True)
def seeded_generators():
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    lookup = socket.getaddrinfo

    def local_only(host, *args, **kwargs):
        assert host in (None, "localhost", "127.0.0.1", "::1"), f"a test looked up {host}"
        return lookup(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", local_only)


@pytest.fixture(scope="module")
def client():
    """Of a real cluster of two processes."""
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **ON_THE_LOOPBACK) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client

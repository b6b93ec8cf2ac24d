"""What the benchmarks share."""

import argparse
import gc
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch


def seconds(function, repeats=1):
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        _wait_for_gpu()
        start = time.perf_counter()
        function()
        _wait_for_gpu()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_gib():
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**30 if sys.platform == "darwin" else 2**20)


def restart_peak():
    gc.collect()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return peak_gib()


def in_own_process(function, *arguments):
    """Its result, from a new process, which starts with no warm memory and its own peak."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data-root", default=".cache/data", help="where PyG keeps datasets")
    arguments.add_argument("--device", default="cpu")
    return arguments


def _wait_for_gpu():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()

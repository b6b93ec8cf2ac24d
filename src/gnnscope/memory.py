"""How much memory this process may still take, and how a Dask worker's allocator treats it."""

import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from platform import libc_ver
from typing import Any

import psutil
import torch

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller (version 2 names none): the file with the limit, and the line with what is held.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}
# By the variable that sets it: the option's number in mallopt(3), and its value during a task.
_MALLOC_OPTIONS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 256 << 20),
    "MALLOC_TOP_PAD_": (-2, 64 << 20),
    "MALLOC_MMAP_THRESHOLD_": (-3, 32 << 20),
}
_MALLOC_DEFAULT = 128 << 10


def free_bytes(device: torch.device | None) -> int:
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limits, process = [psutil.virtual_memory().available, *_left_in_cgroups()], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        limits += [] if cap == psutil.RLIM_INFINITY else [cap - process.memory_info().vms]
    if allowed := _worker_limit():
        limits.append(allowed - process.memory_info().rss)
    return max(0, min(limits))


def _left_in_cgroups() -> Iterator[int]:
    """The limit of a container or a SLURM job is not in the machine's figure."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        (limit, held), own = _CGROUP_FILES[controller], Path(name.lstrip("/"))
        for folder in (_CGROUPS / controller / group for group in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError, KeyError):  # no limit at this level
                most = int((folder / limit).read_text())
                usage = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield most - int(usage[held])


def is_worker_crowded() -> bool:
    """Dask starts no task on a worker that is over its limit, so that one could never recover."""
    limit = _worker_limit()
    return limit > 0 and psutil.Process().memory_info().rss > 0.75 * limit


def _worker_limit() -> int:
    """In a task, the bytes at which Dask pauses its worker. Otherwise 0."""
    if (distributed := sys.modules.get("distributed")) is None:
        return 0
    try:
        manager = distributed.get_worker().memory_manager
    except ValueError:
        return 0
    return int((manager.memory_limit or 0) * (manager.memory_pause_fraction or 1))


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    """Dask has glibc hand back all freed memory at once. The page faults slow a cut by half."""
    glibc = _glibc() if os.environ.get("MALLOC_TRIM_THRESHOLD_", "").isdigit() else None
    if glibc is None:
        yield
        return
    try:
        for option, size in _MALLOC_OPTIONS.values():
            glibc.mallopt(option, size)
        yield
    finally:
        for name, (option, _) in _MALLOC_OPTIONS.items():
            glibc.mallopt(option, int(os.environ.get(name, _MALLOC_DEFAULT)))


def release_freed() -> None:
    gc.collect()
    if glibc := _glibc():
        glibc.malloc_trim(0)


def _glibc() -> Any:
    return ctypes.CDLL(None) if libc_ver()[0] == "glibc" else None

"""How much memory is free, so that work that cannot fit is refused and not killed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import psutil
import torch

from gnnscope.cluster import worker_memory
from gnnscope.errors import RefusalError

WORTH_CHECKING = 1 << 26  # bytes
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller (version 2 names none): the file with the limit, and the line with what is held.
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_bytes(device: torch.device | None) -> int:
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limits, process = [psutil.virtual_memory().available, *_left_in_cgroups()], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        limits += [] if cap == psutil.RLIM_INFINITY else [cap - process.memory_info().vms]
    if allowed := worker_memory():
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


def require_room(needed: float, device: torch.device | None, work: str) -> int:
    """The bytes that would be left over."""
    free = free_bytes(device)
    if needed > free:
        raise RefusalError(
            f"{work} needs about {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB is free. "
            "Explain fewer predictions with index=, pass mini-batches from a neighbour loader, "
            "or use a machine, or workers, with more memory."
        )
    return int(free - needed)

"""How much memory is free, so that work that cannot fit is refused and not killed."""

import contextlib
from pathlib import Path

import psutil
import torch

from gnnscope.errors import RefusalError

WORTH_CHECKING = 1 << 26  # bytes
_CGROUP = Path("/sys/fs/cgroup")


def free_bytes(device: torch.device | None) -> int:
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    limits = [psutil.virtual_memory().available]
    # A container's or a shell's limit is not in the machine's figure.
    with contextlib.suppress(OSError, ValueError, KeyError):
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        limits.append(int((_CGROUP / "memory.max").read_text()) - int(usage["anon"]))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        limits += [] if cap == psutil.RLIM_INFINITY else [cap - process.memory_info().vms]
    return max(0, min(limits))


def require_room(needed: float, device: torch.device | None, work: str) -> int:
    """The bytes that would be left over."""
    free = free_bytes(device)
    if needed > free:
        raise RefusalError(
            f"{work} needs about {needed / 2**30:.1f} GiB, and {free / 2**30:.1f} GiB is free. "
            "Explain fewer predictions with index=, pass mini-batches from a neighbour loader, "
            "or use a machine with more memory."
        )
    return int(free - needed)

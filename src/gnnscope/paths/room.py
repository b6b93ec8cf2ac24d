"""Refuses work that cannot fit in memory, so that it is not left to be killed."""

import torch

from gnnscope.errors import RefusalError
from gnnscope.memory import free_bytes

WORTH_CHECKING = 1 << 26  # bytes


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

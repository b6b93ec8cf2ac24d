"""Whether two outputs differ by no more than rounding could explain."""

import torch
from torch import Tensor

_WIDEST_ROW = 30  # against the median size: a hub's row may be large, but a mask is larger


def close(a: Tensor, b: Tensor, epsilons: int | None = None) -> bool:
    """Each element is judged by its own size and its row's, so a masked logit hides nothing.

    `epsilons` asks for a tighter tolerance: so many units of the last place.
    """
    if a.shape != b.shape:
        return False
    if not a.is_floating_point() or a.numel() == 0:
        return torch.equal(a, b)
    epsilon = torch.finfo(a.dtype).eps
    tolerance = max(1e-4, 16 * epsilon) if epsilons is None else epsilons * epsilon
    precise = torch.promote_types(a.dtype, torch.float32)
    a, b = (x.to(precise).reshape(len(a) if a.ndim else 1, -1) for x in (a, b))
    differs = (a != b) & ~(a.isnan() & b.isnan())
    if not differs.any():
        return True
    # Rounding near zero is as large as the terms that cancelled, so other values set a floor.
    # Those that are equal in both do not count unless they are small: they may be masks.
    sizes = a.abs().nan_to_num(0, 0, 0)
    usual = torch.maximum(sizes[differs].median(), sizes.where(sizes <= 1, 0).max())
    floor = sizes.where(differs, 0).amax(1, keepdim=True).clamp(usual, _WIDEST_ROW * usual)
    return bool(((a - b).abs() <= tolerance * (sizes + floor))[differs].all())

"""Dense arithmetic that the rules share."""

from collections.abc import Sequence
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.engines.blocks import by_row_blocks

_WORTH_A_CONVOLUTION = 1 << 22  # multiplications


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`. On large inputs, oneDNN's 1x1 convolution is up to 2.5 times as fast as BLAS."""
    large = input.ndim == weight.ndim == 2 and len(input) * weight.numel() >= _WORTH_A_CONVOLUTION
    plain = large and input.layout == weight.layout == torch.strided and input.is_contiguous()
    if not (plain and input.is_cpu and input.dtype == torch.float32 and _has_fast_onednn()):
        return F.linear(input, weight, bias)
    return by_row_blocks(partial(_convolve, weight, bias), [input], [True], len(weight))


def _convolve(weight: Tensor, bias: Tensor | None, input: Tensor) -> Tensor:
    image = input.view(1, len(input), 1, -1).permute(0, 3, 1, 2)
    return F.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).view(len(input), -1)


def add_up(first: Tensor, *others: Tensor) -> Tensor:
    if not others:
        return first
    total = first + others[0]
    for other in others[1:]:
        total += other
    return total


def zeros(like: Tensor, *shape: int) -> Tensor:
    """Read-only zeros that take the memory of one row."""
    return like.new_zeros(1, *shape[1:]).expand(shape)


def average(*parts: Tensor) -> Tensor:
    return add_up(*parts) / len(parts)


def weighted_sum(parts: Sequence[Tensor], weights: Sequence[Tensor] | Tensor) -> Tensor:
    total = parts[0] * weights[0]
    for part, weight in zip(parts[1:], weights[1:], strict=True):
        total.addcmul_(part, weight)
    return total


@cache
def _has_fast_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and "AVX" in torch.backends.cpu.get_cpu_capability()

"""Bag-of-words features, held sparse so that a training pass costs only their entries."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

_MOST_FILLED = 0.1


def sparse_if_words(x: Tensor) -> Tensor:
    """`x` in CSR form if it is nearly all zeros, and otherwise as it is."""
    if x.count_nonzero() > _MOST_FILLED * x.numel():
        return x
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return x.to_sparse_csr()


def word_dropout(x: Tensor, share: float) -> Tensor:
    """Dropout on the entries of a sparse `x`. A dense one is returned as it is."""
    if x.layout != torch.sparse_csr:
        return x
    values = F.dropout(x.values(), share)
    return torch.sparse_csr_tensor(
        x.crow_indices(), x.col_indices(), values, x.shape, check_invariants=False
    )

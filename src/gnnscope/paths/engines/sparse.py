"""Sparse products that hold no edges-by-features tensor."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

NO_SCORE = -1e30  # finite, so that a softmax over relations that are all empty is not NaN
_GATHERED_AT_ONCE = 1 << 24

# torch warns once that CSR tensors are in beta. Filters are shared by all threads, so a call
# cannot safely set one of its own.
with warnings.catch_warnings(action="ignore"):
    torch.zeros(1, 1, device="cpu").to_sparse_csr()


@dataclass(frozen=True, eq=False)
class Compressed:
    """A sparse pattern, row by row. It may repeat an entry."""

    pointers: Tensor
    columns: Tensor
    width: int

    @cached_property
    def rows(self) -> Tensor:
        return torch.repeat_interleave(self.pointers.diff(), output_size=len(self.columns))

    def sum(self, x: Tensor, weights: Tensor | None = None, mode: str = "sum") -> Tensor:
        if len(self.columns) == 0:
            return x.new_zeros(len(self.pointers) - 1, x.shape[1])
        return F.embedding_bag(
            self.columns,
            x.contiguous(),
            self.pointers,
            mode=mode,
            per_sample_weights=None if weights is None else weights.to(x.dtype),
            include_last_offset=True,
        )

    def dot(self, left: Tensor, right: Tensor) -> Tensor:
        """`left[row] · right[column]` for each entry."""
        entries = len(self.columns)
        fits = entries <= len(left) * len(right)  # torch refuses more entries than cells
        if fits and entries > 2048 and left.dtype in (torch.float32, torch.float64):
            # The product needs neither sorted nor distinct columns, which torch would check.
            parts = self.pointers, self.columns, left.new_zeros(entries), (len(left), len(right))
            pattern = torch.sparse_csr_tensor(*parts, check_invariants=False)
            return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()
        step = _GATHERED_AT_ONCE // left.shape[1]
        pieces = zip(self.rows.split(step), self.columns.split(step), strict=True)
        return torch.cat([torch.linalg.vecdot(left[rows], right[cols]) for rows, cols in pieces])

    def softmax(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The softmax within each row, and each row's log-sum-exp (very low for an empty row)."""
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        if len(scores) == 0:
            return scores, scores.new_full((len(self.pointers) - 1, *scores.shape[1:]), NO_SCORE)
        peaks = torch.segment_reduce(scores, "max", offsets=self.pointers, unsafe=True)
        weights = (scores - peaks.index_select(0, self.rows)).exp_()
        totals = torch.segment_reduce(weights, "sum", offsets=self.pointers, unsafe=True)
        weights /= totals.index_select(0, self.rows)
        # A filled row's total is at least 1. The clamp spares the others a slow log(0).
        return weights, totals.clamp_(min=1).log_().add_(peaks).clamp_(min=NO_SCORE)

    def for_heads(self, heads: int, shared_columns: bool) -> "Compressed":
        if heads == 1:
            return self
        largest = heads * max(len(self.columns), self.width, len(self.pointers))
        own = narrow(self.pointers, largest)
        degrees = own.diff().repeat_interleave(heads)
        pointers = F.pad(degrees.cumsum(0, dtype=own.dtype), (1, 0))
        rows = torch.repeat_interleave(degrees, output_size=heads * len(self.columns))
        shifts = own[:-1].repeat_interleave(heads) - pointers[:-1]
        entries = torch.arange(len(rows), dtype=own.dtype, device=own.device)
        entries += shifts.index_select(0, rows)
        columns = self.columns.to(own.dtype).index_select(0, entries)
        if not shared_columns:
            head = torch.arange(heads, dtype=own.dtype, device=own.device).repeat(len(own) - 1)
            columns = head.index_select(0, rows).add_(columns, alpha=heads)
        spread = Compressed(pointers, columns, self.width * (1 if shared_columns else heads))
        vars(spread)["rows"] = rows
        return spread


def stable_order(ids: Tensor, largest: int) -> Tensor:
    """A stable argsort. NumPy's vectorised sort of (id, place) pairs is several times as fast."""
    if not ids.is_cpu or max(largest, len(ids)) >= 2**31:
        return narrow(torch.argsort(ids, stable=True), len(ids))
    pairs = ids.long().numpy() << 32
    pairs |= np.arange(len(ids), dtype=np.int32)
    pairs.sort()
    return torch.from_numpy(pairs.astype(np.int32))


def narrow(ids: Tensor, largest: int) -> Tensor:
    return ids.int() if largest < 2**31 else ids.long()

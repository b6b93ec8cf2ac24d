"""The edges that one hop runs over, with sparse products that hold no edges-by-features tensor."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.paths.graph import Link, pointers_of

_GATHERED_AT_ONCE = 1 << 24


class Edges:
    """Edges from the rows of a hop's senders to the rows of its receivers.

    gnnscope passes a hop only the receivers that matter and the senders that reach them, so the
    row numbers here are not the node numbers of the data.
    """

    def __init__(
        self, link: Link, src: Tensor, dst: Tensor, senders: int, receivers: int, ids: Tensor | None
    ) -> None:
        self.link = link
        self.src, self.dst = src, dst
        self.num_senders, self.num_receivers = senders, receivers
        self.ids = ids  # where each edge lies in the data; None if all are here, in order
        self._by_heads: dict[tuple[int, bool], Compressed] = {}

    @classmethod
    def none(cls, link: Link, senders: int, receivers: int) -> "Edges":
        nothing = link.src[:0]
        return cls(link, nothing, nothing, senders, receivers, nothing)

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def index(self) -> Tensor:
        """As an `edge_index`."""
        return torch.stack([self.src, self.dst])

    @cached_property
    def relations(self) -> list[int]:
        """Those that have an edge here."""
        if self.link.kinds is None:
            return list(self.link.relations) if len(self) else []
        return self.take(self.link.kinds).unique().tolist()

    def rewired(self, copies: dict[int, int]) -> "Edges":
        """With each relation sent from its own copy of the senders, and the others left out."""
        assert self.link.kinds is not None
        table = [copies.get(relation, -1) for relation in self.link.relations]
        copy = self.src.new_tensor(table)[self.take(self.link.kinds)]
        kept = (copy >= 0).nonzero()[:, 0]
        src = (self.src + copy * self.num_senders)[kept]
        senders = self.num_senders * (1 + max(copies.values()))
        ids = kept if self.ids is None else self.ids[kept]
        return Edges(self.link, src, self.dst[kept], senders, self.num_receivers, ids)

    def take(self, attribute: Tensor) -> Tensor:
        """These edges' rows of an attribute that has a row for each edge in the data."""
        return attribute if self.ids is None else attribute.index_select(0, self.ids)

    def sum(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each receiver, the sum of its senders' rows. `weights` has one for each edge."""
        return self._compressed.sum(x, None if weights is None else self._sort(weights))

    def mean(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        shares = self._shares if x.dtype != torch.float64 else self._precise_shares()
        return self._compressed.sum(x, shares if weights is None else shares * self._sort(weights))

    def max(self, x: Tensor) -> Tensor:
        return self._compressed.sum(x, mode="max")

    def by_heads(self, heads: int, shared_senders: bool = False) -> "Compressed":
        """These edges once for each head, between rows numbered `node * heads + head`.

        With `shared_senders`, a sender has one row for all the heads.
        """
        key = heads, shared_senders
        if key not in self._by_heads:
            self._by_heads[key] = self._compressed.for_heads(*key)
        return self._by_heads[key]

    @cached_property
    def _order(self) -> Tensor | None:
        if bool((self.dst[1:] >= self.dst[:-1]).all()):
            return None
        return _narrow(torch.argsort(_narrow(self.dst, self.num_receivers), stable=True), len(self))

    @cached_property
    def _compressed(self) -> "Compressed":
        largest = max(len(self), self.num_senders, self.num_receivers)
        pointers = _narrow(pointers_of(self.dst, self.num_receivers), largest)
        return Compressed(pointers, self._sort(_narrow(self.src, largest)), self.num_senders)

    def _sort(self, values: Tensor) -> Tensor:
        return values if self._order is None else values.index_select(0, self._order)

    @cached_property
    def _shares(self) -> Tensor:
        return self._precise_shares().float()

    def _precise_shares(self) -> Tensor:
        degrees = self._compressed.pointers.diff()
        return (1 / degrees.double()).index_select(0, self._compressed.rows)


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
            with warnings.catch_warnings(action="ignore"):  # torch calls sparse tensors beta
                pattern = torch.sparse_csr_tensor(
                    self.pointers, self.columns, left.new_zeros(entries), (len(left), len(right))
                )
                return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()
        step = _GATHERED_AT_ONCE // left.shape[1]
        pieces = zip(self.rows.split(step), self.columns.split(step), strict=True)
        return torch.cat([torch.linalg.vecdot(left[rows], right[cols]) for rows, cols in pieces])

    def softmax(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The softmax within each row, and each row's log-sum-exp (very low for an empty row)."""
        scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
        if len(scores) == 0:
            return scores, scores.new_full((len(self.pointers) - 1,), NO_SCORE)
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
        own = _narrow(self.pointers, largest)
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


NO_SCORE = -1e30  # finite, so that a softmax over relations that are all empty is not NaN


def _narrow(ids: Tensor, largest: int) -> Tensor:
    return ids.int() if largest < 2**31 else ids.long()

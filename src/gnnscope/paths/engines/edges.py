"""The edges that one hop runs over."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.sparse import Compressed, narrow, stable_order
from gnnscope.paths.graph import Link, pointers_of
from gnnscope.paths.states import STAY


class Edges:
    """Edges from the rows of a hop's senders to the rows of its receivers.

    gnnscope passes a hop only the receivers that matter and the senders that reach them, so the
    row numbers here are not the node numbers of the data.
    """

    _blocks: list[tuple[slice, "Edges"]] | None = None

    def __init__(
        self, link: Link, src: Tensor, dst: Tensor, senders: int, receivers: int, ids: Tensor | None
    ) -> None:
        self.link = link
        self.src, self.dst = src, dst
        self.num_senders, self.num_receivers = senders, receivers
        self.ids = ids  # where each edge lies in the data; None if all are here, in order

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
        """Those that have an edge here, with `STAY` for loops that are no hops."""
        if self.link.kinds is None and self.link.stays is None:
            return list(self.link.relations) if len(self) else []
        return self._kinds().unique().tolist()

    def rewired(self, copies: dict[int, int]) -> "Edges":
        """With each relation sent from its own copy of the senders, and the others left out."""
        key = tuple(copies.items())
        if key in self._rewired:
            return self._rewired[key]
        table = [copies.get(r, -1) for r in (*range(max(self.link.relations) + 1), STAY)]
        copy = self.src.new_tensor(table)[self._kinds()]
        kept = (copy >= 0).nonzero()[:, 0]
        src = (self.src + copy * self.num_senders)[kept]
        senders = self.num_senders * (1 + max(copies.values()))
        ids = kept if self.ids is None else self.ids[kept]
        edges = Edges(self.link, src, self.dst[kept], senders, self.num_receivers, ids)
        if self.link.kinds is None:  # one relation has only two such wirings
            self._rewired[key] = edges
        return edges

    def take(self, attribute: Tensor) -> Tensor:
        """These edges' rows of an attribute that has a row for each edge in the data."""
        return attribute if self.ids is None else attribute.index_select(0, self.ids)

    def sum(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each receiver, the sum of its senders' rows. `weights` has one for each edge."""
        return self._compressed.sum(x, None if weights is None else self._sort(weights))

    def mean(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        degrees = self._compressed.pointers.diff().clamp_(min=1)[:, None]
        if x.element_size() >= 4:
            return self.sum(x, weights).div_(degrees)
        shares = (1 / degrees[:, 0]).index_select(0, self._compressed.rows)  # a sum may overflow
        return self._compressed.sum(x, shares if weights is None else shares * self._sort(weights))

    def max(self, x: Tensor) -> Tensor:
        return self._compressed.sum(x, mode="max")

    def by_heads(self, heads: int, shared_senders: bool = False) -> Compressed:
        """These edges once for each head, between rows numbered `node * heads + head`.

        With `shared_senders`, a sender has one row for all the heads.
        """
        key = heads, shared_senders
        if key not in self._by_heads:
            self._by_heads[key] = self._compressed.for_heads(*key)
        return self._by_heads[key]

    def blocks(self, receivers: int, edges: int) -> list[tuple[slice, "Edges"]]:
        """Runs of about so many receivers or edges at most. None if one or two would do."""
        if self.num_receivers <= 2 * receivers and len(self) <= 2 * edges:
            return []
        if self._blocks is None:
            pointers = self._compressed.pointers
            marks = torch.arange(0, len(self), edges, device=pointers.device)
            starts = torch.searchsorted(pointers, marks.to(pointers.dtype)).tolist()
            bounds = sorted({*starts, *range(0, self.num_receivers, receivers), self.num_receivers})
            self._blocks = [(slice(*run), _Block(self, *run)) for run in pairwise(bounds)]
        return self._blocks

    def with_own_senders(self) -> tuple[Tensor, "Edges"]:
        """The senders that have an edge here, and these edges from just those rows."""
        if len(self) == 0:
            return self.src.new_zeros(1), Edges.none(self.link, 1, self.num_receivers)
        picked, src = self.src.unique(return_inverse=True)
        return picked, Edges(self.link, src, self.dst, len(picked), self.num_receivers, self.ids)

    def _kinds(self) -> Tensor:
        link = self.link
        own = torch.full_like(self.src, link.relations[0])
        kinds = own if link.kinds is None else self.take(link.kinds)
        return kinds if link.stays is None else kinds.masked_fill(self.take(link.stays), STAY)

    @cached_property
    def _rewired(self) -> dict[Any, "Edges"]:
        return {}

    @cached_property
    def _by_heads(self) -> dict[tuple[int, bool], Compressed]:
        return {}

    @cached_property
    def _order(self) -> Tensor | None:
        if bool((self.dst[1:] >= self.dst[:-1]).all()):
            return None
        return stable_order(self.dst, self.num_receivers)

    @cached_property
    def _compressed(self) -> Compressed:
        largest = max(len(self), self.num_senders, self.num_receivers)
        pointers = narrow(pointers_of(self.dst, self.num_receivers), largest)
        return Compressed(pointers, self._sort(narrow(self.src, largest)), self.num_senders)

    def _sort(self, values: Tensor) -> Tensor:
        return values if self._order is None else values.index_select(0, self._order)


class _Block(Edges):
    """A run of another's receivers. It keeps no edge lists of its own, to save their memory."""

    def __init__(self, whole: Edges, start: int, end: int) -> None:
        self.link, self.num_senders, self.num_receivers = whole.link, whole.num_senders, end - start
        pattern = whole._compressed
        self._span = slice(int(pattern.pointers[start]), int(pattern.pointers[end]))
        pointers = pattern.pointers[start : end + 1] - self._span.start
        self._compressed = Compressed(pointers, pattern.columns[self._span], pattern.width)
        self._order, self._whole_order, self._whole_ids = None, whole._order, whole.ids

    def __len__(self) -> int:
        return len(self._compressed.columns)

    def __getattr__(self, name: str) -> Tensor:
        if name in ("src", "dst"):
            return (self._compressed.columns if name == "src" else self._compressed.rows).long()
        if name != "ids":
            raise AttributeError(name)
        span, order = self._span, self._whole_order
        places = torch.arange(span.start, span.stop) if order is None else order[span].long()
        places = places.to(self.link.src.device)
        return places if self._whole_ids is None else self._whole_ids[places]

"""Follows the data's edges through masks, sorts and added loops, to the link that they form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.nesting import replace_tensors, tensors_in
from gnnscope.paths.engines.origins import Ends, Origin
from gnnscope.paths.engines.tape import Tape
from gnnscope.paths.graph import Link, last_self_edges

SAME_VALUES = frozenset("to long int contiguous clone detach cpu cuda data".split())  # noqa: SIM905
# These only rearrange the entries of their first argument.
_REARRANGING = frozenset(
    """__getitem__ select unbind index_select masked_select narrow chunk split tensor_split cat
    concat concatenate stack vstack hstack flip flipud view reshape flatten squeeze unsqueeze expand
    broadcast_to repeat tile t T mT transpose permute""".split()  # noqa: SIM905
)


class EdgeLists:
    """With `backward`, an undirected graph's edges go from `edge_index[1]` to `edge_index[0]`."""

    def __init__(self, tape: Tape, backward: bool) -> None:
        self._tape, self._backward = tape, backward
        self._whole: dict[Link, Ends] = {}
        self._reversed: dict[Link, Link] = {}
        self._derived: list[tuple[Ends, Tensor, Link]] = []

    def origin_of(self, tensor: Tensor) -> Origin:
        """As the tape's, but an adjacency in the data gets its codes now, when they are needed."""
        tape = self._tape
        origin, link = tape.origin_of(tensor), tape.links.get(id(tensor))
        if link is None or link.ids is not None or origin.ends or tensor.layout != torch.strided:
            return origin
        return replace(origin, ends=self.ends_of(link))

    def ends_of(self, link: Link) -> Ends:
        """Of all the link's edges, as an `edge_index`."""
        if link not in self._whole:
            codes = torch.arange(2 * len(link), device=link.src.device).view(-1, 2).T
            if self._backward and _is_symmetric(link):
                self._whole[link] = Ends(replace(link, src=link.dst, dst=link.src), codes.flip(0))
            else:
                self._whole[link] = Ends(link, codes)
        return self._whole[link]

    def reversed(self, ends: Ends) -> Ends:
        """The same entries as ends of the reversed edges, of which senders are the receivers."""
        link, codes = ends.link, ends.codes
        flipped = self._reversed.setdefault(link, replace(link, src=link.dst, dst=link.src))
        return Ends(flipped, torch.where(codes < 0, codes, codes ^ 1))

    def follow(
        self, name: str, func: Any, args: Sequence[Any], kwargs: Any, result: Any
    ) -> list[Ends] | None:
        """The ends of each tensor in the result, if this call only rearranges edge lists."""
        moved = tensors_in(args[:1])
        known = [ends for t in moved if (ends := self.origin_of(t).ends) is not None]
        if not known or any(ends.link is not known[0].link for ends in known):
            return None
        link = known[0].link
        if name in SAME_VALUES:
            return known if result.dtype in (torch.long, torch.int) else None
        if name == "sort" and moved[0].ndim == 1:
            return [Ends(link, known[0].codes[result[1]])]
        if name not in _REARRANGING or any(isinstance(arg, torch.dtype) for arg in args):
            return None

        def codes_of(tensor: Tensor) -> Tensor:
            ends = self.origin_of(tensor).ends
            return torch.full_like(tensor, -1, dtype=torch.long) if ends is None else ends.codes

        func = Tensor.reshape if name == "view" else func
        codes = func(replace_tensors(args[0], codes_of), *args[1:], **kwargs)
        chosen_by_edges = any(self.origin_of(t).from_edges for t in tensors_in(args[1:]))
        if chosen_by_edges and _merges_relations(link, known[0].codes, codes):
            return None
        return [Ends(link, part) for part in tensors_in(codes)]

    def link_into(self, receivers: Tensor, ends: Ends, count: int) -> Link:
        """The edges whose receivers are listed here, among `count` nodes."""
        whole, codes = ends.link, ends.codes
        for known, values, link in self._derived:
            same_codes = known.link is whole and torch.equal(known.codes, codes)
            if same_codes and torch.equal(values, receivers):
                return link
        link = whole
        if not torch.equal(codes, torch.arange(1, 2 * len(whole) + 1, 2, device=codes.device)):
            link = _derive(whole, receivers.long().clone(), codes, count)
        self._derived.append((ends, receivers.clone(), link))
        return link

    def as_link(self, edge_index: Tensor, counts: dict[str, int]) -> Link | None:
        """The link that this tensor lists, if it is an `edge_index` made from the data's."""
        ends = self.origin_of(edge_index).ends
        if ends is None or edge_index.ndim != 2 or len(edge_index) != 2:
            return None
        into = Ends(ends.link, ends.codes[1])
        if not (are_receivers(into) and are_senders_of(ends.codes[0], into.codes)):
            return None
        link = self.link_into(edge_index[1], into, counts[ends.link.receiver])
        return link if torch.equal(link.src, edge_index[0].long()) else None


def are_receivers(ends: Ends) -> bool:
    """Whether each entry is the receiver of its edge, or a loop that could be added."""
    has_loops = bool((ends.codes < 0).any())
    is_odd = bool((ends.codes & 1).all())
    return is_odd and not (has_loops and ends.link.sender != ends.link.receiver)


def are_senders_of(codes: Tensor, receivers: Tensor) -> bool:
    return bool(((codes == receivers - 1) | (receivers < 0)).all())


def _is_symmetric(link: Link) -> bool:
    """Whether each relation has each of its edges in both directions, equally often."""
    if link.sender != link.receiver:
        return False
    return all(
        torch.equal(_cells(one.src, one.dst).sort()[0], _cells(one.dst, one.src).sort()[0])
        for one in link.by_relation.values()
    )


def _derive(whole: Link, dst: Tensor, codes: Tensor, count: int) -> Link:
    is_added = codes < 0
    real, edges = (~is_added).nonzero()[:, 0], codes[~is_added] >> 1
    src = dst.index_put((real,), whole.src[edges])
    stays = is_added if whole.stays is None else is_added.index_put((real,), whole.stays[edges])
    if is_added.any():
        # Where the model gave every node a loop, some may have merged with a self-edge.
        last = last_self_edges(src, dst, count)
        if bool((last >= 0).all()):
            has_stay = stays.new_zeros(count).index_fill_(0, dst[stays], True)
            stays = stays.index_fill(0, last[~has_stay], True)
    kinds = whole.kinds
    if kinds is not None:
        kinds = torch.zeros_like(dst).index_put_((real,), kinds[edges])
    changes: dict[str, Any] = {"kinds": kinds, "stays": stays if stays.any() else None}
    return replace(whole, src=src, dst=dst, layout=torch.strided, values=None, **changes)


def _merges_relations(link: Link, before: Tensor, after: Any) -> bool:
    """Whether an edge was dropped as a repeat of one that may belong to another relation."""
    if link.kinds is None or not isinstance(after, Tensor):
        return False
    had, kept = ((codes[codes >= 0] >> 1).unique() for codes in (before, after))
    cells = _cells(link.src, link.dst)
    return bool(torch.isin(cells[had[~torch.isin(had, kept)]], cells[kept]).any())


def _cells(rows: Tensor, columns: Tensor) -> Tensor:
    return (rows << 32) + columns

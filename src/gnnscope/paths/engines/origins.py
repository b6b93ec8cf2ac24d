"""What the rows of a tensor stand for. This is how a record proves where values move."""

from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.graph import Link

NOBODY = -1  # the owner of a row that holds nothing of any node
_TYPE_BITS = 32
LINKS = 1 << 62  # plus its place, the owner of a row that belongs to a scored link
_MEANING = ("kind", "content", "owners", "from_edges", "ends", "runs_of", "fault")


class Untraceable(Exception):
    """The model does something that the record cannot follow. The message says what and where."""

    layer: Any = None  # the message-passing layer inside which it happened
    in_readout = False  # whether it is harmless after the last hop of a graph-level model
    goes_backward = False  # whether messages go against the edges


class Kind(Enum):
    FREE = auto()  # no axis is known to run over nodes: weights, edge attributes, statistics
    NODES = auto()  # row `n` belongs to node `n`
    PICKED = auto()  # rows of nodes in another arrangement, such as one for each edge
    PAIRS = auto()  # two axes run over nodes, as in the scores of attention among all nodes


class Content(IntEnum):
    NONE = 0
    DEGREE = 1  # counts or weights of a node's edges, and what follows from them alone
    FEATURES = 2


@dataclass(frozen=True, eq=False)
class Ends:
    """For each entry of an integer tensor, which end of which edge of `link` it is.

    A code is twice the edge's position, plus one for its receiver. It is negative for a number
    from elsewhere, such as an added self-loop.
    """

    link: Link
    codes: Tensor


@dataclass(frozen=True, eq=False)
class Origin:
    kind: Kind = Kind.FREE
    axis: int = 0  # of the rows
    content: Content = Content.NONE
    second_axis: int | None = None  # of PAIRS
    was_picked: bool = False  # whether PAIRS are of picked rows
    owners: Tensor | None = None  # of PICKED rows, unless one mixes nodes; of PAIRS' diagonal
    slots: Tensor | None = None  # the owners in a padded batch, as `[graphs, rows]`
    on_edges: bool = False  # whether rows were picked by the ends of edges
    selection: Any = None  # the step of a computed mask that will pick some of these rows
    from_edges: bool = False  # whether it is a constant that was computed from an edge list
    ends: Ends | None = None
    runs_of: Tensor | None = None  # of a CSR's pointers: the rows that they compress
    doubt: Untraceable | None = None  # why its rows may not be taken for nodes
    fault: Untraceable | None = None  # why its value may not be used at all

    @property
    def has_rows(self) -> bool:
        return self.kind is not Kind.FREE

    def is_like(self, old: "Origin") -> bool:
        """Whether a tensor that is changed in place, from `old` to this, means what it did."""
        same = all(getattr(self, name) is getattr(old, name) for name in _MEANING)
        return same and self.axis == old.axis and bool(self.doubt) == bool(old.doubt)

    def as_nodes(self, axis: int = 0) -> "Origin":
        """For a tensor that is used as if it had a row for each node along `axis`."""
        if self.kind is Kind.NODES and self.axis == axis:
            return self
        fault = self.fault or self.doubt
        return Origin(Kind.NODES, axis, self.content or Content.FEATURES, fault=fault)


FREE = Origin()
FEATURES = Origin(Kind.NODES, content=Content.FEATURES)


def merged(origins: list[Origin]) -> Origin:
    """Of a value without rows that is computed from these."""
    return Origin(
        content=max((origin.content for origin in origins), default=Content.NONE),
        from_edges=any(origin.from_edges for origin in origins),
        doubt=next((origin.doubt for origin in origins if origin.doubt), None),
        fault=worst(*(origin.fault for origin in origins)),
    )


def worst(*faults: Untraceable | None) -> Untraceable | None:
    return min(filter(None, faults), key=lambda fault: fault.in_readout, default=None)


def owners_of(origin: Origin, size: int, device: torch.device) -> Tensor | None:
    """A number for the node of each row. Node types are told apart by their sizes."""
    if origin.kind is Kind.NODES:
        return torch.arange(size, device=device) + (size << _TYPE_BITS)
    return origin.owners if origin.has_rows else torch.full((size,), NOBODY, device=device)


def node_numbers(owners: Tensor) -> Tensor:
    return owners & ((1 << _TYPE_BITS) - 1)


def with_owners(origin: Origin, owners: Tensor | None) -> Origin:
    """Picked rows that are back in their first order are nodes again."""
    if owners is not None and not origin.on_edges:
        own = owners_of(FEATURES, len(owners), owners.device)
        if bool(((owners == own) | (owners == NOBODY)).all()):
            return Origin(Kind.NODES, origin.axis, origin.content, fault=origin.fault)
    return replace(origin, kind=Kind.PICKED, owners=owners)


def is_uniform(tensor: Tensor) -> bool:
    if tensor.layout != torch.strided:
        return False
    return tensor.numel() == 0 or bool((tensor == tensor[(0,) * tensor.ndim]).all())

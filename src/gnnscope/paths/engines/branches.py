"""Finds a model that has code of its own for a relation without edges, which a cut must run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnscope.model.reach import is_users
from gnnscope.paths.engines.tape import call_stack
from gnnscope.paths.graph import Link, TypedGraph


class CodeRun(TorchFunctionMode):
    """Collects the places in the user's code from which torch is called."""

    def __init__(self) -> None:
        super().__init__()
        self.places: set[Any] = set()

    @contextmanager
    def watch(self, _data: Any) -> Iterator[None]:
        with self:
            yield

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        own = (f for f in call_stack() if is_users(f.f_globals.get("__name__")))
        self.places.update((frame.f_code, frame.f_lasti) for frame in own)
        return func(*args, **(kwargs or {}))


def without_hops(graph: TypedGraph) -> Any:
    """The graph's data with no edges but its stays."""

    def wire(link: Link) -> tuple[Tensor, Tensor, Tensor]:
        ids = (torch.zeros_like(link.src) if link.stays is None else link.stays).nonzero()[:, 0]
        return link.src[ids], link.dst[ids], ids

    return graph.rebuild(None, wire)

"""Finds from a model's outputs alone how far it sees, and from which node types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from gnnscope.paths.engines.copies import Copies, features_of
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.task import Task

MAX_PROBED_DEPTH = 16

_SENDER_DEGREE = (
    "the model scales messages by their sender's degree, as GCNConv does, and a cut in an unrolled "
    "graph would change that degree. Such a model must be traced: use one-hop layers that "
    "normalise inside their own forward"
)


class CannotUnroll(Exception):
    """An unrolled graph would give wrong answers for this model. The message says why."""


@dataclass(frozen=True)
class Reach:
    depth: int
    is_certain: bool  # otherwise an influence too faint to measure may lie further out
    starts: tuple[str, ...]  # the node types whose incoming messages reach the output


def probe_reach(run: Callable[..., Tensor], sample: TypedGraph, task: Task) -> Reach:
    """`run(data, within=None)` gives the model's scores on any graph of the sample's kind."""
    rows = task.num_items(sample)

    def chain(levels: int, is_cut: Callable[[int, int], bool]) -> Copies:
        """Copy k sends to copy k - 1, and the last one to itself."""
        names = dict.fromkeys(sample.counts, range(levels + 1))
        return Copies(sample, 0, names, lambda k, r: [] if is_cut(k, r) else [min(k + 1, levels)])

    def matters(levels: int, is_cut: Callable[[int, int], bool]) -> bool:
        whole = run(chain(levels, _nothing).data)[:rows]
        return _differ(whole, run(chain(levels, is_cut).data)[:rows])

    def nan_arrives(copies: Copies, level: int) -> bool:
        """NaN arrives however faint the influence is."""
        clean = run(copies.data)[:rows]
        copies.change_features(level, _poison)
        try:
            return _differ(clean, run(copies.data)[:rows])
        except CannotUnroll:
            return True

    def edges_matter(hops: int) -> bool:
        return matters(max(hops - 1, 1), lambda k, r: k >= hops - 1)

    # A model that checks all its values at once sees NaN where no message carries it.
    takes_nan = not nan_arrives(chain(1, lambda k, r: k == 0), 1)
    spied, spy = chain(1, _nothing), _RootSpy({2 * count for count in sample.counts.values()})
    for level in (0, 1) if takes_nan else ():
        spied.change_features(level, _poison)
    run(spied.data, spy)
    if spy.saw_root:
        raise CannotUnroll(_SENDER_DEGREE)
    by_edges = _farthest(edges_matter)
    by_features = _farthest(lambda hops: takes_nan and nan_arrives(chain(hops, _nothing), hops))
    if 0 < by_features < by_edges and all(features_of(sample, t) for t in sample.counts):
        raise CannotUnroll(_SENDER_DEGREE)
    found = max(by_features, by_edges)
    starts = task.start_types(sample.schema)
    if task.kind == "graph":
        into = sample.schema.into
        starts = [t for t in starts if matters(1, lambda k, r, t=t: k == 0 and r in into[t])]  # type: ignore[misc]
    return Reach(found, 0 < by_features == found <= MAX_PROBED_DEPTH, tuple(starts))


def _farthest(reaches: Callable[[int], bool]) -> int:
    hops = 0
    while hops <= MAX_PROBED_DEPTH and reaches(hops + 1):
        hops += 1
    return hops


def _differ(a: Tensor, b: Tensor) -> bool:
    if not a.is_floating_point():
        return not torch.equal(a, b)
    # Only a GPU sums in an order that varies from run to run.
    noise = (4 if a.is_cpu else 64) * torch.finfo(a.dtype).eps * float(a.nan_to_num().abs().max())
    return not torch.allclose(a, b, rtol=0, atol=noise, equal_nan=True)


def _nothing(level: int, relation: int) -> bool:
    return False


def _poison(x: Tensor) -> Tensor:
    return torch.full_like(x, torch.nan)


class _RootSpy(TorchFunctionMode):
    """Sees a square root of one number per node. With NaN features, a finite one is a degree."""

    def __init__(self, node_counts: set[int]) -> None:
        super().__init__()
        self.saw_root = False
        self._node_counts = node_counts

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        halves = name == "pow" and isinstance(args[-1], float) and abs(args[-1]) == 0.5
        if (halves or name in ("sqrt", "rsqrt")) and isinstance(values := args[0], Tensor):
            per_node = values.numel() in self._node_counts and len(values) == values.numel()
            self.saw_root |= per_node and bool(values.isfinite().all())
        return func(*args, **(kwargs or {}))

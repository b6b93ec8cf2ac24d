"""Finds from a model's outputs alone how far it sees, and from which node types."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gnnscope.model.tolerance import close
from gnnscope.paths.engines.copies import Copies
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.task import Task

MAX_PROBED_DEPTH = 16

Run = Callable[..., Tensor]
IsCut = Callable[[int, int], bool]  # from the level of the receivers, and the relation


class CannotUnroll(Exception):
    """An unrolled graph would give wrong answers for this model. The message says why."""


@dataclass(frozen=True)
class Reach:
    depth: int
    is_certain: bool  # otherwise an influence too faint to measure may lie further out
    starts: tuple[str, ...]  # the node types whose incoming messages reach the output


def probe_reach(run: Run, sample: TypedGraph, task: Task) -> Reach:
    """`run(data)` gives the model's scores on any graph of the sample's kind."""
    rows = task.num_items(sample)

    def nan_arrives(copies: Copies, level: int) -> bool:
        """NaN arrives however faint the influence is."""
        clean = run(copies.data)[:rows]
        copies.change_features(level, _poison)
        try:
            return _differ(clean, run(copies.data)[:rows])
        except CannotUnroll:
            return True

    # A model that checks all its values at once sees NaN where no message carries it.
    takes_nan = not nan_arrives(_chain(sample, 1, lambda k, r: k == 0), 1)
    by_edges = _farthest(partial(edges_matter, run, sample, task))
    by_features = _farthest(lambda hops: takes_nan and nan_arrives(_chain(sample, hops), hops))
    found = max(by_features, by_edges)
    starts = task.start_types(sample.schema)
    if task.kind == "graph":
        into = sample.schema.into
        matters = partial(_matters, run, sample, task, 1)
        starts = [t for t in starts if matters(lambda k, r, t=t: k == 0 and r in into[t])]  # type: ignore[misc]
    return Reach(found, 0 < by_features == found <= MAX_PROBED_DEPTH, tuple(starts))


def edges_matter(run: Run, graph: TypedGraph, task: Task, hops: int) -> bool:
    """Whether the output changes without the edges that lie this many hops away."""
    return _matters(run, graph, task, max(hops - 1, 1), lambda k, r: k >= hops - 1)


def _matters(run: Run, graph: TypedGraph, task: Task, levels: int, is_cut: IsCut) -> bool:
    whole, cut = (run(_chain(graph, levels, test).data) for test in (None, is_cut))
    return _differ(whole[: task.num_items(graph)], cut[: task.num_items(graph)])


def _chain(graph: TypedGraph, levels: int, is_cut: IsCut | None = None) -> Copies:
    """Copy k sends to copy k - 1, and the last one to itself."""

    def sources(level: int, relation: int) -> list[int]:
        return [] if is_cut and is_cut(level, relation) else [min(level + 1, levels)]

    return Copies(graph, 0, dict.fromkeys(graph.counts, range(levels + 1)), sources)


def _farthest(reaches: Callable[[int], bool]) -> int:
    hops = 0
    while hops <= MAX_PROBED_DEPTH and reaches(hops + 1):
        hops += 1
    return hops


def _differ(a: Tensor, b: Tensor) -> bool:
    # Only a GPU sums in an order that varies from run to run.
    return not close(a, b, epsilons=2 if a.is_cpu else 32)


def _poison(x: Tensor) -> Tensor:
    return torch.full_like(x, torch.nan)

"""The paper's comparisons: an edge type or a node type at one layer, and attention weights."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscope.errors import InputError, RefusalError
from gnnscope.paths.catalog import Catalog
from gnnscope.paths.engines.memo import Memo
from gnnscope.paths.engines.plan import Node, Plan
from gnnscope.paths.engines.replay import PathCuts, Replay
from gnnscope.paths.engines.steps import Hop, Record
from gnnscope.paths.engines.traced import Traced
from gnnscope.paths.marks import Mark, shares_hit
from gnnscope.paths.part import Part
from gnnscope.paths.results import Baseline
from gnnscope.paths.scoring import CHANGED, OUTPUT_CHANGE, Scorer
from gnnscope.paths.states import STAY
from gnnscope.paths.trials import measures
from gnnscope.paths.workload import Workload

_MAX_SETS = 20_000


def baseline(
    work: Workload, catalog: Catalog, sparsity: str, method: str, max_distance: int = 1
) -> Baseline:
    if work.engine != "traced":
        why = work.engine_reason or "engine='unrolled' was asked for"
        raise RefusalError(f"{method} needs the model's layers, but it is not traced: {why}.")
    averages, scorer = method == "node_averaging", work.scorer
    marks = sorted(set().union(*work.parts.ask(lambda part: _LayerCuts(part, averages).marks)))
    attention = _attention(work) if method == "attention" else {}
    marks = [mark for mark in marks if mark in attention or method != "attention"]
    sizes = range(1, min(max_distance, len(marks)) + 1)
    if sum(comb(len(marks), size) for size in sizes) > _MAX_SETS:
        raise InputError(
            f"The model has {len(marks):,} edge types at its layers, which make over "
            f"{_MAX_SETS:,} sets. Lower max_distance=."
        )
    sets = [chosen for size in sizes for chosen in combinations(marks, size)]
    shares = shares_hit(work.schema, work.depth, catalog.own_shares(sparsity), sets)
    states = [frozenset(chosen) for chosen in sets]
    tallies = np.sum(work.parts.ask(lambda part: _tally(part, averages, states, scorer)), axis=0)

    def names(chosen: Sequence[Mark]) -> list[str]:
        return [m.component if averages else work.schema.text((m.component,)) for m in chosen]

    leading: dict[str, Any] = {
        "layer": [tuple(m.layer for m in c) if max_distance > 1 else c[0].layer for c in sets],
        "component": [tuple(names(c)) if max_distance > 1 else names(c)[0] for c in sets],
        "distance": [len(chosen) for chosen in sets],
    }
    order = np.lexsort(
        [-tallies[:, OUTPUT_CHANGE], -tallies[:, CHANGED] * scorer.readout.is_single_label]
    )
    if attention:
        leading["attention"] = np.array([attention[mark] for mark in marks])
        order = np.argsort(-leading["attention"], kind="stable")
    frame = measures(work, tallies, shares, leading).iloc[order].reset_index(drop=True)
    return Baseline(method, frame, work.describe(sparsity))


class _LayerCuts(PathCuts):
    """States that are sets of marks."""

    def __init__(self, part: Part, averages: bool) -> None:
        self.engine = _traced(part)
        record = self.engine.record
        if averages and record.has_hops_outside_layers:
            raise RefusalError(
                "node_averaging needs to know where each layer begins, but the model passes "
                "messages outside any layer. Move that code into a MessagePassing layer."
            )
        # A mean needs all of a type's rows.
        plan = Plan(
            record.steps, [(record.output, part.slice.rows)], record.embeddings if averages else ()
        )
        self.output = plan.outputs[0]
        self._own = {node: frozenset(_marks_of(node, record, averages)) for node in plan.nodes}
        self._seen: dict[Node, frozenset[Mark]] = {}
        for node in plan.nodes:
            self._seen[node] = self._own[node].union(*(self._seen[n] for n in node.inputs))
        self._averages = averages
        self.marks = self._seen[self.output]

    def seen_by(self, node: Node, state: frozenset[Any]) -> frozenset[Any]:
        return state & self._seen[node]

    def passed_on(self, node: Node, source: Node, state: frozenset[Any]) -> frozenset[Any]:
        return self.seen_by(source, state)

    def across(self, node: Node, state: frozenset[Any], relation: int) -> frozenset[Any] | None:
        assert isinstance(node.step, Hop)
        return None if Mark(node.step.layer, relation) in state else state

    def finish(self, node: Node, state: frozenset[Any], value: Any) -> Any:
        if self._averages and state & self._own[node]:
            return value.mean(dim=0, keepdim=True).expand_as(value).contiguous()
        return value


def _traced(part: Part) -> Traced:
    assert isinstance(part.engine, Traced)
    return part.engine


def _marks_of(node: Node, record: Record, averages: bool) -> Iterable[Mark]:
    if averages:
        return (Mark(*entry) for entry in record.embeddings.get(node.step, ()))  # type: ignore[arg-type]
    if not isinstance(node.step, Hop):
        return ()
    return (Mark(node.step.layer, relation) for relation in node.relations if relation != STAY)


def _tally(part: Part, averages: bool, states: Sequence[Any], scorer: Scorer) -> np.ndarray:
    cuts = _LayerCuts(part, averages)

    def run(states: Sequence[Any], emit: Callable[[int, Tensor], None]) -> None:
        with cuts.engine.runner.running_layers(part.slice.graph.data) as guard:
            Replay(Memo(cuts.engine.memo.budget), guard, cuts).run(cuts.output, states, emit)

    return part.tally(states, scorer, run=run)


def _attention(work: Workload) -> dict[Mark, float]:
    """The mean share of a receiver's attention that goes to each relation, at each layer."""
    sums: dict[Mark, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for found in work.parts.ask(_attention_sums):
        for mark, total, count in found:
            sums[mark] += total, count
    if not sums:
        raise RefusalError(
            "attention needs layers that weigh relations against each other: HGTConv or HANConv."
        )
    return {mark: float(total / count) for mark, (total, count) in sums.items() if count}


def _attention_sums(part: Part) -> list[tuple[Mark, float, int]]:
    engine = _traced(part)
    noted = [(Mark(*key), step) for key, steps in engine.record.attention.items() for step in steps]
    plan = Plan(engine.record.steps, [(step, None) for _, step in noted])
    memo, found = Memo(engine.memo.budget), []
    with engine.runner.running_layers(part.slice.graph.data) as guard:
        for (mark, _), node in zip(noted, plan.outputs, strict=True):
            shares: dict[int, Tensor] = {}
            Replay(memo, guard).run(node, [frozenset()], shares.__setitem__)
            found.append((mark, float(shares[0].sum(dtype=torch.float64)), shares[0].numel()))
    return found

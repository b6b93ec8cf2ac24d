"""Evaluates a plan in many states, computing each (node, what it sees of the state) once."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.blocks import assemble, block_values, row_width
from gnnscope.paths.engines.buffers import reusing_buffers
from gnnscope.paths.engines.edges import Edges
from gnnscope.paths.engines.memo import NEVER, Memo
from gnnscope.paths.engines.plan import Node
from gnnscope.paths.engines.steps import Hop
from gnnscope.paths.states import INTACT, STAY, across

Job = tuple[Node, frozenset[Any]]
# The jobs that a job reads and, for a hop, which copy of the senders each uncut relation uses.
Recipe = tuple[list[Job], dict[int, int]]

_STATES_AT_ONCE = 4096
_FEW_STATES = 40
_UNGUARDED = nullcontext()


class PathCuts:
    """What a state means. The baselines give it another meaning."""

    def seen_by(self, node: Node, state: frozenset[Any]) -> frozenset[Any]:
        return frozenset(filter(node.view.sees, state))

    def passed_on(self, node: Node, source: Node, state: frozenset[Any]) -> frozenset[Any]:
        return state if source.view is node.view else self.seen_by(source, state)

    def across(self, node: Node, state: frozenset[Any], relation: int) -> frozenset[Any] | None:
        return across(state, relation)

    def finish(self, node: Node, state: frozenset[Any], value: Any) -> Any:
        return value


@dataclass(frozen=True)
class Replay:
    memo: Memo
    guard: AbstractContextManager[Any]  # entered around the user's own code
    cuts: PathCuts = field(default_factory=PathCuts)
    expects_more: bool = False  # whether calls with similar states are likely to follow

    @reusing_buffers()
    def run(
        self, output: Node, states: Sequence[frozenset[Any]], emit: Callable[[int, Any], None]
    ) -> None:
        """Call `emit(position, value)` with the output in each state, in the order given."""
        for start in range(0, len(states), _STATES_AT_ONCE):
            some = states[start : start + _STATES_AT_ONCE]
            schedule = _Schedule([(output, self.cuts.seen_by(output, s)) for s in some], self)
            for turn in range(len(some)):
                emit(start + turn, schedule.compute(turn))


class _Schedule:
    """Looks ahead over all its states, so that a value is kept just until its last use."""

    def __init__(self, roots: list[Job], replay: Replay) -> None:
        memo = replay.memo
        self._roots, self._memo, self._cuts, self._guard = roots, memo, replay.cuts, replay.guard
        self._keeps_tails = replay.expects_more and len(roots) <= _FEW_STATES
        self._recipes: dict[Job, Recipe] = {}
        self._turns: dict[Job, list[int]] = {}
        for turn, root in enumerate(roots):
            waiting = [root]
            while waiting:
                job = waiting.pop()
                turns = self._turns.get(job)
                if turns is not None:
                    if turns[-1] != turn:
                        turns.append(turn)
                    continue
                self._turns[job] = [turn]
                if job in memo:
                    memo.expect(job, turn)
                else:
                    waiting += self._recipe(job)[0]

    def compute(self, turn: int) -> Any:
        root, memo = self._roots[turn], self._memo
        values: dict[Job, Any] = {}
        readers: Counter[Job] = Counter([root])
        missing, waiting = [], [root]
        while waiting:
            job = waiting.pop()
            if job in memo:
                values[job] = memo[job]
                self._keep(job, values[job], turn)
                continue
            missing.append(job)
            for source in self._recipe(job)[0]:
                if source not in readers:
                    waiting.append(source)
                readers[source] += 1
        for job in sorted(missing, key=lambda job: job[0].order):
            sources, copies = self._recipe(job)
            step = job[0].step
            with self._guard if step is not None and step.runs_user_code else _UNGUARDED:
                values[job] = self._run(job, [values[source] for source in sources], copies)
            for source in sources:
                readers[source] -= 1
                if not readers[source]:
                    del values[source]
            self._keep(job, values[job], turn)
        return values[root]

    def _keep(self, job: Job, value: Any, turn: int) -> None:
        node, state = job
        turns = self._turns.get(job, ())
        later = bisect_right(turns, turn)
        if not (node.inputs or node.edges is not None):
            return
        if later < len(turns):
            self._memo.put(job, value, turns[later])
        elif node.is_shared and self._may_recur(state, self._roots[turn][1]):
            self._memo.put(job, value, NEVER)
        else:
            self._memo.drop(job)

    def _may_recur(self, state: frozenset[Any], root: frozenset[Any]) -> bool:
        """Later calls want the intact values and parts of sets again. Small ones share tails."""
        is_tail = len(state) == 1 and state != root and self._keeps_tails
        return not state or len(state) < len(root) or is_tail

    def _recipe(self, job: Job) -> Recipe:
        recipe = self._recipes.get(job)
        if recipe is None:
            recipe = self._recipes[job] = self._find_recipe(*job)
        return recipe

    def _find_recipe(self, node: Node, state: frozenset[Any]) -> Recipe:
        cuts = self._cuts
        senders, others = node.inputs[: node.senders], node.inputs[node.sent :]
        jobs = [(s, cuts.passed_on(node, s, state) if state else state) for s in others]
        if not isinstance(node.step, Hop):
            return jobs, {}
        groups: dict[tuple[Job, ...], int] = {}
        copies = {}
        for relation in node.relations:
            stays = relation == STAY
            beyond = state if stays else cuts.across(node, state, relation)
            if beyond is not None:
                sources = node.inputs[node.senders : node.sent] if stays else senders
                group = tuple((source, cuts.seen_by(source, beyond)) for source in sources)
                copies[relation] = groups.setdefault(group, len(groups))
        if not groups and node.step.input_axes is None:
            groups[tuple((source, INTACT) for source in senders)] = 0
        return [sender for group in groups for sender in group] + jobs, copies

    def _run(self, job: Job, inputs: list[Any], copies: dict[int, int]) -> Any:
        node, state = job
        hop, edges = node.step, node.edges
        if not isinstance(hop, Hop) or edges is None:
            return self._cuts.finish(node, state, node.function(*inputs))
        split = len(inputs) - (len(node.inputs) - node.sent)
        senders, receivers = inputs[:split], inputs[split:]
        if not copies:
            senders = senders or list(hop.blanks)
            edges = Edges.none(edges.link, len(senders[0]) if senders else 0, edges.num_receivers)
        elif len(copies) < len(node.relations) or len(senders) > node.senders:
            senders = [torch.cat(senders[n :: node.senders]) for n in range(node.senders)]
            edges = edges.rewired(copies)
        return self._cuts.finish(node, state, _cross(hop, senders, receivers, edges))


def _cross(hop: Hop, senders: list[Tensor], receivers: list[Tensor], edges: Edges) -> Any:
    function = hop.function
    assert function is not None
    if hop.input_axes is None:
        return function(senders, receivers, edges)
    has_rows = [axis is not None for axis in hop.input_axes[hop.sent :]]
    width = max(hop.row_bytes // 4, hop.inner_bytes // 4, row_width(compress(receivers, has_rows)))
    sent = senders if hop.prepare is None else hop.prepare(senders, edges)
    limit = block_values(edges.src.device)
    # Only a function of gnnscope's own is known to hold no row of features for each edge.
    edges_at_once = limit // 4 if hop.prepare else 4 * limit // max(width, row_width(senders))
    if hop.inner_bytes:  # the widest row that it makes for each edge
        edges_at_once = 2 * limit // hop.inner_bytes
    blocks = edges.blocks(max(1, limit // width), max(1, edges_at_once))
    if not blocks or (hop.prepare and len(edges) == 0):
        return function(sent, receivers, edges)

    def compute(rows: slice, block: Edges) -> Any:
        own = [x[rows] if split else x for x, split in zip(receivers, has_rows, strict=True)]
        if hop.prepare is not None:
            return function(sent, own, block)
        picked, narrowed = block.with_own_senders()
        return function([x.index_select(0, picked) for x in senders], own, narrowed)

    return assemble((compute(*block) for block in blocks), edges.num_receivers)

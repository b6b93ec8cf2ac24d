"""The traced engine: records the model once, then recomputes only what a cut changes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gnnscope.errors import ModelError, RefusalError
from gnnscope.model import ModelRunner
from gnnscope.model.runner import close, is_discrete
from gnnscope.paths.engines.footprint import forward_bytes, is_large
from gnnscope.paths.engines.memo import Memo
from gnnscope.paths.engines.plan import Plan
from gnnscope.paths.engines.recording import Recorder
from gnnscope.paths.engines.replay import Replay
from gnnscope.paths.engines.sample import sample_graph
from gnnscope.paths.engines.steps import Hop, Record, Untraceable
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.room import WORTH_CHECKING, require_room
from gnnscope.paths.states import INTACT, Path, State, by_tail
from gnnscope.paths.task import Task

_CHECKED_ROWS = 4
_DISAGREES = (
    "the record disagrees with the model, so part of the model runs where it cannot be seen "
    "(TorchScript, compiled code, or state that is kept between calls)"
)


class Traced:
    name = "traced"

    def __init__(
        self, runner: ModelRunner, graph: TypedGraph, record: Record, rows: Tensor, memo: Memo
    ) -> None:
        self.runner, self.graph, self.record, self.rows, self.memo = (
            runner,
            graph,
            record,
            rows,
            memo,
        )
        self.depth = record.output.height
        self._calls = 0
        plan = Plan(record, [(record.output, rows)])
        self._output = plan.outputs[0]
        if (needed := plan.working_bytes()) > WORTH_CHECKING:
            spare = require_room(needed, graph.device, "Cutting paths in this graph")
            memo.budget = min(memo.budget, memo.size + spare // 2)

    def for_rows(self, rows: Tensor) -> "Traced":
        return Traced(self.runner, self.graph, self.record, rows, Memo(self.memo.budget))

    def sees(self, path: Path) -> bool:
        return self._output.view.sees(path)

    def run(self, states: Sequence[State], emit: Callable[[int, Tensor], None]) -> None:
        order = by_tail(states)
        ordered = [states[n] for n in order]
        self._calls += 1
        with self.runner.running_layers(self.graph.data) as guard:
            # The first call is the intact pass, and the second is often the last.
            replay = Replay(self.memo, guard, expects_more=self._calls > 2)
            replay.run(self._output, ordered, lambda n, value: emit(order[n], value))


class Tracer:
    """Makes a checked traced engine for each batch of one model. Raises `Untraceable`."""

    def __init__(self, runner: ModelRunner, task: Task, memo: Memo) -> None:
        self._runner, self._task, self._memo = runner, task, memo
        self._recorder = Recorder(runner, task)
        self._checked: set[Any] = set()
        self._gives_labels = False  # a few labels could agree by chance

    def engine(self, graph: TypedGraph, rows: Tensor) -> Traced:
        form = graph.form
        if not any(known == form for known, _ in self._checked):
            # This comes first, so that a model that is random is refused as such.
            self._checked.add((form, self._check_on_sample(graph)))
        record = self._recorder.record(graph)
        if (form, outline := _outline(record)) not in self._checked:
            # The model takes another route on the sample than on this graph, or fails there.
            self._check(sample_graph(graph, self._task, keep_nodes=True))
            self._checked.add((form, outline))
        engine = Traced(self._runner, graph, record, rows, self._memo)
        if record.needs_full_check or self._gives_labels:
            if is_large(graph):
                needed = forward_bytes(self._runner, graph, self._task)
                why = "hard labels" if self._gives_labels else "HGTConv's relations out of order"
                require_room(needed, graph.device, f"With {why}, a check against a full pass")
            _compare(engine, self._task.scores(self._runner(graph.data), graph)[rows])
        for note in record.notes:
            self._runner.tell(note)
        return engine

    def _check_on_sample(self, graph: TypedGraph) -> Any:
        try:
            return self._check(sample_graph(graph, self._task))
        except (Untraceable, ModelError):
            return None

    def _check(self, sample: TypedGraph) -> Any:
        try:
            output = self._runner(sample.data)
        except (RefusalError, ModelError):
            raise
        except Exception as error:
            raise Untraceable(f"the model fails on fewer edges ({error})") from error
        expected = self._task.scores(output, sample)
        record = self._recorder.record(sample, blind=True)
        self._gives_labels = is_discrete(expected)
        count = len(expected) if self._gives_labels else min(_CHECKED_ROWS, len(expected))
        rows = torch.arange(count, device=sample.device)
        _compare(Traced(self._runner, sample, record, rows, Memo(0)), expected[rows])
        return _outline(record)


def _compare(engine: Traced, expected: Tensor) -> None:
    found: dict[int, Tensor] = {}
    try:
        engine.run([INTACT], found.__setitem__)
    except (RuntimeError, IndexError) as error:
        raise Untraceable(f"the record cannot be replayed ({error})") from error
    if not close(expected, found[0]):
        raise Untraceable(_DISAGREES)


def _outline(record: Record) -> tuple[Any, ...]:
    return tuple(
        step.link.relations if isinstance(step, Hop) else step.name
        for step in record.needed_for([record.output])
    )

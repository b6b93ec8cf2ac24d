"""The traced engine: records the model once, then recomputes only what a cut changes."""

from collections import Counter
from collections.abc import Callable, Sequence

from torch import Tensor

from gnnscope.errors import RefusalError
from gnnscope.model import ModelRunner
from gnnscope.model.tolerance import close
from gnnscope.paths.engines.branches import CodeRun, without_hops
from gnnscope.paths.engines.copies import renumbered
from gnnscope.paths.engines.footprint import is_large
from gnnscope.paths.engines.memo import Memo
from gnnscope.paths.engines.origins import Untraceable
from gnnscope.paths.engines.plan import Plan
from gnnscope.paths.engines.recording import Recorder
from gnnscope.paths.engines.replay import Replay
from gnnscope.paths.engines.steps import Hop, Record
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.room import WORTH_CHECKING, require_room
from gnnscope.paths.states import INTACT, Path, State, by_tail
from gnnscope.paths.task import Task

_VALUES_AT_ONCE = 3  # as large as the largest, in a pass: such as senders, receivers and messages
_DISAGREES = "the record disagrees with the model's own output on this graph"
_NO_EDGES = (
    "it computes something else when a relation has no edges, such as by `if edge_index.numel() == "
    "0`. Remove that branch, or move it into a MessagePassing layer of one hop"
)
_BY_NUMBER = (
    "node features leave torch, and what comes back depends on how the nodes are numbered, as it "
    "does with edges that are not in the data"
)


class Traced:
    name = "traced"

    def __init__(
        self, runner: ModelRunner, graph: TypedGraph, record: Record, rows: Tensor, memo: Memo
    ) -> None:
        self.runner, self.graph, self.record = runner, graph, record
        self.rows, self.memo = rows, memo
        self._calls = 0
        plan = Plan(record.steps, [(record.output, rows)])
        self._output = plan.outputs[0]
        # A degree has no height, but sees one hop.
        self.depth = max(record.output.height, int(bool(self._output.view.branches)))
        if (needed := plan.working_bytes()) > WORTH_CHECKING:
            spare = require_room(needed, graph.device, "Cutting paths in this graph")
            memo.budget = min(memo.budget, memo.size + spare // 2)

    def for_rows(self, rows: Tensor) -> "Traced":
        return Traced(self.runner, self.graph, self.record, rows, Memo(self.memo.budget))

    def sees(self, path: Path) -> bool:
        return self._output.view.sees(path)

    def output(self, state: State) -> Tensor:
        """For a check, which says nothing of the calls to come."""
        found: dict[int, Tensor] = {}
        with self.runner.running_layers(self.graph.data) as guard:
            Replay(self.memo, guard).run(self._output, [state], found.__setitem__)
        return found[0]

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

    def engine(self, graph: TypedGraph, rows: Tensor) -> Traced:
        record = self._recorder.record(graph)
        engine = Traced(self._runner, graph, record, rows, self._memo)
        if record.why_check or record.left_torch:
            self._check(engine, record.why_check or "features that leave torch")
        if record.counts_edges_in and self._differs_without_edges(engine):
            if self._recorder.call_as_a_whole(record.counts_edges_in, Untraceable(_NO_EDGES)):
                return self.engine(graph, rows)
            raise RefusalError(f"gnnscope cannot explain this model exactly: {_NO_EDGES}.")
        for note in record.notes:
            self._runner.tell(note)
        return engine

    def _differs_without_edges(self, engine: Traced) -> bool:
        """Whether the model takes another branch there, with another result than the record's."""
        runner, graph, usual, bare = self._runner, engine.graph, CodeRun(), CodeRun()
        try:
            output = self._task.scores(runner(without_hops(graph), bare.watch), graph)
        except Exception:  # it has no such branch, then
            return False
        cut = frozenset((relation,) for relation in graph.relations)
        if close(output[engine.rows], engine.output(cut)):
            return False
        # Without a branch, the cause is a size or a padding that a cut leaves as it was.
        runner(graph.data, usual.watch)
        return usual.places != bare.places

    def _check(self, engine: Traced, why: str) -> None:
        """Hold the record against the model itself, on the real graph."""
        runner, task, graph = self._runner, self._task, engine.graph
        if is_large(graph):
            needed = _pass_bytes(engine.record)
            require_room(needed, graph.device, f"With {why}, a check against a full pass")
        expected = task.scores(runner(graph.data), graph)[engine.rows]
        try:
            found = [engine.output(INTACT)]
            if engine.record.left_torch:
                data, places = renumbered(graph, task)
                found.append(task.scores(runner(data), graph)[places[engine.rows]])
        except (RuntimeError, IndexError, ValueError) as error:
            raise Untraceable(f"the record cannot be checked ({error})") from error
        for output, fault in zip(found, (_DISAGREES, _BY_NUMBER), strict=False):
            if not close(expected, output):
                runner.check_repeatable(graph.data)
                raise Untraceable(fault)


def _pass_bytes(record: Record) -> int:
    """About the peak of the model's own pass, in which a layer may hold a row for each edge."""
    by_layer: Counter[int] = Counter()
    for hop in (step for step in record.steps if isinstance(step, Hop)):
        by_layer[hop.layer] += len(hop.link) * max(hop.row_bytes, hop.inner_bytes)
    largest = max((s.size * s.row_bytes for s in record.steps if s.value is None), default=0)
    return _VALUES_AT_ONCE * (max(by_layer.values(), default=0) + largest)

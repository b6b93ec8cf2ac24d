"""The unrolled engine: runs the unchanged model on a graph with one copy of a type per state."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from torch import Tensor
from torch_geometric.nn import HGTConv

from gnnscope.errors import GnnscopeError
from gnnscope.model import ModelRunner
from gnnscope.model.runner import as_rows, as_scores, close
from gnnscope.paths.engines.copies import Copies
from gnnscope.paths.engines.layers.hgt import OUT_OF_ORDER, is_out_of_order
from gnnscope.paths.engines.probing import CannotUnroll, Reach, probe_reach
from gnnscope.paths.engines.sample import sample_graph
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.states import INTACT, Path, State, across
from gnnscope.paths.task import Task


class Unrolled:
    """Needs only the model's outputs, and costs a forward pass on a larger graph for each cut."""

    name = "unrolled"

    def __init__(
        self, runner: ModelRunner, graph: TypedGraph, task: Task, rows: Tensor, reach: Reach
    ) -> None:
        self._runner, self._graph, self._task, self._rows = runner, graph, task, rows
        self.reach = reach
        self.depth = reach.depth

    @classmethod
    def checked(
        cls,
        runner: ModelRunner,
        graph: TypedGraph,
        task: Task,
        rows: Tensor,
        depth: int | None,
        reach: Reach | None = None,
    ) -> "Unrolled":
        """The engine, if copying nodes leaves this model's output alone. Otherwise a refusal."""
        intact = task.scores(runner(graph.data, _watching_hgt(runner)), graph)[rows]
        as_rows(intact.reshape(len(rows), -1), len(rows), task.kind)
        _check_copying(runner, graph, task, rows, intact)
        if reach is None:
            sample = sample_graph(graph, task)
            reach = probe_reach(
                lambda data, within=None: _scores(runner, task, data, within), sample, task, depth
            )
        return cls(runner, graph, task, rows, reach)

    def for_rows(self, rows: Tensor) -> "Unrolled":
        return Unrolled(self._runner, self._graph, self._task, rows, self.reach)

    def sees(self, path: Path) -> bool:
        return len(path) <= self.depth and self._graph.schema.receiver(path[0]) in self.reach.starts

    def run(self, states: Sequence[State], emit: Callable[[int, Tensor], None]) -> None:
        for position, state in enumerate(states):
            data = unroll(self._graph, self._task, state) if state else self._graph.data
            emit(position, as_scores(self._task.pick(self._runner(data)))[self._rows])


def unroll(graph: TypedGraph, task: Task, root: State) -> Any:
    """The graph on which the root copy computes what the model does with `root` cut."""
    schema = graph.schema
    names: dict[str, dict[State, None]] = {node_type: {} for node_type in graph.counts}
    waiting = [(node_type, root) for node_type in task.start_types(schema)]
    waiting += [(node_type, INTACT) for node_type in graph.counts]

    def sources(state: State, relation: int) -> list[State]:
        beyond = across(state, relation)
        return [] if beyond is None else [beyond]

    for node_type, state in waiting:
        if state not in names[node_type]:
            names[node_type][state] = None
            for relation in schema.into[node_type]:
                waiting += [(schema.sender(relation), s) for s in sources(state, relation)]
    return Copies(graph, root, {t: list(states) for t, states in names.items()}, sources).data


def _check_copying(
    runner: ModelRunner, graph: TypedGraph, task: Task, rows: Tensor, intact: Tensor
) -> None:
    # Two copies feed each other, so that no edge stays inside a copy. A third, unlike them, only
    # listens: it shifts every statistic over nodes, and every count of outgoing edges.
    feeds = {"root": ["twin"], "twin": ["root"], "listener": ["root", "twin"]}
    copies = Copies(graph, "root", {t: list(feeds) for t in graph.counts}, lambda n, _: feeds[n])
    copies.change_features("listener", lambda x: 3 * x + 1)
    scores, count = _scores(runner, task, copies.data), task.num_outputs(graph)
    # The twin's rows would differ if the model took some of its edges from elsewhere.
    has_twin = task.kind == "node" and len(scores) == 3 * count
    if not close(intact, scores[rows]) or (has_twin and not close(intact, scores[rows + count])):
        runner.check_repeatable(graph.data)
        raise CannotUnroll(
            "copying nodes changes the model's output even with nothing cut. That happens with a "
            "statistic over all nodes (HANConv, graph-mode LayerNorm), self-edges in the data "
            "under a layer that adds its own (GATConv, GCNConv), a parameter for each node, or "
            "messages sent against an edge's direction. Use per-node norms, drop the self-edges, "
            "look embeddings up by `node_id`, and store reverse relations in the data"
        )


@contextmanager
def _watching_hgt(runner: ModelRunner) -> Iterator[None]:
    def look(layer: Any, args: Any, kwargs: Any) -> None:
        edges = kwargs.get("edge_index_dict", args[1] if len(args) > 1 else {})
        if is_out_of_order(layer, edges):
            runner.tell(OUT_OF_ORDER)

    with ExitStack() as hooks:
        for layer in (module for module in runner.modules() if isinstance(module, HGTConv)):
            hooks.enter_context(layer.register_forward_pre_hook(look, with_kwargs=True))
        yield


def _scores(
    runner: ModelRunner, task: Task, data: Any, within: AbstractContextManager[Any] | None = None
) -> Tensor:
    try:
        return as_scores(task.pick(runner(data, within)))
    except GnnscopeError:
        raise
    except (RuntimeError, IndexError, ValueError, AssertionError) as error:
        raise CannotUnroll(
            f"the model fails on a graph of another size ({type(error).__name__}: {error}). If it "
            "has a parameter for each node, look that up by an attribute: embedding(data.node_id)"
        ) from error

"""The unrolled engine: runs the unchanged model on a graph with one copy of a type per state."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch_geometric.nn import HGTConv

from gnnscope.errors import GnnscopeError, RefusalError
from gnnscope.memory import free_bytes
from gnnscope.model import ModelRunner
from gnnscope.model.runner import Watch, as_rows, as_scores, is_discrete
from gnnscope.model.tolerance import close
from gnnscope.paths.engines.audit import Audit
from gnnscope.paths.engines.chunks import Chunk, split
from gnnscope.paths.engines.copies import Copies, renumbered
from gnnscope.paths.engines.footprint import forward_bytes, is_large, size_of
from gnnscope.paths.engines.layers.hgt import OUT_OF_ORDER, is_out_of_order
from gnnscope.paths.engines.probing import (
    MAX_PROBED_DEPTH,
    CannotUnroll,
    Reach,
    edges_matter,
    probe_reach,
)
from gnnscope.paths.engines.sample import sample_graph
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.room import require_room
from gnnscope.paths.states import INTACT, Path, State, across
from gnnscope.paths.task import Task

_CHECK_COPIES = 4  # the self-check's graph, against the original


@dataclass(frozen=True, eq=False)
class Unrolled:
    """Needs only the model's outputs, and costs a forward pass on a larger graph for each cut."""

    name: ClassVar[str] = "unrolled"
    runner: ModelRunner
    graph: TypedGraph
    task: Task
    rows: Tensor
    reach: Reach
    memory: int | None  # the size to aim for in one pass; None for what is free
    pass_bytes: float  # of a forward pass on the graph; 0 if it is too small to matter
    intact: Tensor | None  # the whole output, on such a small graph

    @classmethod
    def checked(
        cls,
        runner: ModelRunner,
        graph: TypedGraph,
        task: Task,
        rows: Tensor,
        memory: int | None,
        reaches: dict[Any, Reach],
    ) -> "Unrolled":
        """The engine, if copying nodes leaves this model's output alone. Raises `CannotUnroll`."""

        run, large = partial(_scores, runner, task), is_large(graph)
        # This comes first, since the model's own errors on the real graph say the most.
        intact = None if large else _check_copying(runner, graph, task, rows)
        if graph.form not in reaches:
            sample = sample_graph(graph, task)
            # A few hard labels may all stay the same, where some of many would not.
            probed = graph if is_discrete(run(sample.data)) and not large else sample
            reaches[graph.form] = probe_reach(run, probed, task)
        reach = reaches[graph.form]
        # A model may go further on the real graph, as by a hop that only hubs take.
        is_probed = not large and reach.depth <= MAX_PROBED_DEPTH
        if is_probed and edges_matter(run, graph, task, reach.depth + 1):
            reach = probe_reach(run, graph, task)
        pass_bytes = forward_bytes(run, graph, task) if large else 0
        engine = cls(runner, graph, task, rows, reach, memory, pass_bytes, intact)
        for piece, piece_rows in engine._pieces(_CHECK_COPIES) if large else ():
            _check_copying(runner, piece, task, piece_rows)
        return engine

    @property
    def depth(self) -> int:
        return self.reach.depth

    def for_rows(self, rows: Tensor) -> "Unrolled":
        return replace(self, rows=rows)

    def sees(self, path: Path) -> bool:
        start = self.graph.schema.receiver(path[0])
        return (len(path) <= self.depth or not self.reach.is_certain) and start in self.reach.starts

    def run(self, states: Sequence[State], emit: Callable[[int, Tensor], None]) -> None:
        for position, state in enumerate(states):
            names = _copies_for(self.graph, self.task, state)
            outputs = []
            for graph, rows in self._pieces(_growth(self.graph, names)):
                copies = Copies(graph, state, names, _sources) if state else None
                scores = as_scores(self.task.pick(self.runner((copies or graph).data)))
                if copies and self.intact is not None and self.task.kind == "node":
                    _check_intact_copy(copies.start(self.task.target, INTACT), scores, self.intact)
                outputs.append(scores[rows])
            emit(position, torch.cat(outputs))

    def _pieces(self, growth: float) -> Iterator[tuple[TypedGraph, Tensor]]:
        """The graph and the rows or, where that saves memory, chunks of them."""
        chunks = self._chunks(math.ceil(growth)) if self.pass_bytes else None
        if chunks is None:
            yield self.graph, self.rows
        else:
            yield from (chunk.subgraph() for chunk in chunks)

    @cached_property
    def _chunks(self) -> Callable[[int], list[Chunk] | None]:
        return cache(self._find_chunks)

    def _find_chunks(self, growth: int) -> list[Chunk] | None:
        needed, device = growth * self.pass_bytes, self.graph.device
        whole = Chunk(self.graph, self.task, self.rows, self.depth)
        room = free_bytes(device) * 0.7
        if self.task.kind != "graph" and self.reach.is_certain:
            # Even one chunk is worth making, if the predictions see little of the graph.
            for aim in sorted({min(room, self.memory or room), room}):
                if chunks := split(whole, aim / needed):
                    return None if len(chunks) == 1 and whole.share() > 0.7 else chunks
        require_room(needed, device, "A pass on the unrolled graph")
        return None


def _sources(state: State, relation: int) -> list[State]:
    beyond = across(state, relation)
    return [] if beyond is None else [beyond]


def _copies_for(graph: TypedGraph, task: Task, root: State) -> dict[str, list[State]]:
    """The states in which each node type is needed, for the root copy to have `root` cut."""
    schema = graph.schema
    names: dict[str, list[State]] = {node_type: [] for node_type in graph.counts}
    waiting = [(node_type, root) for node_type in task.start_types(schema)]
    waiting += [(node_type, INTACT) for node_type in graph.counts]
    for node_type, state in waiting:
        if state not in names[node_type]:
            names[node_type].append(state)
            for relation in schema.into[node_type]:
                waiting += [(schema.sender(relation), s) for s in _sources(state, relation)]
    return names


def _growth(graph: TypedGraph, names: dict[str, list[State]]) -> float:
    nodes = sum(count * len(names[node_type]) for node_type, count in graph.counts.items())
    edges = sum(len(link) * len(names[link.receiver]) for link in graph.relations.values())
    return (nodes + edges) / max(1, size_of(graph))


def _check_copying(runner: ModelRunner, graph: TypedGraph, task: Task, rows: Tensor) -> Tensor:
    """Returns the model's own output."""
    intact = task.scores(runner(graph.data, partial(_watching_hgt, runner)), graph)
    as_rows(intact[rows].reshape(len(rows), -1), len(rows), task.kind)
    # The root hears another copy and sends nothing, which exposes self-edges and reverse messages.
    # A third copy, unlike the others, shifts every statistic over nodes and every out-degree.
    feeds = {"root": ["twin"], "twin": ["twin"], "listener": ["twin", "listener"]}
    copies = Copies(graph, "root", {t: list(feeds) for t in graph.counts}, lambda n, _: feeds[n])
    copies.change_features("listener", lambda x: 3 * x + 1)
    audit, count = Audit(), task.num_items(graph)
    scores = _scores(runner, task, copies.data, audit.watch)
    if audit.verdict is not None:
        raise CannotUnroll(audit.verdict)
    if not close(intact[:count], scores[:count]):
        runner.check_repeatable(graph.data)
        raise CannotUnroll(
            "copying nodes changes the model's output even with nothing cut. That happens with a "
            "statistic over all nodes (HANConv, graph-mode LayerNorm), self-edges in the data "
            "under a layer that adds its own (GATConv, GCNConv), a parameter for each node, or "
            "messages sent against an edge's direction"
        )
    data, places = renumbered(graph, task)
    if not close(intact[:count], _scores(runner, task, data)[places[:count]]):
        raise CannotUnroll(
            "the model's output changes when the nodes are numbered otherwise, as it does with "
            "edges that are not in the data, or with a parameter for each node"
        )
    return intact


def _check_intact_copy(start: int | None, scores: Tensor, intact: Tensor) -> None:
    """Each unrolled graph holds a copy with nothing cut, which checks the model at that size."""
    if start and len(scores) > len(intact) and not close(intact, scores[start:][: len(intact)]):
        raise RefusalError(
            "The model computes something else on the larger graph that this cut needs, so the cut "
            "would not be exact. Make the model independent of the graph's size."
        )


@contextmanager
def _watching_hgt(runner: ModelRunner, _data: Any) -> Iterator[None]:
    def look(layer: Any, args: Any, kwargs: Any) -> None:
        edges = kwargs.get("edge_index_dict", args[1] if len(args) > 1 else {})
        if is_out_of_order(layer, edges):
            runner.tell(OUT_OF_ORDER)

    with ExitStack() as hooks:
        for layer in (module for module in runner.modules() if isinstance(module, HGTConv)):
            hooks.enter_context(layer.register_forward_pre_hook(look, with_kwargs=True))
        yield


def _scores(runner: ModelRunner, task: Task, data: Any, watch: Watch | None = None) -> Tensor:
    try:
        return as_scores(task.pick(runner(data, watch)))
    except GnnscopeError:
        raise
    except (RuntimeError, IndexError, ValueError, AssertionError) as error:
        raise CannotUnroll(
            f"the model fails on a graph of another size ({type(error).__name__}: {error}). If it "
            "has a parameter for each node, look that up by an attribute: embedding(data.node_id). "
            "If it multiplies by an adjacency matrix, pass that as a sparse data.adj_t"
        ) from error

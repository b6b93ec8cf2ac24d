"""One batch of predictions with its engine: the unit of work, here or on a cluster's worker."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscope.errors import RefusalError
from gnnscope.memory import free_bytes
from gnnscope.model import Forward, ModelRunner
from gnnscope.model.guard import storage_key
from gnnscope.model.runner import as_rows
from gnnscope.paths.batches import Slice
from gnnscope.paths.engines.memo import Memo
from gnnscope.paths.engines.origins import Untraceable
from gnnscope.paths.engines.probing import MAX_PROBED_DEPTH, CannotUnroll, Reach
from gnnscope.paths.engines.traced import Traced, Tracer
from gnnscope.paths.engines.unrolled import Unrolled
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.pairs import count_pairs
from gnnscope.paths.scoring import Scorer
from gnnscope.paths.states import INTACT, Path, State
from gnnscope.paths.task import Task
from gnnscope.paths.walks import Walks, WalkTable

OnTallies = Callable[[list[int], np.ndarray], None]  # positions of the states, and their tallies

_VALUES_SCORED_AT_ONCE = 1 << 18
_SECONDS_BETWEEN_TALLIES = 0.5
_LARGEST_DEFAULT_MEMO = 4 << 30


@dataclass(frozen=True)
class Setup:
    """All that another process needs to make the same parts."""

    model: Any
    forward: Forward | None
    task: Task
    engine: str
    depth: int | None
    memory: int | None


@dataclass(frozen=True)
class Summary:
    engine: str
    engine_reason: str | None
    depth: int
    starts: list[str]  # the node types whose incoming messages reach the output
    intact: Tensor
    labels: Tensor | None
    items: Tensor | None  # None where they are numbered by their place among all the batches
    nodes: dict[str, int]
    edges: dict[int, int]
    notes: list[str]


class PartMaker:
    def __init__(self, setup: Setup, runner: ModelRunner | None = None) -> None:
        self.setup = setup
        self.runner = runner or ModelRunner(setup.model, setup.forward)
        self.reason: str | None = None  # why tracing was given up
        self._memo = Memo(
            default_memory(self.runner.device) if setup.memory is None else setup.memory
        )
        self._tracer = Tracer(self.runner, setup.task, self._memo)
        self._reaches: dict[Any, Reach] = {}

    def make(self, piece: Slice) -> "Part":
        return Part(self, piece, self._engine(piece))

    def forget_values(self) -> None:
        """Those kept between cuts. They keep the engines that made them alive, too."""
        self._memo.clear()

    def _engine(self, piece: Slice) -> Traced | Unrolled:
        graph, rows, asked = piece.graph, piece.rows, self.setup.engine
        if asked != "unrolled" and self.reason is None:
            try:
                return self._tracer.engine(graph, rows)
            except Untraceable as error:
                if asked == "traced":
                    advice = self._advice(self._unroll, piece)
                    raise RefusalError(f"The model cannot be traced: {error}.{advice}") from error
                self.reason = str(error)
        try:
            engine = self._unroll(graph, rows)
        except CannotUnroll as error:
            tried = f"It cannot be traced: {self.reason}. " if self.reason else ""
            advice = "" if self.reason else self._advice(self._tracer.engine, piece)
            raise RefusalError(
                f"gnnscope cannot explain this model exactly. {tried}It cannot be unrolled: "
                f"{error}.{advice}"
            ) from error
        if engine.depth > MAX_PROBED_DEPTH and self.setup.depth is None:
            raise RefusalError(f"The model sees more than {MAX_PROBED_DEPTH} hops. Pass depth=.")
        return engine

    def _unroll(self, graph: TypedGraph, rows: Tensor) -> Unrolled:
        task, memory = self.setup.task, self.setup.memory
        return Unrolled.checked(self.runner, graph, task, rows, memory, self._reaches)

    def _advice(self, other_engine: Callable[..., Any], piece: Slice) -> str:
        """The other engine is a remedy only if it accepts the model."""
        try:
            other_engine(piece.graph, piece.rows)
        except (Untraceable, CannotUnroll, RefusalError):
            return ""
        return " With engine='auto', the model is explained."


class Part:
    def __init__(self, maker: PartMaker, piece: Slice, engine: Traced | Unrolled) -> None:
        self.maker, self.slice, self.engine = maker, piece, engine
        self._task = maker.setup.task
        self._table: WalkTable | None = None
        self._walks: Walks | None = None
        self.intact = self.output(INTACT)
        as_rows(self.intact.reshape(len(piece.rows), -1), len(piece.rows), self._task.kind)

    def narrowed(self, piece: Slice) -> "Part":
        """For other rows of the same graph."""
        part = Part(self.maker, piece, self.engine.for_rows(piece.rows))
        part._table = self._table
        return part

    def summary(self) -> Summary:
        graph, rows = self.slice.graph, self.slice.rows
        labels, into = self._task.labels(graph, rows), graph.schema.into
        starts = self._task.start_types(graph.schema)
        return Summary(
            self.engine.name,
            self.maker.reason,
            self.engine.depth,
            [t for t in starts if any(self.engine.sees((relation,)) for relation in into[t])],
            self.intact.cpu(),
            None if labels is None else labels.cpu(),
            None if self.slice.items is None else self.slice.items[rows.cpu()],
            graph.counts,
            {relation: len(link) for relation, link in graph.relations.items()},
            self.maker.runner.notes,
        )

    def digest(self) -> str:
        """Of the weights, the data and the explained rows."""
        values = [value for store in self.slice.graph.data.stores for value in store.values()]
        links = [
            end for link in self.slice.graph.links for end in (link.src, link.dst, link.values)
        ]
        digest = hashlib.sha256()
        for value in [*self.maker.runner.weights(), *values, *links, self.slice.rows]:
            if isinstance(value, Tensor) and storage_key(value):
                digest.update(
                    value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data
                )
        return digest.hexdigest()

    def output(self, state: State) -> Tensor:
        found: dict[int, Tensor] = {}
        self.engine.run([state], found.__setitem__)
        return found[0]

    def tally(
        self,
        states: Sequence[Any],
        scorer: Scorer,
        on_tallies: OnTallies | None = None,
        run: Callable[..., None] | None = None,
    ) -> np.ndarray:
        """A row of sums for each state. `run` stands in for the engine's, in the baselines."""
        intact = self.intact.reshape(len(self.intact), -1)
        labels = scorer.read_labels(self._task.labels(self.slice.graph, self.slice.rows))
        sums = np.zeros((len(states), scorer.width))
        waiting: dict[int, Tensor] = {}
        scored: list[tuple[list[int], Tensor]] = []
        last_report = time.monotonic()

        def score() -> None:
            if waiting:
                values = list(waiting.values())
                outputs = values[0] if len(values) == 1 else torch.stack(values)
                outputs = outputs.reshape(-1, *intact.shape)
                scored.append((list(waiting), scorer.tally(intact, outputs, labels)))
                waiting.clear()

        def report() -> None:
            # The only copy to the host, and so the only wait for a GPU.
            score()
            for positions, tallies in scored:
                sums[positions] = tallies.cpu().numpy()
                if on_tallies is not None:
                    on_tallies(positions, sums[positions])
            scored.clear()

        def emit(position: int, output: Tensor) -> None:
            nonlocal last_report
            waiting[position] = output
            if len(waiting) * intact.numel() >= _VALUES_SCORED_AT_ONCE:
                score()
            if time.monotonic() - last_report > _SECONDS_BETWEEN_TALLIES:
                report()
                last_report = time.monotonic()

        (run or self.engine.run)(states, emit)
        report()
        return sums

    def walks(self, depth: int, starts: Sequence[str]) -> Walks:
        if self._walks is None:
            graph, rows = self.slice.graph, self.slice.rows
            self._table = self._table or WalkTable(graph, depth)
            origins = [
                (node_type, owners.numpy(force=True), nodes.numpy(force=True))
                for node_type, owners, nodes in self._task.starts(graph, rows)
                if node_type in starts
            ]
            self._walks = Walks(self._table, origins, len(rows))
        return self._walks

    def measure(self, paths: Sequence[Path], depth: int, starts: Sequence[str]) -> np.ndarray:
        """`Walks.measure`, and a last column that is 1 where the model can see the path."""
        seen = [self.engine.sees(path) for path in paths]
        return np.column_stack([self.walks(depth, starts).measure(paths), seen])

    def pair_sizes(self, depth: int, starts: Sequence[str]) -> dict[Path, int]:
        """Pooled over all the nodes that could be explained. The empty path has those nodes."""
        graph, sizes = self.slice.graph, dict[Path, int]({(): 0})
        for node_type in starts:
            count = (
                self._task.num_items(graph)
                if self._task.kind == "node"
                else graph.counts[node_type]
            )
            sizes[()] += count
            sizes |= count_pairs(graph, node_type, np.arange(count), depth)
        return sizes


def default_memory(device: torch.device | None) -> int:
    share = free_bytes(device) // 4
    return (
        share if device is not None and device.type == "cuda" else min(share, _LARGEST_DEFAULT_MEMO)
    )

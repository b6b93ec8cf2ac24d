"""The batches of a `PathExplainer`, on the workers of a Dask cluster."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any

from torch import Tensor

from gnnscope import cluster
from gnnscope.memory import is_worker_crowded
from gnnscope.paths.batches import Slice, load_slice
from gnnscope.paths.engines import rules
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.metapath import Schema
from gnnscope.paths.part import OnTallies, Part, PartMaker, Setup
from gnnscope.paths.scoring import Scorer
from gnnscope.paths.states import State, by_tail

_GROUPS_PER_WORKER, _FEWEST_GROUPS = 4, 8  # each group repeats a little of its neighbours' work
_LARGEST_GROUP = 256


class RemoteParts:
    """Cuts run on the workers. `sources` are parts made here, or functions that load a batch."""

    def __init__(self, client: Any, setup: Setup, schema: Schema, sources: Sequence[Any]) -> None:
        self._client, self._setup, self._schema, self._sources = client, setup, schema, sources

    def ask(self, question: Callable[[Part], Any]) -> list[Any]:
        if isinstance(self._sources[0], Part):
            return [question(part) for part in self._sources]
        workers = self._workers()
        futures = {
            self._submit(n, question, self._home(n, workers)): n for n in range(len(self._sources))
        }
        answers = dict(cluster.completed(self._client, futures))
        return [answers[n] for n in range(len(answers))]

    def tally(self, jobs: Sequence[tuple[list[State], OnTallies]], scorer: Scorer) -> None:
        workers = self._workers()
        groups = -(-max(_GROUPS_PER_WORKER * len(workers), _FEWEST_GROUPS) // len(jobs))
        futures = {}
        for part, (states, on_tallies) in enumerate(jobs):
            order, size = by_tail(states), min(_LARGEST_GROUP, max(1, -(-len(states) // groups)))
            for start in range(0, len(order), size):
                group = order[start : start + size]
                question = partial(Part.tally, states=[states[n] for n in group], scorer=scorer)
                home = self._home(part, workers, start / len(order))
                futures[self._submit(part, question, home)] = on_tallies, group
        with closing(cluster.completed(self._client, futures)) as results:
            for (on_tallies, group), tallies in results:
                on_tallies(group, tallies)

    def _home(self, part: int, workers: list[str | None], within: float = 0.0) -> str | None:
        """Each worker gets a run of the work: it loads few batches, and near cuts share values."""
        return workers[int((part + within) * len(workers) / len(self._sources))]

    def _submit(self, part: int, question: Callable[[Part], Any], home: str | None) -> Any:
        arguments = self._maker, self._parts[part], question
        return cluster.submit(self._client, _answer, *arguments, home=home)

    def _workers(self) -> list[str | None]:
        return [*sorted(self._client.nthreads())] or [None]

    @cached_property
    def _maker(self) -> Any:
        maker = cluster.Resident(_make_maker, self._setup, dict(rules.REGISTERED))
        return cluster.broadcast(self._client, maker)

    @cached_property
    def _parts(self) -> list[Any]:
        client, schema, futures = self._client, self._schema, []
        workers = self._workers()
        for number, source in enumerate(self._sources):
            if isinstance(source, Part):
                piece = source.slice
                resident = cluster.Resident(_make_part, piece.graph.data, schema, piece.rows)
                futures.append(cluster.broadcast(client, resident))
            else:
                # A task and not scattered data, so that another worker can take the batch over.
                resident = cluster.Resident(_load_part, source, schema)
                home = self._home(number, workers)
                futures.append(cluster.submit(client, lambda held: held, resident, home=home))
        return futures


def _answer(
    maker: cluster.Resident, part: cluster.Resident, question: Callable[[Part], Any]
) -> Any:
    answer = question(part.get(maker.get()))
    if is_worker_crowded():
        maker.get().forget_values()
        cluster.Resident.drop_all_but(maker, part)
    return answer


def _make_maker(setup: Setup, registered: dict[type, rules.Rule]) -> PartMaker:
    rules.REGISTERED.update(registered)
    return PartMaker(setup)


def _make_part(maker: PartMaker, data: Any, schema: Schema, rows: Tensor) -> Part:
    return maker.make(Slice(TypedGraph(data, schema), rows, None, rows))


def _load_part(maker: PartMaker, load: Callable[[], Any], schema: Schema) -> Part:
    return maker.make(load_slice(maker.runner, load, maker.setup.task, schema))

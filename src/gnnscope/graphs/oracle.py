"""Asks the model about graphs, in batches of bounded size, and counts the questions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch_geometric.data import Batch

from gnnscope import cluster
from gnnscope.errors import ModelError
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.portions import chunks
from gnnscope.graphs.encoding.codec import Codec
from gnnscope.model import Forward, ModelRunner, Readout
from gnnscope.progress import Bar

_BATCHES_PER_WORKER = 8  # on their way at once


@dataclass(frozen=True)
class Answers:
    """`[graphs, classes]` probabilities (a regression's values), and the model's decisions."""

    values: ndarray
    decisions: ndarray

    @classmethod
    def read(cls, scores: Tensor, readout: Readout) -> "Answers":
        values = readout.probabilities(scores).double()
        decisions = readout.predictions(scores)
        return cls(values.numpy(), (values if decisions.is_floating_point() else decisions).numpy())

    @classmethod
    def join(cls, parts: list["Answers"]) -> "Answers":
        values, decisions = [part.values for part in parts], [part.decisions for part in parts]
        return cls(np.concatenate(values), np.concatenate(decisions))

    def take(self, ids: ndarray) -> "Answers":
        return Answers(self.values[ids], self.decisions[ids])


class Judge:
    """Every graph that is scored goes through here: to the model, or to its copies on a cluster."""

    def __init__(self, model: Any, forward: Forward | None, client: Any) -> None:
        self.runner, self._client = ModelRunner(model, forward), client
        self.widths: set[int] = set()  # that of the first output, once it is known
        if client is not None:
            cluster.check_client(client)
            self._copies = cluster.broadcast(client, cluster.Resident(ModelRunner, model, forward))

    def scores(self, batches: Iterable[Batch], bar: Bar) -> Tensor:
        scores = []
        for part in (
            map(self.runner.scores, batches) if self._client is None else self._spread(batches)
        ):
            scores.append(part)
            bar.update(len(part))
        if len(widths := self.widths | {part.shape[1] for part in scores}) > 1:
            raise ModelError(
                f"The model's output has {min(widths)} columns for one batch and {max(widths)} for "
                "another. It must give one row of fixed width for each graph."
            )
        return torch.cat(scores).detach().cpu()

    def _spread(self, batches: Iterable[Batch]) -> Iterator[Tensor]:
        client, waiting = self._client, iter(batches)
        at_once = _BATCHES_PER_WORKER * max(1, len(client.nthreads()))
        while some := list(islice(waiting, at_once)):
            futures = {
                cluster.submit(client, _score, self._copies, b): n for n, b in enumerate(some)
            }
            answers = dict(cluster.completed(client, futures))
            yield from (answers[n] for n in range(len(some)))


def _score(runner: cluster.Resident, batch: Batch) -> Tensor:
    return runner.get().scores(batch).cpu()


@dataclass(frozen=True)
class Oracle:
    judge: Judge
    codec: Codec
    readout: Readout
    batch_size: int


@dataclass
class Session:
    """The queries of one call."""

    oracle: Oracle
    budget: int
    bar: Bar
    spent: int = 0

    @property
    def left(self) -> int:
        return self.budget - self.spent

    @property
    def notes(self) -> list[str]:
        """On how the model was run."""
        return self.oracle.judge.runner.notes

    def ask(self, graphs: GraphSet, change: Callable[[Batch], Batch] = lambda b: b) -> Answers:
        """`change` alters each batch just before the model sees it."""
        assert 0 < len(graphs) <= self.left
        oracle = self.oracle
        parts = chunks(graphs.bulk, oracle.batch_size)
        batches = (change(oracle.codec.batch(graphs.take(ids))) for ids in parts)
        self.spent += len(graphs)
        try:
            scores = oracle.judge.scores(batches, self.bar)
        except Exception as error:
            error.add_note("The model ran on the input. This happened on graphs made from it.")
            raise
        return Answers.read(scores, oracle.readout)

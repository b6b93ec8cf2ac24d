"""A model with its present weights, and all that one pass over the input shows about it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnscope.errors import RefusalError
from gnnscope.graphs.core.arrays import spread
from gnnscope.graphs.core.portions import chunks
from gnnscope.graphs.domain import Declared, Domain
from gnnscope.graphs.encoding.attributes import Probe
from gnnscope.graphs.encoding.codec import Codec
from gnnscope.graphs.encoding.transforms import Source
from gnnscope.graphs.oracle import Answers, Judge, Oracle, Session
from gnnscope.graphs.task import Task
from gnnscope.model import Forward, Readout
from gnnscope.model.readout import REGRESSION
from gnnscope.progress import progress_bar

_PROBED = 12  # graphs on which the model is tried out
_BATCH_EFFECT = 0.03  # of the answers' range; less comes of rounding, or of ties in a pooling
_ONE_AT_A_TIME = (
    "The model's answer for a graph depends on the other graphs in its batch, as with a norm that "
    "is not given `batch`, or a pooling that has ties to break. So each graph was scored alone, "
    "which is slower."
)


@dataclass(frozen=True)
class Settings:
    """The explainer's keywords on how to run the model and read its output."""

    forward: Forward | None
    mode: Any
    return_type: Any
    output: int | str | None
    class_names: Any
    carry: tuple[str, ...]
    batch_size: int
    client: Any
    progress: bool


class Subject:
    def __init__(self, model: Any, source: Source, declared: Declared, settings: Settings) -> None:
        self._judge = judge = Judge(model, settings.forward, settings.client)
        self._progress, batch_size = settings.progress, settings.batch_size
        codec = Codec(source, (), settings.carry)  # checks the data before the model meets it
        tried = spread(len(codec.real), _PROBED)
        tried = tried[next(chunks(codec.real.bulk[tried], batch_size))]
        self._probe = probe = Probe([source.finished[i] for i in tried], judge.runner)
        judge.widths = {probe.scores.shape[1]}
        if set(probe.extras_read) - set(settings.carry):
            codec = Codec(source, probe.extras_read, settings.carry)
        self.domain = Domain(codec, declared)

        scores = self._predict(codec, batch_size)
        labels = _labels(source.finished)
        readout = Readout.infer(scores, settings.mode, settings.return_type, labels)
        is_mixed = _depends_on_batch(probe.scores, scores[tried], readout)
        if batch_size > 1 and (is_mixed or judge.runner.uses_batch_statistics):
            judge.runner.tell(_ONE_AT_A_TIME)
            scores = self._predict(codec, batch_size := 1)
        answers = Answers.read(scores, readout)
        self.task = Task.of(readout, answers, settings.class_names, settings.output)
        self._oracle = Oracle(judge, codec, readout, batch_size)
        judge.runner.fingerprint.ignore_logs()

    @property
    def has_changed(self) -> bool:
        return self._judge.runner.fingerprint.has_changed()

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.domain.notes, *self._judge.runner.notes)

    @contextmanager
    def session(self, title: str, budget: int) -> Iterator[Session]:
        try:
            with progress_bar(title, None, "graphs", self._progress) as bar:
                yield Session(self._oracle, budget, bar)
        finally:
            self._judge.runner.fingerprint.ignore_logs()

    def require_discrete(self) -> None:
        for key in self.domain.codec.real_valued:
            if self._probe.reads([key]):
                raise RefusalError(
                    f"The model reads {key!r}, which holds real values. method='graphex' draws "
                    "types only, so use method='auto', which keeps real values with their nodes."
                )

    def _predict(self, codec: Codec, batch_size: int) -> Tensor:
        batches = map(codec.input_batch, chunks(codec.real.bulk, batch_size))
        with progress_bar("Predicting", len(codec.real), "graphs", self._progress) as bar:
            return self._judge.scores(batches, bar)


def _depends_on_batch(first: Tensor, second: Tensor, readout: Readout) -> bool:
    """The scores are those of the same graphs, in different company."""
    a, b = readout.probabilities(first), readout.probabilities(second)
    least = 1e-3 * a.abs().amax(0) if readout.mode == REGRESSION else 0.05
    scale = a.amax(0) - a.amin(0) + least
    return bool((((a - b).abs() - _BATCH_EFFECT * scale).amax(1)).mean() > 0)


def _labels(graphs: Sequence[Data]) -> Tensor | None:
    """Some of the labels, where they form a table. Their shape hints at the task."""
    labels = [graphs[i].y for i in spread(len(graphs), 32)]
    if all(isinstance(y, Tensor) and y.shape == labels[0].shape for y in labels):
        return torch.stack(labels).reshape(len(labels), -1).cpu()
    return None

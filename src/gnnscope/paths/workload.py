"""All the explained predictions, across their batches: what a cut does to them."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from gnnscope.errors import InputError, RefusalError
from gnnscope.model import Readout
from gnnscope.model.readout import MULTILABEL, REGRESSION
from gnnscope.paths.checkpoint import Checkpoint
from gnnscope.paths.metapath import Schema
from gnnscope.paths.options import Options
from gnnscope.paths.part import OnTallies, Part, Summary
from gnnscope.paths.scoring import BROKEN, Scorer
from gnnscope.paths.states import State
from gnnscope.paths.task import Task
from gnnscope.progress import progress_bar

_DEFAULT_TOLERANCE = 0.1  # of the standard deviation of a regression's intact outputs


class Parts(Protocol):
    """The batches, wherever they are."""

    def ask(self, question: Callable[[Part], Any]) -> list[Any]: ...

    def tally(self, jobs: Sequence[tuple[list[State], OnTallies]], scorer: Scorer) -> None: ...


class LocalParts:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts

    def ask(self, question: Callable[[Part], Any]) -> list[Any]:
        return [question(part) for part in self.parts]

    def tally(self, jobs: Sequence[tuple[list[State], OnTallies]], scorer: Scorer) -> None:
        """`jobs` has, for each part, the states to cut and where to report their tallies."""
        for part, (states, on_tallies) in zip(self.parts, jobs, strict=True):
            part.tally(states, scorer, on_tallies)


class Workload:
    def __init__(
        self,
        parts: Parts,
        task: Task,
        schema: Schema,
        options: Options,
        order: Tensor | None = None,
    ) -> None:
        self.parts, self.task, self.schema, self.options = parts, task, schema, options
        self.summaries: list[Summary] = parts.ask(Part.summary)
        self.checkpoint: Checkpoint | None = None
        self._order = order  # puts the batches' rows into the order of `index`
        self.intact = self._join([summary.intact for summary in self.summaries])
        self.size = len(self.intact)
        named = [summary.items for summary in self.summaries if summary.items is not None]
        self.items = self._join(named) if named else torch.arange(self.size)
        self.depth = options.depth or max(summary.depth for summary in self.summaries)
        seen = {node_type for summary in self.summaries for node_type in summary.starts}
        if task.kind == "graph":
            self.starts = [node_type for node_type in schema.node_types if node_type in seen]
        else:
            self.starts = task.start_types(schema)

    def check_paths(self) -> None:
        edges = {r for summary in self.summaries for r, count in summary.edges.items() if count}
        edges |= set(self.schema.looped)
        if not edges:
            raise InputError("The data has no edges, so there is no path to cut.")
        if self.task.kind == "node" and not edges & set(self.schema.into[self.task.target]):
            raise InputError(
                f"No edge enters {self.task.target!r}, so there is no path to cut. Add reverse "
                "edges, as ToUndirected does, or name another target."
            )
        has_hops = any(count for summary in self.summaries for count in summary.edges.values())
        if has_hops and not any(summary.depth for summary in self.summaries):
            raise RefusalError(
                "The model's output does not depend on the edges in the data, so there is no path "
                "to cut. If you pass forward=, take the edges from its own `data` argument. If the "
                "model gives hard labels, return its scores instead."
            )

    def narrowed(self, parts: Parts) -> "Workload":
        """Some of the predictions, read and measured as all of them are."""
        some = Workload(parts, self.task, self.schema, self.options)
        some.depth, some.starts, some.scorer = self.depth, self.starts, self.scorer
        return some

    @cached_property
    def scorer(self) -> Scorer:
        options, scores = self.options, self.intact.reshape(self.size, -1)
        readout = Readout.infer(scores, options.mode, options.return_type, self.labels)
        if readout.return_type == "labels" and options.class_names and readout.is_single_label:
            classes = max(readout.num_classes, len(options.class_names))
            readout = Readout(readout.mode, "labels", classes)
        if options.tolerance is not None and readout.is_single_label:
            raise InputError("tolerance= applies to regression and multi-label outputs only.")
        is_two_way = readout.mode == MULTILABEL or (
            readout.is_single_label and readout.num_classes == 2
        )
        signed = is_two_way and _are_signs(self.labels)
        if options.tolerance is not None:
            return Scorer(readout, (options.tolerance,) * scores.shape[1], signed)
        if readout.mode != REGRESSION:
            return Scorer(readout, None, signed)
        spread, size = scores.double().std(0, correction=0), scores.double().abs().mean(0)
        scale = torch.where(spread > 1e-4 * size, spread, size)
        return Scorer(readout, tuple((_DEFAULT_TOLERANCE * scale).tolist()))

    @cached_property
    def labels(self) -> Tensor | None:
        labels = [summary.labels for summary in self.summaries if summary.labels is not None]
        return self._join(labels) if len(labels) == len(self.summaries) else None

    @cached_property
    def class_names(self) -> list[str]:
        readout, given = self.scorer.readout, self.options.class_names
        if given is not None and len(given) != readout.num_classes:
            raise InputError(
                f"class_names has {len(given)} names, but the model has "
                f"{readout.num_classes} classes."
            )
        return given or [str(number) for number in range(readout.num_classes)]

    @cached_property
    def intact_scores(self) -> Tensor | None:
        """For each labelled prediction, whether it is right, or a regression's absolute error."""
        labels = self.scorer.read_labels(self.labels)
        if labels is None:
            return None
        scores = self.scorer.scores(self.intact.reshape(self.size, -1), labels)
        return scores[~scores.isnan()] if not scores.isnan().all() else None

    def outputs(self, state: State) -> Tensor:
        return self._join(self.parts.ask(lambda part: part.output(state)))

    def tally(self, states: Sequence[State]) -> np.ndarray:
        """For each state, the sums of `Scorer.tally` over all predictions."""
        scorer, count = self.scorer, len(self.summaries)
        sums = np.zeros((count, len(states), scorer.width))
        with progress_bar("Cutting", count * len(states), "cuts", self.options.progress) as bar:

            def job(part: int) -> tuple[list[State], OnTallies]:
                known = self.checkpoint.read(part, states) if self.checkpoint else {}
                left = [n for n in range(len(states)) if n not in known]
                for n, tally in known.items():
                    sums[part, n] = tally
                bar.update(len(known))

                def on_tallies(positions: list[int], tallies: np.ndarray) -> None:
                    places = [left[n] for n in positions]
                    sums[part, places] = tallies
                    if self.checkpoint:
                        self.checkpoint.write(part, [states[n] for n in places], tallies)
                    bar.update(len(places))

                return [states[n] for n in left], on_tallies

            self.parts.tally([job(part) for part in range(count)], scorer)
        totals = sums.sum(axis=0)
        for state in (states[n] for n in np.flatnonzero(totals[:, BROKEN]).tolist()):
            raise RefusalError(
                f"With {', '.join(sorted(map(self.schema.text, state)))} cut, the model's "
                "output is NaN or infinite. A layer must cope with a node that has no "
                "neighbours: clamp any count that it divides by."
            )
        return totals

    def describe(self, sparsity: str) -> dict[str, Any]:
        """The `run` of a result."""
        scorer, summaries, schema = self.scorer, self.summaries, self.schema
        readout, scores = scorer.readout, self.intact_scores
        predicted = readout.predictions(self.intact.reshape(self.size, -1))
        classes = {}
        if readout.mode != REGRESSION:
            single = readout.is_single_label
            counts = (
                predicted.bincount(minlength=readout.num_classes) if single else predicted.sum(0)
            )
            classes = dict(zip(self.class_names, counts.tolist(), strict=True))
        nodes, edges = Counter[str](), Counter[int]()
        for summary in summaries:
            nodes.update(summary.nodes)
            edges.update(summary.edges)
        tolerance = scorer.tolerance
        return {
            "task": self.task.kind,
            "target": self.task.target,
            "engine": self.engine,
            "engine_reason": self.engine_reason,
            "depth": self.depth,
            "predictions": self.size,
            "mode": readout.mode,
            "tolerance": tolerance[0] if tolerance and len(set(tolerance)) == 1 else tolerance,
            "classes": classes,
            "accuracy": float(scores.mean()) if scores is not None and classes else None,
            "sparsity": sparsity,
            "nodes": dict(nodes),
            "edges": {schema.relations[r]: edges[r] for r in range(len(schema.relations))},
            "node_names": self.options.node_names,
            "edge_names": self.options.edge_names,
            "notes": self.notes,
        }

    @property
    def engine(self) -> str:
        return "traced" if all(s.engine == "traced" for s in self.summaries) else "unrolled"

    @property
    def engine_reason(self) -> str | None:
        return next((s.engine_reason for s in self.summaries if s.engine_reason), None)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for summary in self.summaries for note in summary.notes))

    def _join(self, pieces: list[Tensor]) -> Tensor:
        joined = torch.cat(pieces)
        return joined if self._order is None else joined[self._order.to(joined.device)]


def _are_signs(labels: Tensor | None) -> bool:
    """Whether the labels are -1 and +1, apart from any that are NaN."""
    return labels is not None and labels[~labels.isnan()].unique().tolist() == [-1, 1]

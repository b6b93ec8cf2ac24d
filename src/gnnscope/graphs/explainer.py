"""Explains a graph-level model from its outputs alone."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnscope.errors import InputError, RefusalError, check_count, near_matches
from gnnscope.graphs import shortcuts
from gnnscope.graphs.boundary import find_boundary
from gnnscope.graphs.core.arrays import spread
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.encoding.attributes import FEATURES, Probe
from gnnscope.graphs.encoding.codec import Codec
from gnnscope.graphs.encoding.inputs import collate
from gnnscope.graphs.encoding.transforms import Transform, read_source
from gnnscope.graphs.motifs import discovery
from gnnscope.graphs.oracle import Answers, Judge, Oracle, chunks, progress_bar
from gnnscope.graphs.prototypes import find_prototypes
from gnnscope.graphs.request import Request
from gnnscope.graphs.results import Boundary, Legend, Motifs, Prototypes, Shortcuts
from gnnscope.graphs.task import Task
from gnnscope.model import Forward, Readout
from gnnscope.model.readout import check_keywords

METHODS = ("auto", "graphex")
_PROBED = 12  # graphs on which the model is tried out
MAX_GRAPHS = 100_000  # that one call may be asked for


class GraphExplainer:
    """Shows what a model that scores whole graphs has learned.

    Args:
        model: A `torch.nn.Module`, or a function from a `Batch` to a row of scores per graph.
        graphs: A PyG dataset, or a sequence of `Data` or NetworkX graphs. Labels are not needed.
        forward: `lambda model, batch: ...`, where the model's signature is not a common one.
        mode, return_type: What the output means, in PyG's words, where it cannot be inferred.
        output: The column to explain, for a regression that has several.
        class_names, node_names, edge_names: A list or dict of names, by class or type number.
        atoms, bonds: Element symbols and bond types by type number. They declare molecules.
        valid: A function that says whether a `Data` could occur.
        transform: Recomputes the features of a `Data` that follow from its structure.
        carry: Attributes besides the features whose values may travel with their node or edge.
        batch_size: The most graphs in one call of the model. Large graphs go in smaller batches.
        client: A Dask `Client`, whose workers then run the model, a batch each.
        progress: Whether calls that take over a second show a progress bar.
    """

    def __init__(
        self,
        model: Any,
        graphs: Any,
        *,
        forward: Forward | None = None,
        mode: Any = None,
        return_type: Any = None,
        output: int | str | None = None,
        class_names: Any = None,
        node_names: Any = None,
        edge_names: Any = None,
        atoms: Any = None,
        bonds: Any = None,
        valid: Callable[[Data], Any] | None = None,
        transform: Transform | None = None,
        carry: str | Collection[str] = (),
        batch_size: int = 256,
        client: Any = None,
        progress: bool = True,
    ) -> None:
        check_keywords(mode, return_type)
        batch_size = check_count("batch_size", batch_size)
        for name, function in (("valid", valid), ("transform", transform)):
            if function is not None and not callable(function):
                raise InputError(f"{name}= must be a function of a Data, not {function!r}.")
        carry = (carry,) if isinstance(carry, str) else tuple(carry)
        judge = Judge(model, forward, client)
        source = read_source(graphs, transform, carry)
        for key in set(carry) - set(known := source.raw[0].keys()):
            raise InputError(
                f"carry= names {key!r}, which the graphs lack. {near_matches(key, known)}"
            )

        codec = Codec(source, (), carry)  # checks the data before the model meets it
        some = spread(len(codec.real), _PROBED)
        some = some[next(chunks(codec.real.bulk[some], batch_size))]
        self._probe = Probe([source.finished[i] for i in some], judge.runner.scores)
        judge.runner.check_repeatable(self._probe.batch)
        read = self._probe.extras_read()
        if set(read) - source.rebuilt - set(carry):
            codec = Codec(source, read, carry)
        names = {"node_names": node_names, "edge_names": edge_names, "atoms": atoms, "bonds": bonds}
        self._domain = Domain(codec, names, valid)

        keep = {*FEATURES, *read}.intersection(source.finished[0].keys())
        parts = chunks(codec.real.bulk, batch_size)
        batches = (collate([source.finished[i] for i in ids], keep) for ids in parts)
        with progress_bar("Predicting", len(codec.real), progress) as bar:
            scores = judge.scores(batches, bar)
        readout = Readout.infer(scores, mode, return_type, _labels(source.finished))
        self._task = Task.of(readout, Answers.read(scores, readout), class_names, output)
        self._oracle = Oracle(judge, codec, readout, batch_size, progress)

        self.mode, self.return_type = readout.mode, readout.return_type
        self.num_graphs = len(codec.real)
        self.legend: Legend = self._domain.legend
        self.class_names = self._task.class_names
        self.class_counts = self._task.class_counts

    def __repr__(self) -> str:
        return f"GraphExplainer({self.num_graphs} graphs, mode={self.mode!r})"

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about how the model was run and the data read."""
        return (*self._domain.notes, *self._oracle.judge.runner.notes)

    @property
    def targets(self) -> tuple[int | str, ...]:
        """The classes that the model predicts at least once, or the two ends of a regression."""
        if self._task.output is not None:
            return ("high", "low")
        return tuple(index for index, count in enumerate(self.class_counts) if count)

    def close_pairs(self) -> list[tuple[int, int]]:
        """The pairs of predicted classes, first those that are most often the top two."""
        if not self._task.readout.is_single_label:
            return []
        top = np.sort(np.argsort(-self._task.real.values, axis=1, kind="stable")[:, :2], axis=1)
        counts = Counter(map(tuple, top.tolist()))
        predicted = np.flatnonzero(self.class_counts).tolist()
        pairs = [(a, b) for a in predicted for b in predicted if a < b]
        return sorted(pairs, key=lambda pair: -counts[pair])

    def prototypes(
        self,
        target: Any,
        n: int = 100,
        seed: int = 0,
        method: str = "auto",
        max_queries: int | None = None,
    ) -> Prototypes:
        """New graphs that are typical of `target`.

        `target` is a class or label, by number or name. For a regression it is "high", "low" or a
        range `(low, high)`. `method="auto"` recombines real graphs and keeps those that are new,
        valid and confidently in the class. `method="graphex"` is the paper's generator, unfiltered.
        At most `max_queries` graphs are sent to the model; a short result says why in `notes`.
        """
        goal = self._task.goal(target)
        with self._request("Prototypes", n, seed, method, max_queries, 50) as request:
            return find_prototypes(request, goal)

    def boundary(
        self,
        a: Any,
        b: Any,
        n: int = 20,
        seed: int = 0,
        method: str = "auto",
        max_queries: int | None = None,
    ) -> Boundary:
        """New graphs on which `a` and `b` are the top two classes, within 0.1 of each other.

        Each comes with a neighbour in each class, one small edit away, where one is found.
        `method="graphex"` samples from the mean of the two classes' tables, and filters nothing.
        """
        goals = self._task.tie(a, b)
        with self._request("Boundary", n, seed, method, max_queries, 150) as request:
            return find_boundary(request, *goals)

    def motifs(self, target: Any, seed: int = 0, max_queries: int | None = None) -> Motifs:
        """The small subgraphs that move the model toward or away from `target`, strongest first.

        Each is broken in graphs that have it and added to graphs that lack it. Its `effect` is the
        change in the target's probability, against control edits of the same size.
        """
        goal, seed = self._task.goal(target), check_count("seed", seed, least=0)
        budget = (
            discovery.MAX_QUERIES
            if max_queries is None
            else check_count("max_queries", max_queries)
        )
        self._domain.require_rebuildable()
        with self._oracle.session("Motifs", budget) as session:
            return discovery.Discovery(self._domain, session, goal, self._task.real, seed).run()

    def shortcuts(self, seed: int = 0) -> Shortcuts:
        """Whether the model needs the wiring and the features, or gets by on size or counts."""
        seed = check_count("seed", seed, least=0)
        with self._oracle.session("Shortcuts", shortcuts.MAX_QUERIES) as session:
            return shortcuts.find_shortcuts(self._domain, session, self._task, seed)

    @contextmanager
    def _request(
        self, title: str, n: int, seed: int, method: str, max_queries: int | None, per_graph: int
    ) -> Iterator[Request]:
        if method not in METHODS:
            raise InputError(f"Unknown method {method!r}. {near_matches(method, METHODS)}")
        if (n := check_count("n", n)) > MAX_GRAPHS:
            raise InputError(f"n={n} is past the limit of {MAX_GRAPHS} graphs for one call.")
        default = max(2000, per_graph * n)
        budget = default if max_queries is None else check_count("max_queries", max_queries)
        seed = check_count("seed", seed, least=0)
        self._domain.require_rebuildable()
        if method == "graphex":
            self._require_discrete()
        with self._oracle.session(title, budget) as session:
            rng = np.random.default_rng(seed)
            yield Request(self._domain, session, self._task.real, n, method, seed, rng)

    def _require_discrete(self) -> None:
        for key in self._domain.codec.real_valued:
            if self._probe.reads([key]):
                raise RefusalError(
                    f"The model reads {key!r}, which holds real values. method='graphex' draws "
                    "types only, so use method='auto', which keeps real values with their nodes."
                )


def _labels(graphs: list[Data]) -> Tensor | None:
    """Some of the labels, where they form a table. Their shape hints at the task."""
    labels = [graphs[i].y for i in spread(len(graphs), 64)]
    if all(isinstance(y, Tensor) and y.shape == labels[0].shape for y in labels):
        return torch.stack(labels).reshape(len(labels), -1).cpu()
    return None

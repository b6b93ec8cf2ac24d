"""Explains a graph-level model from its outputs alone."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch_geometric.data import Data

from gnnscope.errors import InputError, check_count, near_matches
from gnnscope.graphs import limits
from gnnscope.graphs.boundary import find_boundary
from gnnscope.graphs.domain import Declared
from gnnscope.graphs.encoding.transforms import Transform, read_source
from gnnscope.graphs.motifs import discovery
from gnnscope.graphs.prototypes import find_prototypes
from gnnscope.graphs.request import Request
from gnnscope.graphs.results import Boundary, Legend, Motifs, Prototypes, Shortcuts
from gnnscope.graphs.shortcuts import probes
from gnnscope.graphs.subject import Settings, Subject
from gnnscope.model import Forward
from gnnscope.model.readout import check_keywords

METHODS = ("auto", "graphex")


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
        self._source = source = read_source(graphs, transform, carry)
        for key in set(carry) - set(known := source.raw[0].keys()):
            raise InputError(
                f"carry= names {key!r}, which the graphs lack. {near_matches(key, known)}"
            )

        declared = Declared(node_names, edge_names, atoms, bonds, valid)
        settings = Settings(
            forward, mode, return_type, output, class_names, carry, batch_size, client, progress
        )
        self._study = partial(Subject, model, source, declared, settings)
        self._subject = self._study()
        readout = self._subject.task.readout
        self.mode, self.return_type = readout.mode, readout.return_type
        self.num_graphs = len(source.raw)
        self.legend: Legend = self._subject.domain.legend

    def __repr__(self) -> str:
        return f"GraphExplainer({self.num_graphs} graphs, mode={self.mode!r})"

    @property
    def notes(self) -> tuple[str, ...]:
        """What to know about how the model was run and the data read."""
        return self._subject.notes

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._subject.task.class_names

    @property
    def class_counts(self) -> tuple[int, ...]:
        """How many of the graphs the model puts in each class. Empty for a regression."""
        return self._current().task.class_counts

    @property
    def accuracy(self) -> float | None:
        """The share of graphs whose `y` the model predicts. None unless each `y` is one class."""
        source = self._source
        graphs: Any = source.raw.stores if source.transform is None else source.finished
        return self._current().task.accuracy([graph.get("y") for graph in graphs])

    @property
    def targets(self) -> tuple[int | str, ...]:
        """The classes that the model predicts at least once, or the two ends of a regression."""
        return self._current().task.targets

    def close_pairs(self) -> list[tuple[int, int]]:
        """The pairs of predicted classes, first those that are most often the top two."""
        return self._current().task.close_pairs()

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
        goal, n = self._current().task.goal(target), check_count("n", n, most=limits.MAX_PROTOTYPES)
        budget = _budget(max_queries, default=max(2000, 50 * n))
        with self._request("Prototypes", n, seed, method, budget) as request:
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
        goals = self._current().task.tie(a, b)
        n = check_count("n", n, most=limits.MAX_BOUNDARY_GRAPHS)
        budget = _budget(max_queries, default=max(2000, 150 * n))
        with self._request("Boundary", n, seed, method, budget) as request:
            return find_boundary(request, *goals)

    def motifs(self, target: Any, seed: int = 0, max_queries: int | None = None) -> Motifs:
        """The small subgraphs that move the model toward or away from `target`, strongest first.

        Each is broken in graphs that have it and added to graphs that lack it. Its `effect` is the
        change in the target's probability, against control edits of the same size.
        """
        subject, seed = self._current(), check_count("seed", seed, least=0)
        goal, budget = subject.task.goal(target), _budget(max_queries, discovery.MAX_QUERIES)
        subject.domain.require_rebuildable()
        with subject.session("Motifs", budget) as session:
            return discovery.find_motifs(subject.domain, session, goal, subject.task.real, seed)

    def shortcuts(self, seed: int = 0) -> Shortcuts:
        """Whether the model needs the wiring and the features, or gets by on size or counts."""
        subject, seed = self._current(), check_count("seed", seed, least=0)
        with subject.session("Shortcuts", probes.MAX_QUERIES) as session:
            return probes.find_shortcuts(subject.domain, session, subject.task, seed)

    def _current(self) -> Subject:
        """The classes are the model's predictions, so new weights need a new pass."""
        if self._subject.has_changed:
            self._subject = self._study()
        return self._subject

    @contextmanager
    def _request(
        self, title: str, n: int, seed: int, method: str, budget: int
    ) -> Iterator[Request]:
        if method not in METHODS:
            raise InputError(f"Unknown method {method!r}. {near_matches(method, METHODS)}")
        subject, seed = self._subject, check_count("seed", seed, least=0)
        limits.check_result(n, subject.domain.codec.mean_size)
        subject.domain.require_rebuildable()
        if method == "graphex":
            subject.require_discrete()
        with subject.session(title, budget) as session:
            rng = np.random.default_rng(seed)
            yield Request(subject.domain, session, subject.task.real, n, method, seed, rng)


def _budget(max_queries: int | None, default: int) -> int:
    if max_queries is None:
        return default
    return check_count("max_queries", max_queries, most=limits.MAX_QUERIES)

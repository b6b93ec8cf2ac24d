"""`PathExplainer`: which meta-paths a model's predictions depend on, proved by cutting them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from operator import index as as_integer
from os import PathLike
from typing import Any

import torch
from torch import Tensor

from gnnscope.errors import InputError
from gnnscope.model import Forward, ModelRunner
from gnnscope.model.readout import check_keywords
from gnnscope.paths import options as checks
from gnnscope.paths.baselines import baseline
from gnnscope.paths.batches import list_graphs, read_slices
from gnnscope.paths.catalog import Catalog
from gnnscope.paths.local import local
from gnnscope.paths.metapath import MetaPath
from gnnscope.paths.part import Part, PartMaker, Setup
from gnnscope.paths.ranking import rank
from gnnscope.paths.results import Baseline, LocalSets, PathSets, Ranking
from gnnscope.paths.search import search
from gnnscope.paths.sets import Limits
from gnnscope.paths.states import Path, as_state
from gnnscope.paths.trials import Trials
from gnnscope.paths.workload import LocalParts, Workload

MAX_BUDGET = 1_000_000


class PathExplainer:
    """Explains a model on a heterogeneous graph, a plain graph, many graphs or mini-batches.

    `target` is a node type, an edge type (with `edge_label_index`) or "graph"; `index` picks the
    predictions to explain. A path is text ("author-paper-term"), initials ("APT"), a tuple of edge
    types or a `MetaPath`. The manual's page on meta-paths describes the other keywords.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        target: Any = None,
        index: Any = None,
        *,
        edge_label_index: Any = None,
        forward: Forward | None = None,
        mode: Any = None,
        return_type: Any = None,
        tolerance: float | None = None,
        engine: str = "auto",
        depth: int | None = None,
        sparsity: str = "walks",
        class_names: Any = None,
        node_names: Any = None,
        edge_names: Any = None,
        relation_names: Any = None,
        memory: int | str | None = None,
        checkpoint: str | PathLike[str] | None = None,
        client: Any = None,
        progress: bool = True,
    ) -> None:
        self._sparsity = checks.check_choice("sparsity", sparsity, checks.SPARSITIES)
        self._engine = checks.check_choice("engine", engine, checks.ENGINES)
        self._memory = None if memory is None else checks.read_bytes(memory)
        self._options = checks.Options(
            *check_keywords(mode, return_type),
            None if depth is None else checks.check_count("depth", depth, checks.MAX_DEPTH),
            None if tolerance is None else checks.check_number("tolerance", tolerance),
            checks.read_class_names(class_names),
            {},
            {},
            progress,
        )
        self._model, self._forward, self._graphs = model, forward, list_graphs(data)
        self._selection = target, index, edge_label_index
        self._names = node_names, edge_names, relation_names
        self._checkpoint, self._client = checkpoint, client
        self._build()

    @property
    def engine(self) -> str:
        """The engine in use: "traced" or "unrolled"."""
        return self._work.engine

    @property
    def engine_reason(self) -> str | None:
        """Why `engine="auto"` did not trace the model."""
        return self._work.engine_reason

    @property
    def depth(self) -> int:
        return self._work.depth

    @property
    def notes(self) -> list[str]:
        return self._work.notes

    def paths(self) -> list[MetaPath]:
        """Every meta-path that the model can see and that has instances, shortest first."""
        with self._up_to_date():
            return [self._work.schema.metapath(path) for path in self._catalog.all_paths()]

    def count_paths(self) -> int:
        """A quick upper bound on `len(self.paths())`."""
        return self._catalog.upper_bound()

    def exclude(self, paths: Any) -> Tensor:
        """The model's output rows for `index`, with one path or several cut."""
        with self._up_to_date():
            return self._work.outputs(as_state(self._parse(paths)))

    def flipped(self, paths: Any) -> list[int]:
        """The nodes, edges or graphs whose prediction changes when these paths are cut."""
        cut, work = self.exclude(paths).cpu(), self._work
        rows = (output.reshape(work.size, -1) for output in (work.intact, cut))
        return work.items[work.scorer.changes(*rows).any(-1)].tolist()

    def rank(
        self, paths: Any = None, *, top: int | None = None, sparsity: str | None = None
    ) -> Ranking:
        """Cut each path alone. With `top`, find the strongest without trying them all."""
        top = None if top is None else checks.check_count("top", top)
        with self._up_to_date():
            given = None if paths is None else self._parse(paths)
            return rank(Trials(self._work, self._catalog, self._kind(sparsity)), given, top)

    def search(
        self,
        max_paths: int = 4,
        min_sparsity: float = 0.0,
        *,
        paths: Any = None,
        budget: int = 5000,
        sparsity: str | None = None,
    ) -> PathSets:
        """The sets of paths that change most predictions: all of them if `budget` covers that."""
        with self._up_to_date():
            trials = Trials(self._work, self._catalog, self._kind(sparsity))
            limits = _limits(trials, max_paths, min_sparsity, budget)
            return search(limits, None if paths is None else self._parse(paths))

    def local(
        self,
        item: int,
        max_paths: int = 4,
        min_sparsity: float = 0.0,
        *,
        paths: Any = None,
        budget: int = 5000,
    ) -> LocalSets:
        """The smallest sets that change one prediction, sparsest first.

        `item` is a node's number, an edge's place in `edge_label_index` or a graph's place.
        """
        with self._up_to_date():
            part = self._part_for(item)
            work = self._work.narrowed(LocalParts([part]))
            limits = _limits(Trials(work, Catalog(work), "walks"), max_paths, min_sparsity, budget)
            return local(limits, None if paths is None else self._parse(paths), part)

    def edge_removal(self, max_distance: int = 1, *, sparsity: str | None = None) -> Baseline:
        """Leave one edge type empty at one layer, or up to `max_distance` of them at once."""
        distance = checks.check_count("max_distance", max_distance)
        return self._baseline("edge_removal", sparsity, distance)

    def node_averaging(self, *, sparsity: str | None = None) -> Baseline:
        """Replace one node type's embeddings by their mean, as they enter one layer."""
        return self._baseline("node_averaging", sparsity)

    def attention(self, *, sparsity: str | None = None) -> Baseline:
        """Each edge type's share of attention at each layer, beside the effect of removing it."""
        return self._baseline("attention", sparsity)

    def _baseline(self, method: str, sparsity: str | None, distance: int = 1) -> Baseline:
        with self._up_to_date():
            return baseline(self._work, self._catalog, self._kind(sparsity), method, distance)

    def _build(self) -> None:
        runner = self._runner = ModelRunner(self._model, self._forward)
        node_names, edge_names, relation_names = self._names
        if relation_names is None and "edge_type" in self._graphs[0].stores[0]:
            relation_names, edge_names = edge_names, None
        task, self._slices = read_slices(runner, self._graphs, *self._selection, relation_names)
        schema = self._slices[0].graph.schema
        options = replace(
            self._options,
            node_names=checks.read_type_names("node_names", node_names, schema.node_types),
            edge_names=checks.read_type_names("edge_names", edge_names, schema.relations),
        )
        setup = Setup(self._model, self._forward, task, self._engine, options.depth, self._memory)
        self._maker = PartMaker(setup, runner)
        self._parts = [self._maker.make(piece) for piece in self._slices if len(piece.rows)]
        order = torch.cat([part.slice.positions for part in self._parts]).argsort()
        self._work = Workload(LocalParts(self._parts), task, schema, options, order)
        self._catalog = Catalog(self._work)
        self._work.check_paths()
        self._fingerprint = self._take_fingerprint()

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """The record holds values from the model's weights, so a change to them needs a new one."""
        if self._fingerprint != self._take_fingerprint():
            self._build()
        yield
        self._fingerprint = self._take_fingerprint()

    def _take_fingerprint(self) -> Any:
        return self._runner.fingerprint(piece.graph.data for piece in self._slices)

    def _kind(self, sparsity: str | None) -> str:
        return checks.check_choice("sparsity", sparsity or self._sparsity, checks.SPARSITIES)

    def _parse(self, given: Any) -> list[Path]:
        work = self._work
        starts = work.schema.node_types if work.task.kind == "graph" else work.starts
        paths = work.schema.parse_all(given, starts)
        for path in paths:
            if len(path) > work.depth:
                raise InputError(
                    f"The path {work.schema.text(path)!r} has {len(path)} hops, but the model "
                    f"sees only {work.depth}."
                )
        return paths

    def _part_for(self, item: Any) -> Part:
        try:
            number = as_integer(item)
        except TypeError as error:
            raise InputError(f"local takes the number of one prediction, not {item!r}.") from error
        for piece in self._slices:
            rows = (piece.items == number).nonzero()[:1, 0].to(piece.graph.device)
            if len(rows):
                known = next((part for part in self._parts if part.slice is piece), None)
                return (
                    known.for_rows(rows) if known else self._maker.make(replace(piece, rows=rows))
                )
        raise InputError(f"The model makes no prediction for {self._work.task.kind} {number}.")


def _limits(trials: Trials, max_paths: Any, min_sparsity: Any, budget: Any) -> Limits:
    return Limits(
        trials,
        checks.check_count("max_paths", max_paths),
        checks.check_number("min_sparsity", min_sparsity, 1),
        checks.check_count("budget", budget, MAX_BUDGET),
    )

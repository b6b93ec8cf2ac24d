"""`PathExplainer`: which meta-paths a model's predictions depend on, proved by cutting them."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import index as as_integer
from os import PathLike
from typing import Any

from torch import Tensor

from gnnscope.cluster import check_client
from gnnscope.errors import InputError, check_count
from gnnscope.model import Forward
from gnnscope.model.readout import check_keywords
from gnnscope.paths import options as checks
from gnnscope.paths.baselines import baseline
from gnnscope.paths.batches import read_graphs
from gnnscope.paths.catalog import Catalog
from gnnscope.paths.local import local
from gnnscope.paths.metapath import MetaPath
from gnnscope.paths.ranking import rank
from gnnscope.paths.results import Baseline, LocalSets, PathSets, Ranking
from gnnscope.paths.search import search
from gnnscope.paths.sets import Limits
from gnnscope.paths.states import Path, as_state
from gnnscope.paths.subject import Request, Subject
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
        if client is not None:
            check_client(client)
        options = checks.Options(
            *check_keywords(mode, return_type),
            depth=None if depth is None else check_count("depth", depth, most=checks.MAX_DEPTH),
            tolerance=None if tolerance is None else checks.check_number("tolerance", tolerance),
            class_names=checks.read_class_names(class_names),
            progress=progress,
        )
        self._request = Request(
            model=model,
            forward=forward,
            engine=checks.check_choice("engine", engine, checks.ENGINES),
            memory=None if memory is None else checks.read_bytes(memory),
            graphs=read_graphs(data, has_workers=client is not None),
            target=target,
            index=index,
            edge_label_index=edge_label_index,
            node_names=node_names,
            edge_names=edge_names,
            relation_names=relation_names,
            checkpoint=checkpoint,
            client=client,
            options=options,
        )
        self._subject = Subject(self._request)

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
        with self._up_to_date():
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
        top = None if top is None else check_count("top", top)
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
            part = self._subject.part_for(_item_number(item))
            work = self._work.narrowed(LocalParts([part]))
            limits = _limits(Trials(work, Catalog(work), "walks"), max_paths, min_sparsity, budget)
            return local(limits, None if paths is None else self._parse(paths), part)

    def edge_removal(self, max_distance: int = 1, *, sparsity: str | None = None) -> Baseline:
        """Leave one edge type empty at one layer, or up to `max_distance` of them at once."""
        distance = check_count("max_distance", max_distance)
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

    @property
    def _work(self) -> Workload:
        return self._subject.work

    @property
    def _catalog(self) -> Catalog:
        return self._subject.catalog

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        """The record holds values from the model's weights, so a change to them needs a new one."""
        if self._subject.has_changed():
            self._subject = Subject(self._request)
        yield
        self._subject.ignore_logs()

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


def _item_number(item: Any) -> int:
    try:
        return check_count("item", as_integer(item), least=0)
    except TypeError as error:
        raise InputError(f"local takes the number of one prediction, not {item!r}.") from error


def _limits(trials: Trials, max_paths: Any, min_sparsity: Any, budget: Any) -> Limits:
    return Limits(
        trials,
        check_count("max_paths", max_paths),
        checks.check_number("min_sparsity", min_sparsity, 1),
        check_count("budget", budget, most=MAX_BUDGET),
    )

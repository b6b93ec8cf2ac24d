"""Tests whether the model needs the wiring and the features, or gets by on size and counts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy import ndarray
from torch import Tensor
from torch_geometric.data import Batch

from gnnscope.graphs.core.arrays import histograms
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.rewiring import moved_share, rewire
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.encoding import attributes
from gnnscope.graphs.encoding.tables import as_matrix
from gnnscope.graphs.encoding.types import find_types
from gnnscope.graphs.learners import Tree, cross_validate, fit_logistic
from gnnscope.graphs.oracle import Session
from gnnscope.graphs.results import Shortcuts
from gnnscope.graphs.shortcuts.wording import sentence, summary
from gnnscope.graphs.task import Task

SAMPLE = 2000  # graphs; each is sent to the model at most three times
MAX_QUERIES = 3 * SAMPLE
_COMMON_TYPES = 32


def find_shortcuts(domain: Domain, session: Session, task: Task, seed: int) -> Shortcuts:
    rng = np.random.default_rng(seed)
    ids = np.sort(rng.permutation(len(domain.real))[:SAMPLE])
    graphs, decisions = domain.real.take(ids), task.categories(task.real)[ids]
    baseline = float(np.mean([np.bincount(column).max() for column in decisions.T])) / len(ids)

    def unchanged(shown: GraphSet, change: Callable[[Batch], Batch] = lambda b: b) -> float:
        return float((task.categories(session.ask(shown, change)) == decisions).mean())

    shuffled = rewire(graphs, rng, keep_valence=domain.is_molecular)
    moved = moved_share(graphs, shuffled)
    fidelity: dict[str, float | None] = {"rewire": unchanged(shuffled) if moved else None}
    blanks = _blanks(domain, graphs)
    for probe, level in (("node_features", attributes.NODES), ("edge_features", attributes.EDGES)):
        fidelity[probe] = (
            unchanged(graphs, partial(_erase, blanks[level])) if blanks[level] else None
        )
    folds = rng.permutation(len(ids)) % 5
    fidelity["size"] = size_fidelity(graphs.sizes, decisions, folds)
    learners = [partial(Tree.fit, depth=5), fit_logistic]
    fidelity["composition"] = _best_fit(
        learners, _composition(graphs, domain.codec.holds_degrees), decisions, folds
    )

    rows = [
        (probe, 1.0 if kept is None else kept, baseline, kept is not None)
        for probe, kept in fidelity.items()
    ]
    table = pd.DataFrame(rows, columns=["probe", "fidelity", "baseline", "applies"])
    table["sentence"] = [sentence(*row, baseline, moved) for row in fidelity.items()]
    table = table.sort_values(["applies", "fidelity"], ascending=False, kind="stable")
    notes = []
    if len(ids) < len(domain.real):
        notes.append(f"Measured on {len(ids)} of the {len(domain.real)} graphs, drawn at random.")
    if domain.codec.blocked:
        stale = ", ".join(map(repr, domain.codec.blocked))
        notes.append(f"The model also reads {stale}, which shuffling the edges left as it was.")
    if task.output is not None:
        notes.append(
            "A prediction counts as unchanged if it stays in its band: the lowest quarter of the "
            "model's values, the middle half or the highest quarter."
        )
    return Shortcuts(
        table.reset_index(drop=True),
        summary(fidelity, baseline, moved),
        {"queries": session.spent, "graphs": len(ids), "edges_moved": moved},
        (*notes, *session.notes),
        seed,
    )


def _blanks(domain: Domain, graphs: GraphSet) -> dict[str, dict[str, Tensor]]:
    """By level, one row for each feature that varies: the commonest type, with mean values."""
    sample = domain.codec.data_list(graphs.take(np.arange(len(graphs))[: SAMPLE // 4]))
    sizes, edge_counts = np.array([(graph.num_nodes, graph.num_edges) for graph in sample]).T
    blanks: dict[str, dict[str, Tensor]] = {attributes.NODES: {}, attributes.EDGES: {}}
    for key in set(sample[0].keys()) - {"num_nodes"}:
        values = [graph[key] for graph in sample]
        level = attributes.level(key, values, sizes, edge_counts)
        if level not in blanks or len(table := torch.cat(values).cpu()) == 0:
            continue
        if key in domain.codec.varying or (table != table[0]).any():
            types = find_types({key: as_matrix(table)}, len(table))
            row = table[int(np.argmax(types.ids == np.bincount(types.ids).argmax()))].clone()
            real = types.real[key]
            row.view(-1)[real] = table.view(len(table), -1)[:, real].double().mean(0).to(row.dtype)
            blanks[level][key] = row
    return blanks


def _erase(blanks: dict[str, Tensor], batch: Batch) -> Batch:
    for key, row in blanks.items():
        batch[key] = row.to(batch[key].device).expand_as(batch[key]).clone()
    return batch


def size_fidelity(sizes: ndarray, decisions: ndarray, folds: ndarray) -> float:
    learners = [partial(Tree.fit, depth=3, price=2), partial(Tree.fit, depth=64, price=0.5)]
    return _best_fit(learners, sizes[:, None], decisions, folds)


def _best_fit(learners: list[Any], x: ndarray, decisions: ndarray, folds: ndarray) -> float:
    scores = [[cross_validate(fit, x, y, folds) for y in decisions.T] for fit in learners]
    return float(np.mean(scores, axis=1).max())


def _composition(graphs: GraphSet, with_degrees: bool) -> ndarray:
    """Where the features state the degree, a model can count degrees without the edges."""

    def counts(owner: ndarray, types: ndarray) -> ndarray:
        rank = np.argsort(np.argsort(-np.bincount(types, minlength=1), kind="stable"))
        bins = min(len(rank), _COMMON_TYPES)
        return histograms(owner, rank.clip(max=bins - 1)[types], (len(graphs), bins))

    nodes = counts(graphs.node_graph, graphs.node_types)
    if with_degrees:
        nodes = np.column_stack([nodes, counts(graphs.node_graph, graphs.degrees)])
    # Without the commonest edge type: edges less nodes would count the cycles, which is wiring.
    edges = counts(graphs.edge_graph, graphs.edge_types)[:, 1:]
    shares = nodes / graphs.sizes[:, None], edges / graphs.edge_counts.clip(min=1)[:, None]
    return np.column_stack([graphs.sizes, nodes, edges, *shares])

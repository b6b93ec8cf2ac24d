"""Strips real graphs down to what keeps the model's decision, by delta debugging.

The graphs tried on the way differ in just the things that the real ones always have together.
So they tell a cause from its companions, which no contrast between real graphs can.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.structure import component_labels, repeated_edges
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.motifs.pattern import MAX_EDGES, Pattern
from gnnscope.graphs.oracle import Session
from gnnscope.graphs.results import ANY

Trials = Generator[GraphSet, bool, list[Pattern]]  # is sent whether the decision held


@dataclass(frozen=True)
class Blanks:
    """Rows of the two node types, and the two edge types, that are least typical of a side."""

    nodes: ndarray
    edges: ndarray

    @classmethod
    def against(cls, side: GraphSet, others: GraphSet) -> "Blanks":
        def least_typical(ours: ndarray, theirs: ndarray, rows: ndarray) -> ndarray:
            kinds, first, frequency = np.unique(theirs, return_index=True, return_counts=True)
            here = np.bincount(ours, minlength=theirs.max(initial=0) + 1)[kinds]
            order = np.argsort(here / max(1, len(ours)) - 1.1 * frequency / max(1, len(theirs)))
            return rows[first[order[:2]]]

        both = GraphSet.join([others, others, side])
        return cls(
            least_typical(side.node_types, both.node_types, both.node_rows),
            least_typical(side.edge_types, both.edge_types, both.edge_rows),
        )


def _needed(
    items: ndarray, without: Callable[[ndarray], GraphSet], keep_one: bool = False
) -> Generator[GraphSet, bool, ndarray]:
    """Yields the graph without more and more of the items, and returns those that must stay."""
    spared, pending = items[:0], [items]
    while pending:
        part = pending.pop()
        attempt = np.concatenate([spared, part])
        is_allowed = len(part) > 0 and not (keep_one and len(attempt) == len(items))
        if is_allowed and (yield without(attempt)):
            spared = attempt
        elif len(part) > 1:
            pending += np.array_split(part, 2)
    return np.setdiff1d(items, spared)


def _blanked(rows: ndarray, items: ndarray, type_of: ndarray, blanks: ndarray) -> ndarray:
    rows = rows.copy()
    rows[items] = np.where(type_of[rows[items]] == type_of[blanks[0]], blanks[-1], blanks[0])
    return rows


def _reduce(graph: GraphSet, blanks: Blanks, rng: np.random.Generator) -> Trials:
    stock = graph.stock

    def without_edges(edges: ndarray) -> GraphSet:
        return graph.edited(drop_edges=edges)

    def without_node_types(nodes: ndarray) -> GraphSet:
        return graph.with_rows(
            nodes=_blanked(graph.node_rows, nodes, stock.node_type, blanks.nodes)
        )

    def without_edge_types(edges: ndarray) -> GraphSet:
        return graph.with_rows(
            edges=_blanked(graph.edge_rows, edges, stock.edge_type, blanks.edges)
        )

    # One edge always stays, because not every model can take a batch that has none.
    edges = rng.permutation(len(graph.ends))
    graph = without_edges(np.setdiff1d(edges, (yield from _needed(edges, without_edges, True))))
    node_types, edge_types = np.full(len(graph.node_rows), ANY), np.full(len(graph.ends), ANY)
    if len(blanks.nodes) > 1:
        is_blank = graph.node_types == stock.node_type[blanks.nodes[0]]
        loose, linked = (
            np.flatnonzero((graph.degrees == 0) & ~is_blank),
            np.flatnonzero(graph.degrees),
        )
        for nodes in (loose, linked):
            typed = yield from _needed(rng.permutation(nodes), without_node_types)
            node_types[typed] = graph.node_types[typed]
            graph = without_node_types(np.setdiff1d(nodes, typed))
    if len(blanks.edges) > 1:
        typed = yield from _needed(rng.permutation(len(graph.ends)), without_edge_types)
        edge_types[typed] = graph.edge_types[typed]
    return _pieces(graph, node_types, edge_types)


def _pieces(graph: GraphSet, node_types: ndarray, edge_types: ndarray) -> list[Pattern]:
    labels, pieces = component_labels(graph), []
    is_simple = graph.ends[:, 0] != graph.ends[:, 1]
    is_simple[repeated_edges(graph)] = False
    for label in np.unique(labels[(graph.degrees > 0) | (node_types != ANY)]):
        nodes = np.flatnonzero(labels == label)
        edges = np.flatnonzero(is_simple & (labels[graph.ends[:, 0]] == label))
        rows = np.column_stack([np.searchsorted(nodes, graph.ends[edges]), edge_types[edges]])
        if len(edges) <= MAX_EDGES:
            pieces.append(Pattern.of(node_types[nodes].tolist(), rows.tolist(), graph.stock))
        if len(graph.ends) == 1 == len(edges):  # the edge that had to stay may be idle
            pieces += [Pattern.of([kind], [], graph.stock) for kind in node_types[nodes]]
    return [piece for piece in pieces if not piece.is_trivial]


@dataclass(frozen=True)
class Reduction:
    pieces: list[tuple[Pattern, bool]]  # and whether each came from a graph of the target
    tried: GraphSet
    probabilities: ndarray


def reduce_graphs(
    session: Session,
    goal: Goal,
    graphs: GraphSet,
    is_member: ndarray,
    hosts: int,
    rng: np.random.Generator,
) -> Reduction:
    """Reduce up to `hosts` graphs inside the target and outside, on a quarter of the budget."""
    queues = []
    for inside in (bool(is_member[0]), not is_member[0]):
        side = graphs.take(is_member == inside)
        blanks = Blanks.against(side, graphs.take(is_member != inside))
        smaller_half = np.argsort(side.bulk, kind="stable")[: max(hosts, len(side) // 2)]
        chosen = rng.permutation(smaller_half)[:hosts, None]
        queues.append([(_reduce(side.take(host), blanks, rng), inside) for host in chosen])
    running = [item for pair in zip_longest(*queues) for item in pair if item]
    pieces, tried, probabilities = [], [graphs.take(NO_ITEMS)], [np.zeros(0)]
    held: list = [None] * len(running)
    limit = session.spent + session.left // 4
    while running:
        asking, attempts = [], []
        for (trials, inside), answer in zip(running, held, strict=True):
            try:
                attempts.append(trials.send(answer))
                asking.append((trials, inside))
            except StopIteration as done:
                pieces += [(piece, inside) for piece in done.value]
        # As the budget runs low, a few finished reductions are worth more than many begun.
        running = asking[: min(len(asking), -(-(limit - session.spent) // 20))]
        if running:
            tried.append(GraphSet.join(attempts[: len(running)]))
            answers = session.ask(tried[-1])
            probabilities.append(goal.probability(answers))
            held = (goal.is_member(answers) == [inside for _, inside in running]).tolist()
    return Reduction(pieces, GraphSet.join(tried), np.concatenate(probabilities))

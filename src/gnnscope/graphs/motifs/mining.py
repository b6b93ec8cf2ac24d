"""Finds patterns whose presence or number goes with the model's answer, by beam search."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import histograms, spread
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.motifs.matching import Matches, embeddings
from gnnscope.graphs.motifs.pattern import MAX_EDGES, Pattern, plain_shapes, star
from gnnscope.graphs.results import ANY

_BEAM, _LEVELS = 8, 5
_TYPES = 24  # the commonest, from which patterns are grown
_CHILDREN = 64  # the most frequent extensions of a pattern that are scored
_EMBEDDINGS = 20_000
_SIZE_PRICE = 0.015


@dataclass(frozen=True)
class Lead:
    """A pattern worth testing. `contrast` is negative if it speaks against the target."""

    pattern: Pattern
    contrast: float
    rough_counts: ndarray | None = None  # in the real graphs, where mining has found them

    @property
    def promise(self) -> float:
        return abs(self.contrast) - _SIZE_PRICE * self.pattern.size


def _contrasts(counts: ndarray, sizes: ndarray, response: ndarray) -> ndarray:
    """For each row of `counts`, the strongest correlation: of presence, number or density."""
    views = np.stack([counts > 0, np.log1p(counts), counts / sizes])
    views -= views.mean(2, keepdims=True)
    centred = response - response.mean()
    scale = np.sqrt((views**2).sum(2) * (centred**2).sum()) + 1e-9
    # Rounded, so that equally good patterns tie, whichever of two classes is the target.
    correlations = (np.einsum("abg,g->ab", views, centred) / scale).round(4)
    return correlations[np.abs(correlations).argmax(0), np.arange(len(counts))]


def _extensions(
    pattern: Pattern, matches: Matches, graphs: GraphSet, response: ndarray
) -> Iterator[tuple[float, Pattern]]:
    """The patterns with one more edge that occur, with rough contrasts."""
    matches = matches.take(spread(len(matches.graph), _EMBEDDINGS // len(pattern.nodes)))
    adjacency, stock, size = graphs.adjacency, graphs.stock, len(pattern.nodes)
    flat, slots = adjacency.around(matches.nodes.ravel())
    row, near = np.divmod(flat, size)
    neighbour, edge = adjacency.neighbour[slots], adjacency.edge[slots]
    inside = matches.nodes[row] == neighbour[:, None]
    far = np.where(inside.any(1), inside.argmax(1), size)
    joined = np.eye(size + 1, dtype=bool)
    joined[tuple(pattern.arrays()[1].T)] = True
    joined |= joined.T & (not stock.directed)
    outgoing = adjacency.outgoing[slots] if stock.directed else near < far
    u, v = np.where(outgoing, near, far), np.where(outgoing, far, near)
    new = ~joined[u, v]
    shape = (size + 1, size + 1, stock.edge_type_count, stock.node_type_count)
    kinds = graphs.edge_types[edge], graphs.node_types[neighbour] * (far == size)
    codes, which, frequency = np.unique(
        np.ravel_multi_index((u, v, *kinds), shape)[new], return_inverse=True, return_counts=True
    )
    common = np.argsort(-frequency, kind="stable")[:_CHILDREN]
    rank = np.full(len(codes), len(common))
    rank[common] = np.arange(len(common))
    counts = histograms(rank[which], matches.graph[row][new], (len(common) + 1, len(graphs)))[:-1]
    contrasts = np.abs(_contrasts(counts, graphs.sizes, response))
    for i in np.argsort(-contrasts, kind="stable")[:_BEAM]:
        child = pattern.grown(*map(int, np.unravel_index(codes[common[i]], shape)))
        yield float(contrasts[i]), Pattern.of(child.nodes, child.edges, stock)


def local_leads(graphs: GraphSet, response: ndarray) -> list[Lead]:
    """The types, and the least degrees at each type, that go best with the response."""
    stock, nodes, count = graphs.stock, graphs.node_graph, len(graphs)
    ends = [np.bincount(end, minlength=len(nodes)) for end in graphs.ends.T]
    counts, shape = {}, (count, MAX_EDGES + 1)
    for inward, degrees in enumerate(ends if stock.directed else [graphs.degrees]):
        for kind in (ANY, *_commonest(graphs.node_types)):
            fits = (graphs.node_types == kind) | (kind == ANY)
            exactly = histograms(nodes[fits], degrees[fits].clip(max=MAX_EDGES), shape)
            at_least = exactly[:, ::-1].cumsum(1)[:, ::-1]
            for arms in range(3, min(MAX_EDGES, degrees[fits].max()) + 1):
                counts[star(arms, stock, kind, bool(inward))] = at_least[:, arms]
    for kind in _commonest(graphs.node_types):
        owner = nodes[graphs.node_types == kind]
        counts[Pattern.of([kind], [], stock)] = np.bincount(owner, minlength=count)
    for kind in _commonest(graphs.edge_types):
        owner = graphs.edge_graph[graphs.edge_types == kind]
        counts[Pattern.of([ANY, ANY], [(0, 1, kind)], stock)] = np.bincount(owner, minlength=count)
    contrasts = _contrasts(np.array([*counts.values()]), graphs.sizes, response).tolist()
    leads = [Lead(p, contrast, counts[p]) for p, contrast in zip(counts, contrasts, strict=True)]
    return sorted((x for x in leads if not x.pattern.is_trivial), key=lambda x: -abs(x.contrast))


def _commonest(types: ndarray) -> list[int]:
    frequency = np.bincount(types)
    return np.argsort(-frequency, kind="stable")[
        : min(_TYPES, np.count_nonzero(frequency))
    ].tolist()


def mine(graphs: GraphSet, response: ndarray, real: int) -> list[Lead]:
    """Leads, most promising first. Each occurs in at least two of the first `real` graphs."""
    leads: dict[int, Lead] = {}

    def assess(pattern: Pattern) -> Matches | None:
        matches = embeddings(pattern, graphs)
        counts = np.bincount(matches.graph, minlength=len(graphs))
        if np.count_nonzero(counts[:real]) < 2:
            return None
        contrast = float(_contrasts(counts[None], graphs.sizes, response)[0])
        leads[pattern.key] = Lead(pattern, contrast, counts[:real])
        return matches

    stock = graphs.stock
    for shape in plain_shapes(stock):
        if (matches := assess(shape)) is not None:
            rows = spread(len(matches.graph), 12)
            typed = [shape.typed_like(graphs, matches.nodes[i], matches.edges[i]) for i in rows]
            keys = [pattern.key for pattern in typed]
            assess(typed[keys.index(max(keys, key=keys.count))])
    beam = [Pattern.of([kind], [], stock) for kind in _commonest(graphs.node_types)]
    for level in range(_LEVELS + 1):
        children: dict[int, tuple[float, Pattern]] = {}
        for pattern in beam:
            if (matches := assess(pattern)) is not None and level < _LEVELS:
                for contrast, child in _extensions(pattern, matches, graphs, response):
                    children[child.key] = (
                        max(children.get(child.key, (0, child))[0], contrast),
                        child,
                    )
        ranked = sorted(children.values(), key=lambda child: -child[0])
        beam = [child for _, child in ranked[: _BEAM * (2 if level == 0 else 1)]]
    useful = [lead for lead in leads.values() if not lead.pattern.is_trivial]
    return sorted(useful, key=lambda lead: -lead.promise)

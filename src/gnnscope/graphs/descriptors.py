"""A short vector of pattern counts for each graph, by which graphs are compared."""

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import histograms, mix, spread, sum_by
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.identity import gather
from gnnscope.graphs.realism import edge_triples

_BINS = {"types": 32, "edges": 64, "stars": 64, "sources": 32}
_MEASUREMENTS = 24  # wider real-valued features are projected down to this


def _bins(keys: ndarray, count: int) -> ndarray:
    return (keys % np.uint64(count)).astype(np.int64)


def _standardised(values: ndarray) -> ndarray:
    if values.size == 0:
        return values
    values = np.nan_to_num(values)
    if values.shape[1] > _MEASUREMENTS:
        axes = np.random.default_rng(0).normal(size=(values.shape[1], _MEASUREMENTS))
        values = values @ axes.astype(np.float32)
    sample = values[spread(len(values), 10_000)]
    return ((values - sample.mean(0)) / (sample.std(0) + 1e-9)).clip(-5, 5)


class Describer:
    """A vector for each graph: shares of types, edges and stars, degrees, mean measurements."""

    def __init__(self, node_values: ndarray, edge_values: ndarray) -> None:
        self._node_values, self._edge_values = map(_standardised, (node_values, edge_values))

    def __call__(self, graphs: GraphSet, with_sources: bool = True) -> ndarray:
        count, sizes = len(graphs), graphs.sizes[:, None]
        nodes, edges, degrees = graphs.node_graph, graphs.edge_graph, graphs.degrees
        labels = mix(graphs.node_types)
        stars = mix(labels + gather(graphs, labels, graphs.edge_types))
        degree_pairs = mix(degrees)[graphs.ends].sum(1, dtype=np.uint64)
        pairs = _bins(mix(edge_triples(graphs) + degree_pairs), _BINS["edges"])
        node_bins = min(_BINS["types"], graphs.stock.node_type_count)
        edge_bins = min(_BINS["types"], graphs.stock.edge_type_count)
        types = histograms(nodes, graphs.node_types % node_bins, (count, node_bins))
        parts = [
            types / sizes,
            np.log1p(types) / 4,
            histograms(edges, graphs.edge_types % edge_bins, (count, edge_bins)) / sizes,
            histograms(edges, pairs, (count, _BINS["edges"])) / sizes,
            histograms(nodes, _bins(stars, _BINS["stars"]), (count, _BINS["stars"])) / sizes,
            _degree_statistics(graphs),
        ]
        if self._node_values.size:
            totals = np.add.reduceat(self._node_values[graphs.node_rows], graphs.node_ptr[:-1])
            parts.append(totals / sizes / 4)
        for column in self._edge_values.T:
            parts.append(np.bincount(edges, column[graphs.edge_rows], count)[:, None] / sizes / 4)
        if with_sources:  # whatever the counts miss is in part inherited
            sources = _bins(mix(graphs.stock.source[graphs.node_rows]), _BINS["sources"])
            parts.append(histograms(nodes, sources, (count, _BINS["sources"])) / sizes / 4)
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _degree_statistics(graphs: GraphSet) -> ndarray:
    """Smooth summaries, which still mean something at degrees that the data does not have."""
    starts, (u, v) = graphs.node_ptr[:-1], graphs.ends.T
    logs, scale = np.log1p(graphs.degrees), 1 / np.sqrt(1 + graphs.degrees)

    def smoothed(values: ndarray) -> ndarray:
        sent = scale * values
        return scale * (sum_by(u, sent[v], len(sent)) + sum_by(v, sent[u], len(sent)) + sent)

    # How a node's degree compares with those one and two steps away: 0 in a regular graph.
    near = smoothed(np.ones(len(scale))) - 1
    far = smoothed(near + 1) - 1
    contrasts = [4 * column for c in (near, far) for column in (c, np.abs(c), c * c)]
    values = np.column_stack([logs, logs**2 / 4, 2 * scale, *contrasts])
    extremes = [np.maximum.reduceat(logs, starts), np.minimum.reduceat(logs, starts)]
    means = np.add.reduceat(values, starts) / graphs.sizes[:, None]
    return np.column_stack([means, *(np.array([*extremes, np.log(graphs.sizes)]) / 2)])

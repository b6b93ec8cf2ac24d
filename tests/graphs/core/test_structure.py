import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gnnscope.graphs.core.structure import (
    breadth_first_positions,
    component_counts,
    find_bridges,
)
from tests.graphs.helpers import codec_of, small_graphs

sets = st.booleans().flatmap(
    lambda directed: st.lists(small_graphs(directed, most=8, loops=True), min_size=1, max_size=4)
)


def union(graphs):
    graph = nx.MultiGraph()
    graph.add_nodes_from(range(len(graphs.node_rows)))
    graph.add_edges_from(graphs.ends.tolist())
    return graph


@given(sets)
def test_bridges_and_their_sides_agree_with_networkx(data):
    graphs = codec_of(data).real
    whole, bridges = union(graphs), find_bridges(graphs)
    ends = graphs.ends[bridges.edges].tolist()
    assert sorted(map(sorted, ends)) == sorted(map(sorted, nx.bridges(whole)))
    for (u, v), start, stop in zip(ends, bridges.start, bridges.stop, strict=True):
        side = set(np.flatnonzero((start <= bridges.position) & (bridges.position < stop)))
        cut = whole.copy()
        cut.remove_edge(u, v)
        assert side in (nx.node_connected_component(cut, u), nx.node_connected_component(cut, v))


@given(sets)
def test_components_are_counted_for_each_graph(data):
    graphs = codec_of(data).real
    owners = [graphs.node_graph[min(part)] for part in nx.connected_components(union(graphs))]
    assert component_counts(graphs).tolist() == np.bincount(owners).tolist()


@given(sets)
def test_breadth_first_order_keeps_graphs_apart_and_prefixes_connected(data):
    graphs = codec_of(data).real
    position, whole = breadth_first_positions(graphs, np.random.default_rng(0)), union(graphs)
    assert np.array_equal(graphs.node_graph[np.argsort(position)], graphs.node_graph)
    roots = [n for n in whole if all(position[other] >= position[n] for other in whole[n])]
    assert len(roots) == nx.number_connected_components(whole)

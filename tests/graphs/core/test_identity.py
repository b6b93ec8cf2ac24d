import networkx as nx
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gnnscope.graphs.core.identity import Catalogue, fingerprints
from tests.graphs.helpers import codec_of, firsts, make, small_graphs


def distinct(data):
    graphs = codec_of(data).real
    return Catalogue().add(graphs, fingerprints(graphs)).tolist()


@given(
    st.booleans().flatmap(
        lambda d: st.lists(small_graphs(d, 3, loops=True), min_size=1, max_size=25)
    )
)
def test_distinctness_agrees_with_networkx(data):
    assert distinct(data) == firsts(data)[0].tolist()


@given(small_graphs(directed=True, most=7), st.randoms(use_true_random=False))
def test_renumbering_gives_the_same_graph(graph, random):
    order = np.array(random.sample(range(graph.num_nodes), graph.num_nodes))
    ends = np.argsort(order)[graph.edge_index.numpy()]
    edges = zip(*ends.tolist(), graph.edge_attr.argmax(1).tolist(), strict=True)
    assert distinct([graph, make(graph.x.argmax(1)[order], edges, directed=True)]) == [True, False]


def test_graphs_that_share_a_fingerprint_are_told_apart():
    triangles = nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(3))
    shapes = [nx.cycle_graph(6), triangles, nx.cycle_graph(6)]
    data = [make([0] * 6, [(u, v, 0) for u, v in shape.edges]) for shape in shapes]
    assert len(set(fingerprints(codec_of(data).real))) == 1
    assert distinct(data) == [True, True, False]


def test_regular_graphs_get_fingerprints_of_their_own():
    shapes = [nx.random_regular_graph(3, 12, seed=seed) for seed in range(40)]
    data = [make([0] * 12, [(u, v, 0) for u, v in shape.edges]) for shape in shapes]
    assert len(set(fingerprints(codec_of(data).real))) == firsts(data)[0].sum() > 10

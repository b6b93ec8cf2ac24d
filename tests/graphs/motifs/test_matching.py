import networkx as nx
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gnnscope.graphs.motifs.matching import count, occurrences
from gnnscope.graphs.motifs.naming import motif_text
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.results import ANY, Legend
from tests.graphs.helpers import codec_of, make, small_graphs


def to_networkx(nodes, edges, directed):
    graph = nx.DiGraph() if directed else nx.Graph()
    graph.add_nodes_from((i, {"type": kind}) for i, kind in enumerate(nodes))
    graph.add_edges_from((u, v, {"type": kind}) for u, v, kind in edges)
    return graph


def edge_sets(graph, pattern):
    def fits(found, wanted):
        return wanted["type"] in (ANY, found["type"])

    wanted = to_networkx(pattern.nodes, pattern.edges, pattern.directed)
    matcher = nx.isomorphism.DiGraphMatcher if pattern.directed else nx.isomorphism.GraphMatcher
    pair = tuple if pattern.directed else frozenset
    found = set()
    for mapping in matcher(graph, wanted, fits, fits).subgraph_monomorphisms_iter():
        image = {mine: theirs for theirs, mine in mapping.items()}
        found.add(frozenset(pair((image[u], image[v])) for u, v in wanted.edges) or image[0])
    return found


@st.composite
def patterns(draw, directed):
    kinds, size = st.sampled_from([ANY, ANY, 0, 1]), draw(st.integers(1, 4))
    pairs = {(draw(st.integers(0, v - 1)), v) for v in range(1, size)}
    pairs |= {(u, v) for v in range(size) for u in range(v) if draw(st.booleans())}
    edges = [(*(p[::-1] if draw(st.booleans()) else p), draw(kinds)) for p in sorted(pairs)]
    return Pattern(tuple(draw(kinds) for _ in range(size)), tuple(edges), directed)


@settings(max_examples=300)
@given(st.data(), st.booleans())
def test_occurrences_agree_with_networkx(data, directed):
    graphs = codec_of(data.draw(st.lists(small_graphs(directed, 5), min_size=1, max_size=3))).real
    assume(graphs.stock.directed == directed)
    pattern = data.draw(patterns(directed))
    edges = np.column_stack([graphs.ends, graphs.edge_types]).tolist()
    expected = edge_sets(to_networkx(graphs.node_types.tolist(), edges, directed), pattern)
    found, pair = occurrences(pattern, graphs), tuple if directed else frozenset
    sets = [
        frozenset(map(pair, graphs.ends[e].tolist())) or n[0]
        for n, e in zip(found.nodes, found.edges, strict=True)
    ]
    assert set(sets) == expected and len(sets) == len(expected)


@given(st.data(), st.booleans())
def test_containment_agrees_with_networkx(data, directed):
    big, small = data.draw(patterns(directed)), data.draw(patterns(directed))
    assert big.contains(small) == bool(
        edge_sets(to_networkx(big.nodes, big.edges, directed), small)
    )
    assert all(big.contains(part) and part.size < big.size for part in big.simpler())


def test_a_lone_occurrence_is_found_in_a_dense_graph():
    dense = [(u, v, 0) for u, v in nx.complete_bipartite_graph(12, 12).edges]
    graphs = codec_of([make([0] * 24, dense), make([0] * 24, [*dense, (22, 23, 0)])]).real
    ring = Pattern((ANY,) * 5, tuple((i, (i + 1) % 5, ANY) for i in range(5)), False)
    assert (count(ring, graphs) > 0).tolist() == [False, True]


MOLECULES = Legend(
    ("C", "N", "O"), ("single", "double"), False, ("C", "N", "O"), None, ("SINGLE", "DOUBLE")
)
COLOURS = Legend(("a", "b"), ("red", "green"), False)
ARROWS = Legend(("a", "b"), ("red", "green"), True)


@pytest.mark.parametrize(
    ("nodes", "edges", "legend", "text"),
    [
        ((1, 2, 2, 0), [(0, 1, 1), (0, 2, 0), (0, 3, ANY)], MOLECULES, "C~N(=O)-O"),
        ((1,), [], MOLECULES, "N atom"),
        ((ANY, ANY), [(0, 1, 0)], COLOURS, "red edge"),
        ((ANY,) * 3, [(0, 1, ANY), (1, 2, ANY), (2, 0, ANY)], COLOURS, "ring of 3"),
        ((0, 1, ANY), [(0, 1, ANY), (1, 2, 1), (2, 0, ANY)], COLOURS, "*@1-[green]-b-a-@1"),
        ((0, 1, 0), [(0, 1, ANY), (2, 1, 0)], ARROWS, "a->b<-[red]-a"),
        ((0, 1), [(0, 1, ANY)], Legend(("N+", "O-"), ("edge",), False), "[N+]-[O-]"),
    ],
)
def test_motifs_are_written_readably(nodes, edges, legend, text):
    assert motif_text(Pattern(nodes, tuple(edges), legend.directed), legend) == text


@settings(max_examples=60)
@given(st.data(), st.booleans())
def test_a_star_counts_once_for_each_hub(data, directed):
    graphs = codec_of([data.draw(small_graphs(directed, 6, loops=True))]).real
    kinds, directed = st.sampled_from([ANY, 0, 1]), graphs.stock.directed
    centre, kind, inward = data.draw(st.tuples(kinds, kinds, st.booleans()))
    arms = tuple((tip, 0, kind) if inward else (0, tip, kind) for tip in (1, 2, 3))
    edges = np.column_stack([graphs.ends, graphs.edge_types]).tolist()
    graph = to_networkx(graphs.node_types.tolist(), edges, directed)
    star = Pattern((centre, ANY, ANY, ANY), arms, directed)
    hubs = {frozenset.intersection(*map(frozenset, found)) for found in edge_sets(graph, star)}
    assert count(star, graphs).tolist() == [len(hubs)]

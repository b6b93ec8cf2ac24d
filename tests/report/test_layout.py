import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from gnnscope.report.layout import positions, turned_like


def place(graph):
    graph = nx.convert_node_labels_to_integers(graph)
    return positions(len(graph), np.array(graph.edges, dtype=int).reshape(-1, 2))


@given(st.integers(1, 15), st.data())
def test_no_two_nodes_share_a_place(size, data):
    edges = data.draw(st.lists(st.tuples(*[st.integers(0, size - 1)] * 2), max_size=30))
    placed = positions(size, np.array(edges, dtype=int).reshape(-1, 2))
    assert np.isfinite(placed).all() and pdist(placed).min(initial=1) > 0.1


def test_a_wheel_is_round_with_its_hub_in_the_middle():
    placed = place(nx.wheel_graph(9))
    spokes = np.linalg.norm(placed[1:] - placed[0], axis=1)
    assert spokes == pytest.approx(spokes.mean(), rel=0.05)


def test_a_large_grid_keeps_its_distances():
    grid = nx.grid_2d_graph(30, 40)
    assert np.corrcoef(pdist(place(grid)), pdist(np.array(grid.nodes)))[0, 1] > 0.95


@pytest.mark.parametrize("removed", [[], [0], [4], [8]])
def test_a_neighbour_is_turned_back_whichever_node_it_lacks(removed):
    reference = np.random.default_rng(0).normal(size=(9, 2))
    kept = np.delete(reference, removed, axis=0)
    mirror = np.array([[0.6, 0.8], [0.8, -0.6]])
    np.testing.assert_allclose(turned_like(kept @ mirror, reference), kept, atol=1e-9)
    np.testing.assert_allclose(turned_like(reference @ mirror, kept), reference, atol=1e-9)

from collections import Counter

import networkx as nx
import numpy as np
import pytest

from gnnscope.graphs.core.structure import component_counts
from gnnscope.graphs.generators.balance import Balance
from gnnscope.graphs.generators.edits import Editor
from gnnscope.graphs.generators.splice import bridge_cuts, splice, sweep_cuts
from gnnscope.graphs.realism import Grammar
from tests.graphs.helpers import codec_of, make, random_graphs


def surroundings(graphs, with_neighbours):
    around = [Counter() for _ in graphs.node_rows]
    for (u, v), kind in zip(graphs.ends.tolist(), graphs.edge_types.tolist(), strict=True):
        around[u][kind, False, with_neighbours and graphs.node_types[v]] += 1
        around[v][kind, graphs.stock.directed, with_neighbours and graphs.node_types[u]] += 1
    return around


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("at_bridges", [False, True])
def test_a_splice_leaves_each_node_with_the_edges_that_it_had(directed, at_bridges):
    real, rng = (
        codec_of(random_graphs(directed=directed, extra_edges=3)).real,
        np.random.default_rng(0),
    )
    cuts = bridge_cuts(real, Grammar(real, False).joints) if at_bridges else sweep_cuts(real, rng)
    made = splice(cuts, np.ones(len(real)), 200, lambda sizes: sizes > 0, Balance(real, 10), rng)
    assert len(made) > 100
    assert np.array_equal(made.node_graph[made.ends[:, 1]], made.edge_graph)
    before = surroundings(real, not at_bridges)
    assert surroundings(made, not at_bridges) == [before[row] for row in made.node_rows]
    assert not at_bridges or (component_counts(made) == 1).all()


@pytest.mark.parametrize("directed", [False, True])
def test_an_edit_touches_one_node_or_one_edge(directed):
    real = codec_of(random_graphs(directed=directed, extra_edges=4)).real
    editor = Editor(real, np.random.default_rng(0), molecular=False)
    edited = editor.edit(real, np.arange(800) % len(real))
    after, before = edited.graphs, real.take(edited.parents)
    growth = after.sizes - before.sizes
    assert set(growth) == {-1, 0, 1}
    assert set((after.edge_counts - before.edge_counts)[growth == 0]) == {-1, 0, 1}
    assert ((edited.sites >= 0) & (edited.sites < after.sizes[:, None])).all()
    assert np.array_equal(after.node_graph[after.ends[:, 1]], after.edge_graph)


def test_edits_can_grow_a_wheel_into_a_wheel():
    real = codec_of([make([0] * 7, [(u, v, 0) for u, v in nx.wheel_graph(7).edges])]).real
    made = Editor(real, np.random.default_rng(0), False).edit(real, np.zeros(60, int)).graphs
    shapes = [nx.Graph(made.single(i)[1].tolist()) for i in range(len(made))]
    assert any(nx.is_isomorphic(shape, nx.wheel_graph(8)) for shape in shapes)

"""Layers with several normalised hops inside, against their own `forward` on trees of messages."""

import copy

import pytest
import torch
from torch_geometric import nn as gnn
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import gnnscope as gs
from tests.paths import zoo
from tests.paths.zoo import HALF, W, assert_same, strong

# By name: the layer, its hops, and whether it adds loops.
LAYERS = {
    "appnp": (lambda: gnn.APPNP(3, 0.2, dropout=0.5, cached=True), 3, True),
    "appnp-no-loops": (lambda: gnn.APPNP(2, 0.2, add_self_loops=False), 2, False),
    "sg": (lambda: gnn.SGConv(W, W, 2, cached=True), 2, True),
    "ssg": (lambda: gnn.SSGConv(W, W, 0.3, 2), 2, True),
    "tag": (lambda: gnn.TAGConv(W, W, 2), 2, False),
    "mix-hop": (lambda: gnn.MixHopConv(W, HALF, [0, 2]), 2, True),
    "arma": (lambda: gnn.ARMAConv(W, W, 2, 2), 2, False),
    "arma-shared": (lambda: gnn.ARMAConv(W, W, 1, 3, True, bias=False), 3, False),
    "cheb": (lambda: gnn.ChebConv(W, W, 4), 3, False),
}


@torch.no_grad()
def by_distance(model, data, hops, adds_loops):
    """The model's own code, on a copy of the nodes for each distance from the prediction.

    Only `propagate` is replaced: copy d hears copy d + 1, and the last copy hears nothing.
    """
    model, count = copy.deepcopy(model), data.num_nodes
    weights = data.edge_weight if model.reads else torch.ones(data.num_edges)
    intact = gcn_norm(data.edge_index, weights, count, add_self_loops=adds_loops)
    if isinstance(model.convs[0], gnn.ChebConv):
        intact = model.convs[0].__norm__(data.edge_index, count, weights, "sym")
    matrix = torch.zeros(count, count).index_put_(tuple(intact[0].flip(0)), intact[1], True)
    stays = torch.diag(matrix.diagonal()) * adds_loops
    wiring = torch.kron(torch.eye(hops), stays)
    wiring += torch.kron(torch.ones(hops - 1).diag(1), matrix - stays)
    wiring[-count:, -count:] = torch.eye(count) * adds_loops  # a lone loop normalises to 1
    for conv in model.convs:
        conv.propagate = lambda edge_index, x, **_: wiring @ x
    copies = copy.copy(data)
    copies.x = data.x.repeat(hops, 1)
    return model(copies)[:count]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(("reads", "self_edges"), [((), False), (("edge_weight",), True)])
def test_each_distance_is_cut_exactly(name, reads, self_edges):
    make, hops, adds_loops = LAYERS[name]
    data = zoo.plain_graph(self_edges=self_edges, edge_attr=True)
    model = strong(zoo.Chain(make, depth=2, reads=reads))
    for index in (None, [2]):
        ex, rows = gs.PathExplainer(model, data, index=index), index or slice(None)
        assert (ex.engine, ex.depth) == ("traced", 2 * hops)
        intact = copy.deepcopy(model)(data)[rows].detach()
        assert_same(ex.exclude([]), intact, 1e-5)
        cuts = [ex.exclude(path) for path in ex.paths()]
        for length, cut in enumerate(cuts, 1):
            assert_same(cut, by_distance(model, data, length, adds_loops)[rows], 1e-5)
        assert (cuts[1] - intact).abs().max() > 1e-3


def test_the_hops_inside_a_layer_count_as_layers_in_the_baselines():
    data = zoo.plain_graph()
    inside = strong(zoo.Chain(lambda: gnn.APPNP(3, 0), depth=1))
    apart = gnn.Sequential(
        "x, edge_index", [*[(gnn.APPNP(1, 0), "x, edge_index -> x")] * 3, torch.nn.Tanh()]
    )
    one, other = (gs.PathExplainer(m, data).edge_removal().to_frame() for m in (inside, apart))
    assert sorted(one["layer"]) == [1, 2, 3]
    assert one["output_change"].tolist() == pytest.approx(other["output_change"].tolist())

"""A fused record computes what the model does, with fewer values."""

import pytest
from torch import nn
from torch_geometric import nn as gnn

import gnnscope as gs
from benchmarks.path_search import random_graph
from gnnscope.paths.engines import recording
from tests.paths import zoo
from tests.paths.zoo import W, assert_engines_agree, strong


@pytest.mark.parametrize("relations", [3, 20])
@pytest.mark.parametrize("aggr", ["sum", "mean", "max"])
def test_sums_of_any_length(relations, aggr):
    data = random_graph(1, relations, 12, 1, seed=0, width=W)
    model = strong(gnn.to_hetero(gnn.GraphSAGE(W, W, 2), data.metadata(), aggr), scale=0.3)
    assert_engines_agree(model, data, target="t0")


def test_a_term_that_is_read_twice_stays_apart():
    class Twice(nn.Module):
        def __init__(self):
            super().__init__()
            self.convs = nn.ModuleList(gnn.SAGEConv(W, W) for _ in range(3))

        def forward(self, x, edge_index):
            first = self.convs[0](x, edge_index)
            both = first + self.convs[1](x, edge_index)
            return self.convs[2](both.tanh(), edge_index) + both + first + first

    assert_engines_agree(strong(Twice()), zoo.plain_graph())


def test_fusion_halves_the_values_of_to_hetero(monkeypatch):
    data = zoo.hetero_graph()
    model = strong(gnn.to_hetero(gnn.GraphSAGE(W, W, 4), data.metadata()))

    def values_besides_hops():
        record = gs.PathExplainer(model, data, "author")._subject._parts[0].engine.record
        steps = record.needed_for([record.output])
        return sum(step.value is None and step.name != "hop" for step in steps)

    fused = values_besides_hops()
    monkeypatch.setattr(recording, "fuse", lambda record: None)
    assert fused < 0.6 * values_besides_hops()

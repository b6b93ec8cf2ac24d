import copy
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data

import gnnscope as gs
from gnnscope.model import ModelRunner


def batch():
    graph = Data(x=torch.arange(6.0).view(3, 2), edge_index=torch.tensor([[0, 1], [1, 2]]))
    graph.edge_attr, graph.y = torch.ones(2, 1), torch.tensor([1])
    return Batch.from_data_list([graph, graph])


def module(forward):
    return type("Model", (nn.Module,), {"forward": forward})()


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (module(lambda self, data: [data.x]), ["x"]),
        (module(lambda self, batch, train=False: [batch.x]), ["x"]),
        (lambda x: [x.x], ["x"]),
        (
            module(lambda self, x, edge_index, batch: [x, edge_index, batch]),
            ["x", "edge_index", "batch"],
        ),
        (
            module(lambda self, x, batch, edge_attr: [x, batch, edge_attr]),
            ["x", "batch", "edge_attr"],
        ),
        (
            module(lambda self, x, batch=None, y=None: [x, batch] if y is None else []),
            ["x", "batch"],
        ),
        (
            gnn.Sequential("x, batch", [(lambda *given: list(given), "x, batch -> x")]),
            ["x", "batch"],
        ),
    ],
)
def test_parameters_are_filled_by_name(model, names):
    data = batch()
    received = ModelRunner(model)(data)
    assert [value.tolist() for value in received] == [data[name].tolist() for name in names]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (module(lambda self, x, adjacency: x), "takes 'adjacency'.*forward="),
        (module(lambda self, *args: args), "no forward that names its inputs"),
        (gnn.GAE(gnn.GCNConv(2, 2)), r"model.decode\(model.encode"),
        ({"weight": torch.ones(1)}, "state_dict"),
        (lambda data: data.x, r"shape \(6, 2\).*2 rows"),
        (lambda data: torch.full((2, 2), torch.nan), "NaN or infinite for 2 of 2"),
        (lambda data: (data.x, data.x), "tuple"),
        (
            module(lambda self, x, edge_index, batch=None: (x, x[0])),
            r"\[6, 2\], \[2\]\..*data: model\(data.x, data.edge_index, batch=data.batch\)\[0\]",
        ),
        (lambda data: "no", "not scores"),
        (lambda data: torch.rand(2, 2), "random in eval mode"),
        (lambda data: np.random.rand(2, 2), "random in eval mode"),
        (gnn.Sequential("x", [(gnn.Linear(-1, 2), "x -> x")]), "no weights yet"),
    ],
)
def test_a_model_that_cannot_be_read_names_the_cause(model, message):
    with pytest.raises(gs.GnnscopeError, match=message):
        ModelRunner(model).scores(batch())


class Untidy(nn.Module):
    def __init__(self, fails):
        super().__init__()
        self.conv, self.norm = gnn.GCNConv(2, 2, cached=True), nn.BatchNorm1d(2)
        self.table, self.fails = nn.Embedding(2, 2, max_norm=0.01), fails

    def forward(self, data):
        torch.rand(1), np.random.rand(), random.random()
        data.x += self.table(data.batch)
        data.x = self.last = F.dropout(self.norm(self.conv(data.x, data.edge_index)), 0.5)
        if self.fails:
            raise KeyboardInterrupt
        return data.x


@pytest.mark.filterwarnings("ignore:The model applies dropout")
@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda data: model(data)])
def test_model_data_and_random_state_are_left_as_found(fails, wrap):
    model, data = Untidy(fails), batch()
    weights, runner = copy.deepcopy(model.state_dict()), ModelRunner(wrap(model))
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    if fails:
        with pytest.raises(KeyboardInterrupt):
            runner(data)
    else:
        assert torch.equal(runner(data), runner(data)) and not runner(data).requires_grad
    assert all(module.training for module in model.modules()) and torch.is_grad_enabled()
    assert model.conv._cached_edge_index is None and not hasattr(model, "last")
    assert all(torch.equal(value, weights[key]) for key, value in model.state_dict().items())
    assert torch.equal(data.x, batch().x)
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[2]
    assert np.array_equal(np.random.get_state()[1], states[1])


def test_a_cached_layer_sees_the_graph_it_is_given():
    conv, data = gnn.GCNConv(2, 2, cached=True), batch()
    expected = copy.deepcopy(conv)(data.x, data.edge_index)
    conv(data.x, data.edge_index[:, :0])
    assert torch.equal(ModelRunner(conv)(data), expected)


def test_data_takes_the_models_precision():
    data = batch()
    data.edge_index = data.edge_index.int()
    assert ModelRunner(gnn.GCNConv(2, 2).double())(data).dtype == torch.float64
    assert (data.x.dtype, data.edge_index.dtype) == (torch.float32, torch.int32)

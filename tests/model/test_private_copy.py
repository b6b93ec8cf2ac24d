"""The user's model is only ever read, and any change to it or to the data is seen."""

import copy
import logging
import threading
import warnings
from enum import Enum
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data

import gnnscope as gs
from gnnscope.model import ModelRunner
from tests.paths import zoo
from tests.paths.engines.test_fallback import snapshot
from tests.paths.zoo import W, assert_same

GLOBAL_MODEL = None
HOME = ModuleType("a_users_module")


def training_model():
    return gnn.GIN(W, W, 2, 3, norm="batch_norm", dropout=0.5)


def frozen(model):
    return snapshot(model), {name: value.tolist() for name, value in model.state_dict().items()}


def run(model, data):
    return model(data.x, data.edge_index)


class Holder:
    def __init__(self, model):
        self.parts, self.lock = {"members": [model]}, threading.Lock()

    def __call__(self, data):
        return run(self.parts["members"][0], data)


class Outsourcing(nn.Module):
    def forward(self, data):
        return run(GLOBAL_MODEL, data)


def by_a_helper(data):
    return (lambda: run(GLOBAL_MODEL, data))()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: lambda data: run(model, data),
        lambda model: (lambda models: lambda data: sum(run(m, data) for m in models))([model]),
        lambda model: lambda data, held=SimpleNamespace(net=model): run(held.net, data),  # noqa: B008
        lambda model: partial(run, model),
        lambda model: torch.no_grad()(lambda data: run(model, data)),
        lambda model: lambda data: by_a_helper(data),
        lambda model: lambda data: run(HOME.model, data),
        lambda model: Holder(model),
        lambda model: Holder(model).__call__,
        lambda model: Outsourcing(),
    ],
)
def test_a_module_is_copied_however_it_is_reached(wrap, monkeypatch):
    model, data = training_model(), zoo.plain_graph()
    monkeypatch.setitem(globals(), "GLOBAL_MODEL", model)
    monkeypatch.setattr(HOME, "model", model, raising=False)
    before, expected = frozen(model), run(copy.deepcopy(model).eval(), data)
    assert_same(gs.PathExplainer(wrap(model), data).exclude([]), expected)
    assert frozen(model) == before


def test_a_batchnorm_that_cannot_be_reached_is_refused_before_it_is_harmed(monkeypatch):
    model, data = training_model(), zoo.plain_graph()
    monkeypatch.setitem(globals(), "GLOBAL_MODEL", model)
    before, hidden = frozen(model), lambda data: run(globals()["GLOBAL_MODEL"], data)
    with pytest.raises(gs.RefusalError, match=r"Call eval\(\)"):
        gs.PathExplainer(hidden, data)
    assert frozen(model) == before
    model.eval()
    assert_same(gs.PathExplainer(hidden, data).exclude([]), run(model, data))


class Adapter(nn.Linear):
    """Merges its update into the weight on `eval()`, as LoRA layers do."""

    def __init__(self):
        super().__init__(3, 3)
        self.update, self.is_merged = nn.Parameter(torch.randn(3, 3)), False

    def train(self, mode=True):
        if mode == self.is_merged:
            self.weight.data += self.update * (-1 if mode else 1)
            self.is_merged = not mode
        return super().train(mode)

    def forward(self, x):
        return super().forward(x) + (0 if self.is_merged else x @ self.update.T)


@pytest.mark.parametrize("make", [Adapter, lambda: torch.jit.script(nn.BatchNorm1d(3))])
def test_eval_mode_touches_only_the_copy(make):
    call = "x, edge_index"
    model = gnn.Sequential(call, [(gnn.GCNConv(W, 3), f"{call} -> x"), make()])
    data, weights = zoo.plain_graph(), copy.deepcopy(model.state_dict())
    found = gs.PathExplainer(model, data).exclude([])
    assert all(module.training for module in model.modules())
    assert all(torch.equal(value, weights[name]) for name, value in model.state_dict().items())
    assert_same(found, run(model.eval(), data))


class Remembering(nn.Module):
    shared = {}  # noqa: RUF012

    def __init__(self):
        super().__init__()
        self.cache, self.seen, self.total = {}, [], np.zeros(1, dtype="float32")
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, data):
        self.calls += 1
        self.total += 1
        self.seen.append(data)
        first = self.cache.setdefault("x", data.x) + self.shared.setdefault("x", data.x)
        return first * self.calls * len(self.seen) * torch.from_numpy(self.total)


def test_each_pass_starts_from_the_model_as_it_was_given():
    model = Remembering()
    runner = ModelRunner(model)
    outputs = [(runner(data), 2 * data.x) for data in map(zoo.plain_graph, range(3))]
    assert all(torch.equal(*pair) for pair in outputs)
    assert not any([model.cache, model.shared, model.seen, model.calls, model.total])


def test_a_functions_cache_is_left_empty_and_its_count_goes_on():
    table, last, layer = {"calls": 0}, None, gnn.GCNConv(W, 3)

    def model(data):
        nonlocal last
        table["calls"] += 1
        last = table.setdefault("out", [run(layer, data)])
        return last[0]

    data = zoo.plain_graph()
    assert_same(gs.PathExplainer(model, data).exclude([]), run(layer, data))
    assert (table, last) == ({"calls": 1}, None)


@pytest.mark.parametrize(
    "freeze", [torch.jit.script, lambda m: torch.jit.freeze(torch.jit.script(m.eval()))]
)
def test_a_scripted_model_is_unrolled(freeze):
    model, data = zoo.strong(gnn.GraphSAGE(W, W, 2, 3)), zoo.plain_graph()
    found, expected = gs.PathExplainer(freeze(model), data), gs.PathExplainer(model, data)
    assert (found.engine, found.depth) == ("unrolled", 2)
    assert_same(found.exclude("node-node-node"), expected.exclude("node-node-node"))


@pytest.mark.parametrize("nodes", [5, 100_000])
@pytest.mark.parametrize("write", [torch.Tensor.zero_, lambda x: x.numpy().fill(0)])
def test_the_data_is_never_written_to_even_for_a_moment(nodes, write):
    data = Data(x=torch.ones(nodes, 4))
    memory = data.x.numpy()

    def model(given):
        write(given.x[:2])
        return given.x.sum() + memory[:2].sum()

    assert ModelRunner(model)(data) == 4 * nodes


def test_threads_may_explain_one_model_at_once():
    model, data, found = training_model(), zoo.plain_graph(), []
    expected = gs.PathExplainer(model, data).exclude("node-node-node")
    before, filters, start = frozen(model), list(warnings.filters), threading.Barrier(3)

    def work(engine):
        start.wait()
        for _ in range(4):
            found.append(gs.PathExplainer(model, data, engine=engine).exclude("node-node-node"))

    threads = [threading.Thread(target=work, args=[e]) for e in ("traced", "traced", "unrolled")]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, threads))
    assert_same(torch.stack(found), expected.expand(12, -1, -1))
    assert (frozen(model), warnings.filters) == (before, filters)


def test_a_generator_of_the_models_own_is_refused_and_not_advanced():
    model = training_model()
    model.generator = torch.Generator()
    state = model.generator.get_state()
    with pytest.raises(gs.RefusalError, match="random in eval mode"):
        noisy = lambda m, d: run(m, d) + torch.rand(3, generator=m.generator)  # noqa: E731
        gs.PathExplainer(model, zoo.plain_graph(), forward=noisy)
    assert torch.equal(model.generator.get_state(), state)


def test_batchnorm_without_statistics_after_pooling_is_refused_and_the_remedy_works():
    def make(**options):
        call = "x, batch"
        return gnn.Sequential(
            call, [(gnn.global_add_pool, f"{call} -> x"), nn.BatchNorm1d(3, **options)]
        )

    path = torch.tensor([[0, 1, 2], [1, 2, 3]])
    graphs = [Data(x=torch.eye(3)[torch.randint(3, (4,))], edge_index=path) for _ in range(60)]
    with pytest.raises(gs.RefusalError, match="running statistics"):
        gs.GraphExplainer(make(track_running_stats=False), graphs)
    model, batch = make(), Batch.from_data_list(graphs)
    model(batch.x, batch.batch)
    assert sum(gs.GraphExplainer(model, graphs).class_counts) == 60


class Frozen(dict):
    def refuse(self, *_):
        raise TypeError("read-only")

    __setitem__ = clear = update = refuse


class Slotted:
    __slots__ = ("scale",)

    def method(self):
        return self.scale


class Options:
    def __init__(self):
        self.table = {"scale": 2}

    def __getattr__(self, name):
        return self.table[name]


@pytest.mark.parametrize(
    "make",
    [
        lambda model: Frozen(depth=[2]),
        lambda model: Slotted(),
        lambda model: Options(),
        lambda model: [model],
        lambda model: torch.optim.Adam(model.parameters()),
        lambda model: logging.getLogger("model"),
        lambda model: threading.Lock(),
        lambda model: (number for number in range(3)),
        lambda model: zoo.hetero_graph(),
        lambda model: run(model, zoo.plain_graph()),
        lambda model: torch.eye(3).to_sparse_csr(),
        lambda model: torch.ones(3, 2, dtype=torch.bfloat16).expand(4, 3, 2),
        lambda model: np.array(["a", None]),
        lambda model: np.broadcast_to(np.float32(1), (3, 0)),
        lambda model: Enum("Mode", "FAST").FAST,
    ],
)
def test_whatever_else_a_model_holds_does_no_harm(make):
    model, data = gnn.GCN(W, W, 2, 3), zoo.plain_graph()
    model.extra = make(model)
    with torch.inference_mode():
        ex = gs.PathExplainer(model, data)
    assert_same(ex.exclude([]), run(model, data))


class Tunable(nn.Module):
    gain = 1.0

    def __init__(self):
        super().__init__()
        self.spread, self.lin, self.act = gnn.APPNP(2, 0.1), nn.Linear(W, 3), torch.tanh
        self.options, self.shift = {"scales": [1.0]}, np.zeros(3, dtype="float32")

    def forward(self, x, edge_index):
        h = self.act(self.spread(self.lin(x), edge_index)) * self.options["scales"][0]
        return h * self.gain + torch.from_numpy(self.shift)


def swap_rows(tensor):
    tensor.data[:2] = tensor.data[:2].flip(0)


CHANGES = {
    "array": lambda model, data: data.x.numpy()[:, :2].fill(0),
    "rows swapped": lambda model, data: swap_rows(data.x),
    "edges": lambda model, data: swap_rows(data.edge_index),
    "weights swapped": lambda model, data: swap_rows(model.lin.weight),
    "nested data": lambda model, data: data.extras["shift"].fill_(1),
    "number": lambda model, data: setattr(model.spread, "alpha", 0.9),
    "function": lambda model, data: setattr(model, "act", torch.sin),
    "nested": lambda model, data: model.options["scales"].insert(0, 3.0),
    "own array": lambda model, data: model.shift.fill(1),
    "class": lambda model, data: setattr(type(model), "gain", 2.0),
    "layer": lambda model, data: setattr(model, "lin", nn.Linear(W, 3)),
    "hook": lambda model, data: model.lin.register_forward_hook(lambda _, __, out: -out),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_seen_by_the_next_call(change):
    model, data = type("Own", (Tunable,), {"__module__": __name__})(), zoo.plain_graph()
    data.extras = {"shift": torch.zeros(3)}

    def forward(model, data):
        return run(model, data) + data.extras["shift"]

    ex = gs.PathExplainer(model, data, forward=forward)
    before = ex.exclude([])
    CHANGES[change](model, data)
    assert (forward(model, data) - before).abs().max() > 0.02
    assert_same(ex.exclude([]), forward(model, data))


def test_a_functions_variable_is_a_change_but_its_log_is_not():
    temperature, log = 1.0, []

    def forward(model, data):
        log.append(data.num_nodes)
        return run(model, data) / temperature

    ex = gs.PathExplainer(Tunable(), zoo.plain_graph(), forward=forward)
    before = ex.exclude([])
    log.clear()
    ex.rank()
    assert not log
    temperature = 2.0
    assert_same(ex.exclude([]), before / 2)

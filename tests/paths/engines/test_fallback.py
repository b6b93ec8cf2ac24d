"""What tracing cannot follow goes to the unrolled engine or is refused. It is never wrong."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.utils import degree, scatter

import gnnscope as gs
from tests.paths import zoo
from tests.paths.zoo import W, assert_engines_agree, assert_same, strong


class Between(nn.Module):
    """Two SAGE layers, with `middle(h, data)` between them."""

    def __init__(self, middle):
        super().__init__()
        self.first, self.last, self.middle = gnn.SAGEConv(W, W), gnn.SAGEConv(W, W), middle
        strong(self)

    def forward(self, data):
        return self.last(self.middle(self.first(data.x, data.edge_index), data), data.edge_index)


def mean_by_hand(h, data):
    src, dst = data.edge_index
    return h + scatter(h[src], dst, dim_size=len(h), reduce="mean")


def scripted(source):
    return torch.jit.CompilationUnit(source + "\n").f


SCRIPTED_TANH = scripted("def f(h):\n  return h.tanh()")
SCRIPTED_SUM = scripted("def f(x, e):\n  return torch.zeros_like(x).index_add(0, e[1], x[e[0]])")
SCRIPTED_DAMPING = scripted(
    "def f(h, e):\n  return h / torch.bincount(e[1], minlength=h.size(0)).clamp(min=4).unsqueeze(1)"
)


def through_a_view(h, data):
    h.view(-1).tanh_()
    return h


def swallowing_errors(h, data):
    try:
        return h.tanh() if h.isfinite().all() else h
    except Exception:
        return h


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda h, data: torch.from_numpy(h.numpy()).tanh(), "leave torch"),
        (lambda h, data: h.tanh() if h.abs().max() > 0 else h, "control flow"),
        (swallowing_errors, "control flow"),
        (lambda h, data: SCRIPTED_TANH(h), "cannot be seen"),
        (through_a_view, "another view"),
    ],
)
def test_untraceable_steps_are_unrolled(middle, reason):
    data = zoo.plain_graph()
    ex = gs.PathExplainer(Between(middle), data)
    assert (ex.engine, ex.depth) == ("unrolled", 2)
    assert reason in ex.engine_reason
    assert reason in ex.rank().run["engine_reason"]
    same = gs.PathExplainer(Between(lambda h, data: h.tanh()), data, engine="traced")
    for path in same.paths():
        assert_same(ex.exclude(path), same.exclude(path))
    with pytest.raises(gs.RefusalError, match=reason):
        gs.PathExplainer(Between(middle), data, engine="traced")


@pytest.mark.parametrize(
    ("middle", "engine", "depth"),
    [
        (mean_by_hand, "traced", 3),
        (lambda h, data: h + SCRIPTED_SUM(data.x, data.edge_index), "unrolled", 2),
        (lambda h, data: h + degree(data.edge_index[1], len(h))[:, None], "traced", 2),
        (lambda h, data: h + degree(data.edge_index[0], len(h))[:, None], "traced", 2),
    ],
)
def test_hops_outside_a_layer_are_counted(middle, engine, depth):
    ex = gs.PathExplainer(Between(middle), zoo.plain_graph())
    assert (ex.engine, ex.depth) == (engine, depth)
    assert ex.rank().to_frame()["output_change"].min() > 1e-3


def test_hard_labels_do_not_hide_an_unseen_step():
    model, data = Between(lambda h, data: SCRIPTED_TANH(h)), zoo.plain_graph(nodes=400, edges=900)
    bar = model(data)[:, 0].quantile(0.97).item()  # so rare that a small sample has none
    ex = gs.PathExplainer(model, data, forward=lambda m, d: (m(d)[:, 0] > bar).long())
    assert ex.engine == "unrolled"
    assert 0 < int(ex.exclude([]).sum()) <= 12


def test_a_layer_with_several_hops_inside_is_followed():
    model = strong(zoo.Chain(lambda: gnn.GatedGraphConv(W, num_layers=3), depth=1))
    assert assert_engines_agree(model, zoo.plain_graph()).depth == 3


def degrees_by_numpy(h, data):
    return h * torch.from_numpy(np.bincount(data.edge_index[1].numpy(), minlength=len(h)))[:, None]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (lambda: Between(lambda h, d: SCRIPTED_DAMPING(h, d.edge_index)), "sender's degree"),
        (lambda: Between(lambda h, data: h - h.numpy().mean()), "statistic over all nodes"),
        (lambda: Between(degrees_by_numpy), "leave torch"),
        (lambda: zoo.Chain(lambda: gnn.SAGEConv(W, W, flow="target_to_source")), "direction"),
    ],
)
def test_what_neither_engine_can_do_is_refused(model, cause):
    with pytest.raises(gs.RefusalError, match=f"cannot be traced.*cannot be unrolled.*{cause}"):
        gs.PathExplainer(strong(model()), zoo.plain_graph())


def test_edges_that_the_model_keeps_for_itself_are_not_called_unimportant():
    data = zoo.hetero_graph()
    model = strong(zoo.Stack(data, "author", depth=1))
    with pytest.raises(gs.RefusalError):
        gs.PathExplainer(model, data, "author", forward=lambda model, _: model(data))

    def with_one_own(model, given):
        given[zoo.REVIEWS].edge_index = data[zoo.REVIEWS].edge_index
        return model(given)

    data = zoo.hetero_graph(zoo.TANGLED)
    model = strong(zoo.Stack(data, "author", depth=1))
    with pytest.raises(gs.RefusalError, match="not the data's edge_index"):
        gs.PathExplainer(model, data, "author", forward=with_one_own)


def into_a_buffer(h, data):
    out = torch.zeros(len(h), W)
    out[:, :3] = h[:, 3:]
    out += h
    return out


def changes_input_after_use(h, data):
    kept = h * data.x
    data.x.mul_(2)
    return kept + data.x


@pytest.mark.parametrize(
    "middle",
    [
        into_a_buffer,
        changes_input_after_use,
        lambda h, data: torch.stack([h, h.sin()], dim=-1).max(dim=-1)[0],
        lambda h, data: torch.stack([h, data.x, h * h], dim=1).mean(1),
        lambda h, data: torch.cat(h.chunk(2, dim=1)[::-1], dim=1),
        lambda h, data: h.view(len(h), 2, 3).softmax(-1).transpose(1, 2).flatten(1),
        lambda h, data: (h.T * 2).T / h.norm(dim=1, keepdim=True),
        lambda h, data: torch.where(h > 0, h, 1 - h.exp()).double().float(),
        lambda h, data: F.normalize(h)[:, None, :].squeeze(),
        lambda h, data: h.flip(0).tanh().flip(0),
        lambda h, data: h[torch.arange(len(h))] @ torch.eye(W).roll(1, 0),
        lambda h, data: torch.einsum("nc,nd->nc", h, h.sigmoid()),
        lambda h, data: F.dropout(h, 0.5, training=False).relu_() + h,
        lambda h, data: h + torch.zeros_like(h) + h.new_ones(h.shape[0], 1),
    ],
)
@pytest.mark.parametrize("index", [None, [7]])
def test_ordinary_torch_code_is_traced(middle, index):
    data = zoo.plain_graph(nodes=40, edges=90)
    before = data.x.clone()
    assert_engines_agree(Between(middle), data, index=index)
    assert torch.equal(data.x, before)


class Doubling(gnn.SAGEConv):
    def message(self, x_j):
        return 2 * x_j.tanh()


class Renamed(gnn.HGTConv):
    def __init__(self, metadata):
        super().__init__(W, W, metadata, heads=2)


class Squashing(Renamed):
    def message(self, k_j, q_i, v_j, edge_attr, index, ptr, size_i):
        return super().message(k_j, q_i, v_j, edge_attr, index, ptr, size_i).tanh()


def test_a_subclass_gets_its_parents_rule_only_if_it_changes_nothing():
    assert_engines_agree(strong(zoo.Chain(lambda: Doubling(W, W))), zoo.plain_graph())
    data = zoo.hetero_graph()
    for layer, engine in ((Renamed, "traced"), (Squashing, "unrolled")):
        model = zoo.Stack(data, "author", "hgt", 2)
        model.convs = nn.ModuleList(layer(data.metadata()) for _ in range(2))
        ex = gs.PathExplainer(strong(model), data, "author")
        assert ex.engine == engine
        assert engine == "traced" or "in Squashing" in ex.engine_reason


def test_hooks_that_change_values_are_followed():
    model = strong(zoo.Chain(lambda: gnn.SAGEConv(W, W)))
    model.convs[0].register_forward_hook(lambda module, inputs, out: out.sin())
    model.convs[1].lin_l.register_forward_hook(lambda module, inputs, out: out.sin())
    model.convs[2].register_message_forward_hook(lambda module, inputs, out: out.sin())
    assert_engines_agree(model, zoo.plain_graph())


class Dropping(zoo.Gated):
    def message(self, x_i, x_j):
        return F.dropout(super().message(x_i, x_j), 0.5)


@pytest.mark.filterwarnings("ignore:The model applies dropout")
def test_dropout_inside_a_layer_stays_off_during_cuts():
    assert_engines_agree(strong(zoo.Chain(Dropping)), zoo.plain_graph())


class AllAtOnce(nn.Module):
    """A user's layer that merges relations by hand."""

    def __init__(self):
        super().__init__()
        self.lin = nn.Linear(W, W)

    def forward(self, x_dict, edge_index_dict):
        out = dict(x_dict)
        for (sender, _, receiver), (src, dst) in edge_index_dict.items():
            out[receiver] = out[receiver].index_add(0, dst, self.lin(x_dict[sender])[src])
        return out


class WithRule(AllAtOnce):
    pass


class WithWrongRule(AllAtOnce):
    pass


@gs.register_rule(WithRule)
def split_by_relation(trace, layer, x_dict, edge_index_dict):
    out = dict(x_dict)
    for (sender, _, receiver), edge_index in edge_index_dict.items():
        sent = layer.lin(x_dict[sender])
        arrived = trace.hop(lambda x, _, edges: edges.sum(x), sent, None, edge_index)
        out[receiver] = out[receiver] + arrived
    return out


@gs.register_rule(WithWrongRule)
def forget_a_relation(trace, layer, x_dict, edge_index_dict):
    others = {key: index for key, index in edge_index_dict.items() if key != zoo.PC}
    return split_by_relation(trace, layer, x_dict, others)


@pytest.mark.parametrize(
    ("layer", "engine"),
    [(AllAtOnce, "traced"), (WithRule, "traced"), (WithWrongRule, "unrolled")],
)
def test_a_users_rule_is_used_and_checked(layer, engine):
    data = zoo.hetero_graph()
    model = zoo.Stack(data, "author")
    model.convs = nn.ModuleList(layer() for _ in range(3))
    ex = gs.PathExplainer(strong(model), data, "author")
    assert ex.engine == engine
    oracle = gs.PathExplainer(model, data, "author", engine="unrolled")
    assert_same(ex.exclude(["APC", "APAP"]), oracle.exclude(["APC", "APAP"]))


def snapshot(model):
    return [
        (name, {key: copy.copy(v) if isinstance(v, dict) else id(v) for key, v in vars(m).items()})
        for name, m in model.named_modules()
    ]


@pytest.mark.parametrize("engine", ["traced", "unrolled"])
def test_nothing_outlives_a_call_even_an_interrupted_one(engine):
    calls = {"made": 0, "fail_at": None}

    class Interrupted(zoo.Gated):
        def message(self, x_i, x_j):
            calls["made"] += 1
            if calls["made"] == calls["fail_at"]:
                raise KeyboardInterrupt
            return super().message(x_i, x_j)

    data, model = zoo.plain_graph(), strong(zoo.Chain(Interrupted, depth=2)).train()
    model.convs[0].eval()
    before, random_state = snapshot(model), torch.get_rng_state()
    expected = gs.PathExplainer(model, data, engine=engine).rank()
    for fail_at in range(1, calls["made"] + 1):
        calls.update(made=0, fail_at=fail_at)
        with pytest.raises(KeyboardInterrupt):
            gs.PathExplainer(model, data, engine=engine).rank()
        assert snapshot(model) == before
        assert torch.is_grad_enabled()
        assert not torch.overrides._get_current_function_mode_stack()
    assert torch.equal(torch.get_rng_state(), random_state)
    assert gs.PathExplainer(model, data, engine=engine).rank() == expected


@pytest.mark.parametrize("change", ["optimiser", "data", "features", "replaced"])
def test_an_explainer_follows_later_changes(change):
    data, model = zoo.plain_graph(), Between(lambda h, data: h.tanh())
    ex = gs.PathExplainer(model, data)
    before = ex.exclude([])
    with torch.no_grad():
        weight = model.first.lin_r.weight
        if change == "replaced":
            data.x = data.x + 1
        else:
            {"optimiser": weight, "data": weight.data, "features": data.x}[change].add_(1)
        assert (model(data) - before).abs().max() > 0.1
        assert_same(ex.exclude([]), model(data))

"""A sweep over PyG: each layer, aggregation and norm is explained exactly, or refused."""

from pathlib import Path

import pytest
import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Data

import gnnscope as gs
from tests.paths.engines import stock
from tests.paths.engines.stock import Step, W
from tests.paths.zoo import assert_same, strong

NODES = 23
EDGE_ATTRIBUTES = ("edge_attr", "edge_weight", "edge_type")
REAL_VALUED = ("x", "pos", "edge_attr", "edge_weight")


def graph():
    """Sorted by receiver. Node 1 is a hub, and node 5 hears nobody."""
    generator = torch.Generator().manual_seed(0)
    pairs = torch.randint(NODES, (2, 60), generator=generator)
    hub = torch.stack([torch.arange(NODES), torch.ones(NODES).long()])
    pairs = torch.cat([pairs, hub, hub.flip(0)], dim=1).unique(dim=1)
    pairs = pairs[:, (pairs[0] != pairs[1]) & (pairs[1] != 5)]
    count = pairs.shape[1]
    return Data(
        x=torch.randn(NODES, W, generator=generator),
        pos=torch.randn(NODES, 3, generator=generator),
        node_type=torch.arange(NODES) % 2,
        group=torch.arange(NODES) // 9,
        edge_index=pairs[:, pairs[1].argsort(stable=True)],
        edge_attr=torch.rand(count, 2, generator=generator),
        edge_weight=torch.rand(count, generator=generator) + 0.5,
        edge_type=torch.randint(2, (count,), generator=generator),
    )


class Steps(nn.Module):
    def __init__(self, *makers):
        super().__init__()
        self.steps = nn.ModuleList(Step(*make()) for make in makers)
        strong(self)

    def forward(self, data):
        x = data.x
        for step in self.steps:
            x = step(x, data)
        return x


def heard(step, data, own, senders):
    """The step's output, where relation `r` is sent by `senders[r]`, or cut if that is missing.

    Each copy of the senders hears blank nodes, and so has its real degree.
    """
    rows, (src, dst) = [data.x * 0, data.x * 0, own, *senders.values()], data.edge_index
    every = torch.arange(data.num_edges)
    parts = [(src, dst + n * NODES, every) for n in [0, *range(3, len(rows))]]
    for n, relation in enumerate(senders, 3):
        ids = every[data.edge_type == relation]
        parts.append((src[ids] + n * NODES, dst[ids] + 2 * NODES, ids))
    src, dst, ids = (torch.cat(part) for part in zip(*parts, strict=True))
    order = (dst * data.num_edges + ids).argsort()
    copies = Data(edge_index=torch.stack([src, dst])[:, order])
    for name in EDGE_ATTRIBUTES:
        copies[name] = data[name][ids[order]]
    for name in ("pos", "node_type"):
        copies[name] = torch.cat([data[name]] * len(rows))
    return step(torch.cat(rows), copies)[2 * NODES : 3 * NODES]


@torch.no_grad()
def by_routes(model, data, cut):
    """One table of embeddings for each route and step, from the model's own steps."""

    def embed(steps, route):
        if steps == 0:
            return data.x
        step, own = model.steps[steps - 1], embed(steps - 1, route)
        if "Norm" in type(step.layer).__name__:
            return step(own, data)
        senders = {r: embed(steps - 1, (*route, r)) for r in (0, 1) if (*route, r) not in cut}
        return heard(step, data, own, senders)

    return embed(len(model.steps), ())


CUTS = [[(0,), (1,)], [(1,)], [(0, 1), (1, 1), (1, 0)], [(0,), (1, 0)]]


@pytest.mark.parametrize("name", [*stock.ONE_HOP, *stock.NORMS])
def test_each_part_of_pyg_is_cut_exactly(name):
    data, sage = graph(), stock.ONE_HOP["SAGEConv"]
    makers = [sage, stock.NORMS[name], sage] if name in stock.NORMS else [stock.ONE_HOP[name]] * 2
    # An LSTM all but forgets its messages over the padding, so it takes precision to see a cut.
    model, data = Steps(*makers).double(), data.apply(torch.Tensor.double, *REAL_VALUED)
    for index in (None, [7, 5, 2]):
        ex, rows = gs.PathExplainer(model, data, index=index), index or slice(None)
        assert (ex.engine, ex.depth) == ("traced", 2), ex.engine_reason
        intact = model(data).detach()
        assert_same(ex.exclude([]), intact[rows], 1e-7)
        for cut in CUTS:
            expected = by_routes(model, data, cut)
            assert (expected - intact).abs().max() > 1e-5
            assert_same(ex.exclude(as_paths(cut)), expected[rows], 1e-7)


@pytest.mark.parametrize("name", ["GATConv-edges", "PointNetConv", "SuperGATConv"])
def test_self_edges_that_a_layer_replaces_change_nothing(name):
    data, looped, model = graph(), graph(), Steps(*[stock.ONE_HOP[name]] * 2)
    looped.edge_index = torch.cat([data.edge_index, torch.tensor([[2, 7], [2, 7]])], dim=1)
    for attribute in EDGE_ATTRIBUTES:
        looped[attribute] = torch.cat([data[attribute], data[attribute][:2]])
    ex = gs.PathExplainer(model, looped, index=[7, 2])
    for cut in CUTS:
        assert_same(ex.exclude(as_paths(cut)), by_routes(model, data, cut)[[7, 2]])


def as_paths(cut):
    return [tuple(("node", str(relation), "node") for relation in path) for path in cut]


@pytest.mark.parametrize("name", [*stock.WHOLE, *stock.SEVERAL_HOPS])
def test_cutting_the_first_hop_equals_a_graph_without_edges(name):
    data, empty = graph(), graph().edge_subgraph(torch.arange(0))
    model = Steps(*[(stock.WHOLE | stock.SEVERAL_HOPS)[name]] * 2)
    ex = gs.PathExplainer(model, data, index=[7, 1], engine="traced")
    assert ex.depth == (2 if name in stock.WHOLE else 4)
    assert_same(ex.exclude([]), model(data)[[7, 1]])
    assert_same(ex.exclude(as_paths(CUTS[0])), model(empty)[[7, 1]])


@pytest.mark.parametrize("name", stock.REFUSED)
def test_the_rest_is_refused_even_beside_a_plain_layer(name):
    model = Steps(stock.REFUSED[name], stock.ONE_HOP["SAGEConv"])
    with pytest.raises(gs.RefusalError, match=r"stock\.py line \d+"):
        gs.PathExplainer(model, graph())


RULED = """FastRGCNConv GATConv GATv2Conv GCNConv GINConv GPSConv HANConv HGTConv HeteroConv
RGCNConv SAGEConv""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", [*RULED, "CGConv"])
def test_only_a_layer_without_a_rule_costs_a_pass_of_the_model(name):
    model, is_real = Steps((stock.ONE_HOP | stock.WHOLE)[name]), []
    model.register_forward_hook(lambda _, inputs, out: is_real.append(any(out.stride())))
    gs.PathExplainer(model, graph()).rank()
    assert sum(is_real) == (name not in RULED)


def test_the_sweep_and_the_manual_leave_nothing_out():
    tables = stock.ONE_HOP, stock.NORMS, stock.WHOLE, stock.SEVERAL_HOPS, stock.REFUSED
    swept = {name.partition("-")[0] for table in tables for name in table}
    everything = {*gnn.conv.__all__, *gnn.aggr.__all__, *gnn.norm.__all__}
    bases = {"MessagePassing", "Aggregation"}
    assert everything - swept - bases == {*stock.SPECTRAL, *stock.NOT_RUN}
    manual = (Path(__file__).parents[3] / "docs/models.md").read_text()
    for name in (*stock.REFUSED, *stock.NOT_RUN):
        assert f"`{name.partition('-')[0]}" in manual

"""All four calls on untidy data give the planted truth, and an interrupt does no harm."""

import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, global_add_pool

import gnnscope as gs
from gnnscope.demo.training import seeded
from tests.graphs.helpers import explainer, firsts, make, random_graphs, same_data, type_counts

CALLS = {
    "prototypes": lambda ex: ex.prototypes(1, n=5),
    "graphex": lambda ex: ex.prototypes(1, n=5, method="graphex"),
    "boundary": lambda ex: ex.boundary(0, 1, n=3),
    "motifs": lambda ex: ex.motifs(1, max_queries=900),
    "shortcuts": lambda ex: ex.shortcuts(),
}


def twos(graphs):
    return type_counts(Batch.from_data_list(graphs))[:, 2].tolist()


def counts_twos(batch):
    """Class 1 above three nodes of type 2, and a tie at three."""
    lead = 3 * (type_counts(batch)[:, 2] - 3) - 0.01
    return torch.stack([-lead, lead], dim=1) / 2


def each(change):
    return lambda graphs: [change(copy.copy(graph)) for graph in graphs]


def in_random_order(graph):
    order = torch.from_numpy(np.random.default_rng(0).permutation(graph.num_edges))
    return graph.update(
        {"edge_index": graph.edge_index[:, order], "edge_attr": graph.edge_attr[order]}
    )


def with_extras(graph):
    size = graph.num_nodes
    extras = {"name": "g", "pos": torch.ones(size, 2), "ids": list(range(size)), "y": 0}
    return graph.update(extras | {"table": np.eye(size), "meta": {"size": size}})


UNTIDY = {
    "int32": each(lambda g: g.apply(torch.Tensor.int, "edge_index")),
    "float64": each(lambda g: g.apply(torch.Tensor.double, "x", "edge_attr")),
    "unsorted": each(in_random_order),
    "one-directional": each(lambda g: g.edge_subgraph(g.edge_index[0] < g.edge_index[1])),
    "repeated edges": each(lambda g: g.edge_subgraph(torch.arange(g.num_edges).repeat(2))),
    "extras": each(with_extras),
    "extras on some": lambda graphs: [with_extras(graphs[0]), *graphs[1:]],
    "some without edges": lambda graphs: [Data(x=g.x) for g in graphs[:9]] + graphs[9:],
    "some of one node": lambda graphs: [make([kind], []) for kind in (0, 1, 2) * 3] + graphs,
    "none with edges": each(lambda g: Data(x=g.x)),
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_data_gives_the_planted_truth(name):
    graphs = UNTIDY[name](random_graphs())
    ex = explainer(counts_twos, graphs)
    prototypes, graphex, boundary, motifs, shortcuts = (call(ex) for call in CALLS.values())

    assert len(prototypes) == 5 and min(twos(prototypes.graphs)) >= 4
    assert all(flags.all() for flags in firsts(prototypes.graphs))
    assert graphex.metrics["accuracy"] == np.mean(np.array(twos(graphex.graphs)) > 3)
    assert twos(boundary.graphs) == [3] * 3
    assert [twos(list(pair)) for pair in boundary.neighbours] == [[2, 4]] * 3
    assert motifs.table.query("cause")["motif"].tolist() == ["node of type 2"]
    assert motifs.rule.endswith("at least 4 of M1.")
    fidelity = shortcuts.table.set_index("probe")["fidelity"]
    assert fidelity["composition"] == fidelity["rewire"] == 1 > fidelity["node_features"]

    for graph in prototypes.graphs + graphex.graphs + boundary.graphs:
        assert graph.validate() and graph.x.dtype == graphs[-1].x.dtype
    for graph in prototypes.graphs + boundary.graphs:
        assert graph.is_directed() == (name == "one-directional")


def test_graphs_of_one_node():
    ex = explainer(graphs=[make([kind], []) for kind in (0, 1, 2) * 10])
    prototypes, graphex, boundary, motifs, shortcuts = (call(ex) for call in CALLS.values())
    assert len(prototypes) == 0 and any("no more new" in note for note in prototypes.notes)
    assert graphex.metrics["accuracy"] == 1 and graphex.metrics["novelty"] == 0
    assert len(boundary) == 0 and "No new graph" in boundary.notes[0]
    assert motifs.table["motif"][0] == "node of type 1"
    assert shortcuts.summary.startswith("Counting types")


def test_one_class():
    ex = explainer(counts_twos, [g for g in random_graphs() if twos([g])[0] > 3])
    assert min(twos(ex.prototypes(1, n=5).graphs)) >= 4
    assert "every graph" in ex.motifs(1).notes[0] and "every graph" in ex.shortcuts().summary
    for call in (lambda: ex.prototypes(0), lambda: ex.boundary(0, 1), lambda: ex.motifs(0)):
        with pytest.raises(gs.InputError, match="never predicts class '0'"):
            call()


COUNTDOWN = [-1]  # not in the model, since each pass gets a fresh copy of that


class Fragile(nn.Module):
    """Has every kind of state that a run could leave changed, and can be interrupted."""

    def __init__(self):
        super().__init__()
        with seeded(0):
            self.conv, self.norm = GCNConv(3, 2, cached=True), nn.BatchNorm1d(2)
        self.register_buffer("scale", torch.ones(1))

    def forward(self, data):
        self.scale *= 2
        x = self.norm(self.conv(data.x, data.edge_index))
        COUNTDOWN[0] -= 1
        if COUNTDOWN[0] == 0:
            data.x.zero_()
            torch.rand(1)
            raise KeyboardInterrupt
        return counts_twos(data) + 1e-3 * self.scale * global_add_pool(x, data.batch)


@pytest.mark.parametrize(
    ("name", "query"),
    [("set-up", 1), ("set-up", 3), ("graphex", 1), ("prototypes", 1)]
    + [(name, query) for name in ("boundary", "motifs", "shortcuts") for query in (1, 2)]
    + [("motifs", 4)],
)
def test_an_interrupt_leaves_the_model_the_data_and_the_explainer_as_they_were(name, query):
    model, graphs = Fragile().train(), random_graphs()
    twin, ex = copy.deepcopy(model), explainer(model, graphs)
    call = CALLS.get(name, lambda _: explainer(model, graphs).class_counts)
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    COUNTDOWN[0] = query
    with pytest.raises(KeyboardInterrupt):
        call(ex)

    assert torch.equal(states[0], torch.get_rng_state()) and states[2] == random.getstate()
    assert np.array_equal(states[1], np.random.get_state()[1]) and torch.is_grad_enabled()
    assert all(map(same_data, graphs, random_graphs()))
    assert call(ex) == call(explainer(twin, graphs))
    batch = Batch.from_data_list(graphs)
    assert model.training and model.conv.cached and torch.equal(model(batch), twin(batch))

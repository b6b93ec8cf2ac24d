import numpy as np
import pytest
import torch
from torch_geometric import nn as gnn

import gnnscope as gs
from gnnscope.demo import datasets
from gnnscope.demo.hetero_models import ResidualSAGE
from tests.paths import zoo
from tests.paths.zoo import strong


@torch.no_grad()
def by_hand(model, data, layers=(), relations=(), averaged=None):
    h = data.x_dict
    for k in range(len(model.convs)):
        edges = data.edge_index_dict
        for layer, relation in zip(layers, relations, strict=False):
            edges[relation] = edges[relation][:, : 0 if layer == k + 1 else None]
        if averaged and layers == [k + 1]:
            h[averaged] = h[averaged].mean(0).expand_as(h[averaged])
        h = model.layer(k, h, edges)
    return model.decode(h)[:12].softmax(1)


@pytest.mark.parametrize("kind", ["hgt", "sage", "gatv2"])
def test_cuts_at_one_layer_equal_the_same_change_by_hand(kind):
    data = zoo.hetero_graph(nodes=30, edges=90)
    model = strong(zoo.Stack(data, "author", kind, glue="residual"))
    ex, intact = gs.PathExplainer(model, data, "author", range(12)), by_hand(model, data)
    named = {f"{r[2]}-{r[0]}": r for r in data.edge_types}
    removed, averaged = ex.edge_removal(2).to_frame(), ex.node_averaging().to_frame()
    assert (len(ex.edge_removal().to_frame()), len(removed), len(averaged)) == (11, 66, 10)
    expected = [
        by_hand(model, data, r.layer, [named[c] for c in r.component]) for r in removed.itertuples()
    ]
    expected += [
        by_hand(model, data, [r.layer], averaged=r.component) for r in averaged.itertuples()
    ]
    for row, cut in zip([*removed.itertuples(), *averaged.itertuples()], expected, strict=True):
        assert row.output_change == pytest.approx(float((cut - intact).abs().mean()), abs=1e-5)
        assert row.fidelity == float((cut.argmax(1) == intact.argmax(1)).double().mean())


def test_attention_equals_the_layers_own_weights(monkeypatch):
    from torch_geometric.nn.conv import hgt_conv

    data, weights, softmax = zoo.hetero_graph(), [], hgt_conv.softmax
    model = strong(zoo.Stack(data, "author", "hgt", 2))
    frame = gs.PathExplainer(model, data, "author").attention().to_frame()
    monkeypatch.setattr(hgt_conv, "softmax", lambda *a: weights.append(softmax(*a)) or weights[-1])
    model(data)
    assert frame["attention"].is_monotonic_decreasing and len(frame) == 5
    for row in frame.itertuples():
        receiver, sender = row.component.split("-")
        own = weights[row.layer - 1].split(20)[data.edge_types.index((sender, "to", receiver))]
        assert row.attention == pytest.approx(own.sum().item() / 2 / data[receiver].num_nodes)


def test_what_a_baseline_needs_is_named():
    data = zoo.hetero_graph()
    model = zoo.Stack(data, "author")
    with pytest.raises(gs.RefusalError, match="HGTConv or HANConv"):
        gs.PathExplainer(model, data, "author").attention()
    with pytest.raises(gs.RefusalError, match="not traced"):
        gs.PathExplainer(model, data, "author", engine="unrolled").edge_removal()


def test_sparsity_equals_the_papers_table_on_dblp(data_root):
    data = datasets.dblp(data_root)
    model = ResidualSAGE(data.metadata(), data.num_node_features, 4, "author", hidden=4)
    ex = gs.PathExplainer(model, data, "author", sparsity="pairs")
    published = {
        (4, "author-paper"): 18.36,
        (1, "paper-author"): 90.77,
        (2, "conference-paper"): 80.11,
        (3, "paper-conference"): 72.36,
        (1, "paper-term"): 81.87,
        (4, "paper"): 18.36,
        (2, "paper"): 54.44,
        (3, "conference"): 72.36,
        (1, "author"): 90.74,
    }
    rows = [
        *ex.edge_removal().to_frame().itertuples(),
        *ex.node_averaging().to_frame().itertuples(),
    ]
    found = {(row.layer, row.component): 100 * row.sparsity for row in rows}
    assert {key: found[key] for key in published} == pytest.approx(published, abs=0.01)


def test_a_deep_model_has_too_many_placements_to_list():
    data = zoo.plain_graph()
    ex = gs.PathExplainer(gnn.APPNP(K=40, alpha=0.1), data)
    walks = ex.rank().to_frame().sort_values("length")["sparsity"]
    own = -np.diff([*(1 - walks), 0])
    # A walk of k hops takes one at any given layer in k of 40 cases.
    expected = 1 - own @ np.arange(1, 41) / 40
    assert ex.edge_removal().to_frame()["sparsity"].tolist() == pytest.approx([expected] * 40)

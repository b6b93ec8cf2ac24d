"""Data as people hold it gives the same report as clean data, or an error that names the cause."""

import datetime
import re
from functools import cache

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from torch import nn
from torch_geometric.data import Data, HeteroData, InMemoryDataset
from torch_geometric.nn import HeteroConv, SAGEConv, global_add_pool

import gnnscope as gs
from gnnscope.demo import training
from tests.report import examples

RELATIONS = [("a", "r", "b"), ("b", "s", "a"), ("a", "t", "a")]
NO_EDGES = torch.zeros(2, 0, dtype=torch.long)


class SAGE(nn.Module):
    def __init__(self):
        super().__init__()
        with training.seeded(0):
            layers = [HeteroConv({kind: SAGEConv(4, 4) for kind in RELATIONS}) for _ in range(2)]
        self.layers = nn.ModuleList(layers)

    def forward(self, x_dict, edge_index_dict):
        for layer in self.layers:
            x_dict = layer(x_dict, edge_index_dict)
        return x_dict["a"]


def typed_graph():
    data = HeteroData()
    with training.seeded(0):
        data["a"].x, data["b"].x = torch.randn(2, 30, 4)
        data["a"].y = torch.arange(30) % 4
        for kind in RELATIONS:
            data[kind].edge_index = torch.randint(30, (2, 60))
    return data


def of_paths(data, **keywords):
    return gs.explain(SAGE(), data, budget=5, progress=False, **keywords)


def of_graphs(graphs, model=examples.count_of_type_zero, **keywords):
    return gs.explain(model, graphs, n=2, max_queries=400, progress=False, **keywords)


@cache
def clean():
    return of_paths(typed_graph())


def visible_text(report, folder):
    """Uses the report in every way, and gives the words of its page."""
    report.save(folder / "report.json")
    assert gs.load(folder / "report.json") == report
    for result in report.results:
        result.to_frame()
        result.plot(Figure().subplots())
    report.save(folder / "report.html")
    page = (folder / "report.html").read_text("utf-8")
    words = re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
    assert not re.search(r"\b(nan|None|inf)\b|n/a of", words)
    return words


def with_extras(store):
    store.update({"when": datetime.date(2020, 1, 1), "note": "text", "array": np.zeros(3)})
    return store


def one_way(graph):
    return graph.edge_subgraph(graph.edge_index[0] < graph.edge_index[1])


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.apply(torch.Tensor.int, "edge_index"),
        lambda data: data.apply(torch.Tensor.double, "x"),
        lambda data: data.apply(lambda edges: edges.flip(1), "edge_index"),
        lambda data: with_extras(data["a"]),
    ],
    ids=["int32", "float64", "unsorted", "extras"],
)
def test_a_typed_graph_gives_the_same_findings(change):
    data = typed_graph()
    change(data)
    assert repr(of_paths(data)) == repr(clean())
    assert "Cutting" in repr(clean())


def test_an_index_may_be_a_mask_a_list_or_an_array():
    mask = torch.arange(30) % 2 == 0
    expected = of_paths(typed_graph(), index=mask)
    assert expected.ranking.run["predictions"] == 15
    for index in (mask.numpy(), list(range(0, 30, 2)), np.arange(0, 30, 2, dtype=np.int32)):
        assert of_paths(typed_graph(), index=index) == expected
    assert "trained on" in clean().subtitle and "trained on" not in expected.subtitle


@pytest.mark.parametrize(
    "change",
    [
        lambda graph: with_extras(graph.apply(torch.Tensor.int, "edge_index")),
        lambda graph: one_way(graph.apply(torch.Tensor.double, "x")),
        lambda graph: Data(x=graph.x, edge_index=NO_EDGES),
    ],
    ids=["int32 and extras", "float64 and one-way", "no edges"],
)
def test_plain_graphs_give_the_planted_cause(change, tmp_path):
    report = of_graphs([change(graph) for graph in examples.typed_trees(40)], target=1)
    assert "“node of type 0” pushes the model towards class 1" in visible_text(report, tmp_path)


def test_graphs_of_one_node_leave_nothing_new_to_generate(tmp_path):
    graphs = [Data(x=torch.eye(2)[[i % 2]], edge_index=NO_EDGES) for i in range(12)]
    report = of_graphs(graphs, lambda batch: 5 * global_add_pool(batch.x, batch.batch))
    assert "0 usable examples could be generated" in visible_text(report, tmp_path)


@pytest.mark.parametrize("count", [1, 20])
def test_a_model_that_knows_one_class_is_called_constant(count, tmp_path):
    def constant(batch):
        return torch.tensor([0.0, 3.0]).repeat(batch.num_graphs, 1)

    report = of_graphs(examples.typed_trees(count), constant)
    assert report.subtitle.endswith(f"It predicts class 1 for {count}.")
    assert "every graph the same prediction" in visible_text(report, tmp_path)


def test_where_no_cut_changes_anything_the_report_says_so(tmp_path):
    def constant(model, data):
        return 0 * model(data.x_dict, data.edge_index_dict) + torch.arange(4.0)

    words = visible_text(of_paths(typed_graph(), forward=constant), tmp_path)
    assert "No single path stands out" in words and "change no prediction" in words


@pytest.mark.parametrize(
    ("data", "keywords", "cause"),
    [
        (typed_graph().apply(lambda edges: edges[:, :0], "edge_index"), {}, "has no edges"),
        (typed_graph(), {"index": []}, "nothing to explain"),
        (typed_graph(), {"min_sparsity": 2}, "from 0 to 1"),
    ],
)
def test_an_empty_job_is_named(data, keywords, cause):
    with pytest.raises(gs.InputError, match=cause):
        of_paths(data, **keywords)


def test_a_cut_sized_in_pairs_is_not_said_to_be_in_walks(tmp_path):
    words = visible_text(of_paths(typed_graph(), sparsity="pairs"), tmp_path)
    assert "of the pairs" in words and not re.search("[wW]alks cut|% of the walks", words)


def test_names_cannot_steer_a_terminal(tmp_path):
    report = of_paths(typed_graph(), node_names={"b": "\x1b[2J\n- Forged\ud800"})
    lines = repr(report).encode().decode().splitlines()
    assert len(lines) == len(repr(clean()).splitlines())
    assert all(line.isprintable() for line in lines) and r"\x1b[2J - Forged\ud800" in repr(report)
    assert r"\x1b[2J" in visible_text(report, tmp_path)


def labelled_ring():
    return examples.ring(3).update({"y": torch.arange(40) % 3, "test_mask": torch.arange(40) < 9})


def as_dataset(graph):
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate([graph])
    return dataset


@pytest.mark.parametrize("hold", [as_dataset, lambda graph: [graph]])
def test_a_dataset_of_one_labelled_graph_is_that_graph(hold):
    assert of_paths(hold(typed_graph())) == clean()
    model, data = examples.UsesTwoOfThreeHops(), labelled_ring()
    by_name = gs.explain(model, hold(data), index="test_mask", progress=False)
    assert by_name == gs.explain(model, data, index=data.test_mask, progress=False)
    assert by_name.ranking.run["predictions"] == 9


def test_a_node_model_on_many_graphs_is_told_its_target():
    model, graphs = examples.UsesTwoOfThreeHops(), [labelled_ring(), labelled_ring()]
    with pytest.raises(gs.ModelError, match="target='node'"):
        gs.explain(model, graphs, progress=False)
    assert gs.explain(model, graphs, "node", progress=False).ranking.run["predictions"] == 80


def test_one_types_index_is_never_applied_to_another():
    data = typed_graph()
    data["b"].some_idx = [1, 2]
    with pytest.raises(gs.InputError, match="no 'some_idx'"):
        of_paths(data, index="some_idx")

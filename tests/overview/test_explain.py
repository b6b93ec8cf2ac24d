import sys

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.loader import DataLoader
from torch_geometric.nn import global_add_pool

import gnnscope as gs
from gnnscope.overview import of_paths
from tests.report import examples


def explain(model=examples.count_of_type_zero, graphs=None, **keywords):
    graphs = examples.typed_trees() if graphs is None else graphs
    return gs.explain(model, graphs, **{"n": 3, "progress": False} | keywords)


def test_a_report_holds_what_the_graph_explainer_gives():
    report = explain(seed=3, class_names=["few", "many"])
    explainer = gs.GraphExplainer(
        examples.count_of_type_zero, examples.typed_trees(), class_names=["few", "many"]
    )
    assert report.prototypes["many"] == explainer.prototypes(1, n=3, seed=3)
    assert report.motifs["few"] == explainer.motifs(0, seed=3)
    assert report.shortcuts == explainer.shortcuts(seed=3)
    assert list(report.boundaries) == [("few", "many")] and report.ranking is None
    assert report.facts["Seed"] == "3"


def test_a_report_holds_what_the_path_explainer_gives():
    model, data = examples.academic_model()
    mask = data["author"].test_mask
    report = gs.explain(model, data, "author", mask, budget=10, progress=False)
    explainer = gs.PathExplainer(model, data, "author", mask)
    assert report.ranking == explainer.rank()
    assert report.sets.evaluations <= 10 and report.facts["Engine"] == "traced"
    assert report.local
    for item, local in report.local.items():
        assert item in explainer.flipped(list(local.frame["paths"][0]))


def test_the_same_seed_gives_the_same_report_and_leaves_the_random_state():
    state = torch.get_rng_state()
    assert explain() == explain() != explain(seed=1)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("hold", [iter, tuple, Batch.from_data_list, lambda g: DataLoader(g, 16)])
def test_graphs_may_come_in_any_container(hold):
    assert explain(graphs=hold(examples.typed_trees())) == explain()


@pytest.mark.parametrize("typed", [True, False])
def test_a_users_own_loader_of_mini_batches_goes_to_the_path_explainer(typed):
    model, data = (
        examples.academic_model() if typed else (examples.UsesTwoOfThreeHops(), examples.ring(3))
    )

    class Loader:
        def __iter__(self):
            batch = data.clone()
            (batch["author"] if typed else batch).batch_size = 7
            yield batch

    assert gs.explain(model, Loader(), budget=3, progress=False).ranking.run["predictions"] == 7


@pytest.mark.parametrize("target", [1, "many", [1], torch.tensor(1), np.array([1]), [np.int32(1)]])
def test_target_picks_the_classes(target):
    assert list(explain(target=target, class_names=["few", "many"]).prototypes) == ["many"]


def test_classes_that_are_left_out_are_listed():
    def by_size(batch):
        size = global_add_pool(torch.ones(batch.num_nodes, 1), batch.batch)
        return -9 * (size - torch.arange(4, 15)).abs()

    report = explain(by_size, examples.typed_trees(100, (4, 14)), max_queries=40)
    assert len(report.prototypes) == 8 and len(report.boundaries) == 3
    never, smaller, pairs = report.skipped
    assert "class 10" in never and "8 largest" in smaller and "more pairs" in pairs


def test_a_regression_is_explained_at_both_ends():
    report = explain(lambda batch: examples.count_of_type_zero(batch)[:, 1], mode="regression")
    assert list(report.prototypes) == ["high", "low"] and not report.boundaries
    assert "towards “high”" in report.to_frame()["finding"][0]


def test_what_is_refused_is_listed_and_the_rest_still_runs():
    graphs = examples.typed_trees()
    for number, graph in enumerate(graphs):
        graph.fingerprint = torch.tensor([[number % 7 - 3.5, 0.0]])
    report = explain(lambda batch: batch.fingerprint + examples.count_of_type_zero(batch), graphs)
    assert report.shortcuts is not None and not report.prototypes
    (skipped,) = report.skipped
    assert (
        "fingerprint" in skipped and "Prototypes of class 1" in skipped and skipped in repr(report)
    )


def test_with_too_many_paths_the_report_says_what_was_not_tried(monkeypatch):
    monkeypatch.setitem(of_paths.MOST_RANKED, "traced", 10)
    report = examples.ninety_relations_report.__wrapped__()
    assert report.ranking.untried and any("Not every path" in note for note in report.notes)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"clas_names": ["a", "b"]}, "Did you mean 'class_names'"),
        ({"index": [0]}, "index= does not apply"),
        ({"target": 2}, "Unknown class 2"),
        ({"titel": "a"}, "Did you mean 'title'"),
        ({"target": []}, "names no class"),
        ({"n": 0}, "at least 1"),
        ({"seed": -1}, "at least 0"),
        ({"method": "graphx"}, "Did you mean 'graphex'"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, message):
    with pytest.raises(gs.InputError, match=message):
        explain(**keywords)


def test_progress_goes_to_a_terminal_unless_switched_off(capsys, monkeypatch):
    explain(progress=True)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    explain()
    assert capsys.readouterr() == ("", "")
    explain(progress=True)
    printed = capsys.readouterr()
    assert printed.out == "" and "Prototypes of class 1" in printed.err


def test_a_wrong_method_is_refused_before_any_search():
    asked = []

    def model(batch):
        asked.append(batch.num_graphs)
        return examples.count_of_type_zero(batch)

    gs.GraphExplainer(model, examples.typed_trees())
    to_set_up = sum(asked)
    with pytest.raises(gs.InputError):
        explain(model, method="graphx")
    assert sum(asked) == 2 * to_set_up


def test_classes_without_names_are_found_by_number():
    report = examples.molecule_report()
    assert report.prototypes[1] is report.prototypes["1"] and report.motifs[0].target == "0"
    assert report.boundaries[0, 1].classes == ("0", "1")
    with pytest.raises(KeyError, match="Known: '0', '1'"):
        report.motifs["class one"]


def test_a_graph_classifier_is_introduced_with_its_accuracy():
    graphs = examples.typed_trees(40)
    assert "accuracy" not in explain(graphs=graphs, max_queries=50).subtitle
    said = examples.count_of_type_zero(Batch.from_data_list(graphs)).argmax(1)
    for number, graph in enumerate(graphs):
        graph.y = (said[[number]] + (number < 10)) % 2
    assert "accuracy there is 75%" in explain(graphs=graphs, max_queries=50).subtitle

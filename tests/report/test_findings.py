"""The sentences that open a report, on models whose truth is known."""

import torch
from torch_geometric.nn import global_add_pool

import gnnscope as gs
from tests.report import examples


def claims(report):
    return list(report.to_frame()["finding"])


def test_the_first_finding_names_the_cause():
    assert (
        claims(examples.molecule_report())[0]
        == "The pattern “N atom” pushes the model towards class 1."
    )


def test_a_model_that_only_counts_nodes_is_given_no_motif():
    def by_size(batch):
        score = 3 * (global_add_pool(torch.ones(batch.num_nodes, 1), batch.batch) - 8.5)
        return torch.cat([-score, score], 1)

    found = claims(gs.explain(by_size, examples.typed_trees(), n=5, progress=False))
    assert any(claim.startswith("No small pattern") for claim in found)
    assert not any("pushes" in claim for claim in found)


def test_a_path_finding_gives_the_count_that_a_cut_really_changes():
    explainer = examples.path_explainer()
    report = gs.explain(*examples.academic_model(), budget=5, progress=False)
    claim, evidence = report.to_frame().iloc[0]
    path = claim.split()[1]
    changed = int((explainer.exclude([path]).argmax(1) != explainer.exclude([]).argmax(1)).sum())
    assert claim == f"Cutting {path} changes {changed / 96:.0%} of predictions."
    assert evidence.startswith(f"That is {changed} of 96 (95% interval: ")


def test_on_a_plain_graph_the_finding_is_a_number_of_hops():
    report = gs.explain(examples.UsesTwoOfThreeHops(), examples.ring(3), progress=False)
    assert claims(report) == ["The predictions depend on 2 of the 3 hops that the model sees."]


def test_a_regression_is_described_by_how_far_it_moves():
    data = examples.ring(1)
    report = gs.explain(examples.UsesTwoOfThreeHops(), data, mode="regression", progress=False)
    moves = f"hop 2 and beyond moves the output by {data.x.abs().mean():.2f} on average"
    assert moves in report.to_frame()["evidence"][0]
    assert "Mean change in output" in report._repr_html_()

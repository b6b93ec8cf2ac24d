"""The sentences that open a report, on models whose truth is known."""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import SimpleConv, global_add_pool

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


class UsesTwoOfThreeHops(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = SimpleConv("mean")

    def forward(self, x, edge_index):
        two = self.conv(self.conv(x, edge_index), edge_index)
        return two + 0 * self.conv(two, edge_index)


def ring(columns):
    nodes = torch.arange(40)
    x = torch.randn(40, columns, generator=torch.Generator().manual_seed(0))
    return Data(x=x, edge_index=torch.stack([nodes, nodes.roll(1)]))


def test_on_a_plain_graph_the_finding_is_a_number_of_hops():
    report = gs.explain(UsesTwoOfThreeHops(), ring(3), progress=False)
    assert claims(report) == ["The predictions depend on 2 of the 3 hops that the model sees."]


def test_a_regression_is_described_by_how_far_it_moves():
    data = ring(1)
    report = gs.explain(UsesTwoOfThreeHops(), data, mode="regression", progress=False)
    moves = f"hop 2 and beyond moves the output by {data.x.abs().mean():.2f} on average"
    assert moves in report.to_frame()["evidence"][0]
    assert "Mean change in output" in report._repr_html_()

"""The sentences that open a report, on models whose truth is known."""

from dataclasses import replace

import numpy as np
import torch
from torch_geometric.nn import global_add_pool

import gnnscope as gs
from gnnscope.graphs.results import ANY, Sketch
from gnnscope.report import page
from gnnscope.report.graph_captions import without_mirror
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


def test_a_motif_too_tangled_to_write_is_described_and_drawn():
    report = examples.graph_report()
    motifs = report.motifs[examples.DOLLARS]
    tangle = Sketch(np.full(4, ANY), np.array([[0, 1], [1, 2], [2, 3], [3, 1]]), np.full(4, ANY))
    table = motifs.table.head(1).assign(motif="*-*@1-*-*-@1")
    tangled = replace(motifs, table=table, sketches=[tangle])
    document = page(tangled)
    assert "A pattern of 4 nodes and 4 edges pushes" in document and "@1" not in document
    assert "<svg" in document.split('<ol class="findings">')[1].split("</ol>")[0]

    # This model counts nodes of one type, so shuffling the edges changes nothing.
    with_probes = replace(report, results=(tangled, report.shortcuts))
    assert "may only stand for" in repr(with_probes) and "may only stand for" not in document


def test_two_classes_share_one_set_of_motifs():
    report = examples.molecule_report()
    assert without_mirror(list(report.motifs.values())) == [report.motifs["1"]]
    assert page(report).count("N atom</h5>") == 1
    same_sign = [report.motifs["1"]] * 2
    assert without_mirror(same_sign) == same_sign


def test_on_one_hop_no_false_reason_is_given_for_skipping():
    class OneHop(examples.UsesTwoOfThreeHops):
        def forward(self, x, edge_index):
            return self.conv(x, edge_index)

    report = gs.explain(OneHop(), examples.ring(3), progress=False)
    assert claims(report) == [
        "The predictions depend on nodes as far away as the model sees: 1 hop."
    ]
    assert len(report.skipped) == 1 and "cuts every walk" in report.skipped[0]

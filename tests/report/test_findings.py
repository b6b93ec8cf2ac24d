"""The sentences that open a report, on models whose truth is known."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch_geometric.nn import global_add_pool

import gnnscope as gs
from gnnscope.graphs.results import ANY, Sketch
from gnnscope.overview import Report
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
    table = motifs.table.head(1).assign(motif="*-*@1-*-*-@1", support_elsewhere=0.1)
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


def test_a_motif_that_all_graphs_hold_is_a_matter_of_amount_and_comes_last():
    motifs = examples.molecule_report().motifs["1"]
    cause = motifs.table.head(1)
    common = cause.assign(motif="C atom", effect=0.99, support=1.0, support_elsewhere=1.0)
    both = replace(motifs, table=pd.concat([common, cause]), sketches=motifs.sketches[:1] * 2)
    assert claims(Report("", "", (both,))) == [
        "The pattern “N atom” pushes the model towards class 1.",
        "More of the pattern “C atom” pushes the model towards class 1.",
    ]


def test_a_set_is_named_without_the_paths_that_add_nothing():
    sets = examples.path_explainer().search(3, budget=200)
    frame = sets.frame.groupby("distance").head(1).sort_values("distance", ascending=False)
    made = replace(
        sets, frame=frame.assign(fidelity=[0.3, 0.305, 0.5]), stand_ins=sets.stand_ins[:0]
    )
    pair = " and ".join(frame["paths"].iloc[1])
    assert claims(Report("", "", (made,)))[0].startswith(f"Cutting {pair} together")


def test_a_deep_model_is_summed_up_by_its_first_and_last_useful_hops():
    class Deep(examples.UsesTwoOfThreeHops):
        def forward(self, x, edge_index):
            hops = [x]
            for _ in range(9):
                hops.append(self.conv(hops[-1], edge_index))
            return hops[5] + 0 * hops[9]

    claim, evidence = gs.explain(Deep(), examples.ring(3), progress=False).to_frame().iloc[0]
    assert "5 of the 9 hops" in claim and re.findall(r"hop (\d)", evidence) == list("1256")

import re
from dataclasses import replace
from html import unescape

import matplotlib.style
import numpy as np
import pytest
import torch
from torch_geometric.data import Batch

import gnnscope as gs
from gnnscope.graphs import chem
from gnnscope.graphs.results import Sketch
from gnnscope.overview import Report
from gnnscope.report import graph_plots, html, page
from gnnscope.shares import percent
from tests.report import examples


def headings(document):
    return re.findall(r'<h3 id="([^"]*)"', document)


def test_a_page_opens_with_findings_and_ends_with_what_was_run():
    graphs = ["findings", "motifs", "prototypes", "boundary", "shortcuts", "trust", "run"]
    paths = ["findings", "schema", "ranking", "sets", "local", "run"]
    for report, sections in [(examples.graph_report(), graphs), (examples.path_report(), paths)]:
        document = page(report)
        assert headings(document) == sections
        assert all(claim in unescape(document) for claim in report.to_frame()["finding"])
        assert f"torch {torch.__version__}" in document and "Seed" in document
        assert not re.search(r"https?://|\ssrc=\"(?!data:)", document)


@pytest.mark.parametrize("kind", examples.KINDS)
def test_every_result_has_a_page_and_a_notebook_view(kind):
    result = examples.every_kind_of_result()[kind]
    view = result._repr_html_()
    frame = result.to_frame()
    shown = frame["finding"] if kind == "Report" else frame.columns
    assert all(f">{text}</" in unescape(view) for text in shown)
    assert "<svg" in view and "<script" not in view and "mathjax_ignore" in view
    assert "<svg" in page(result) and page(result).count("<script") == 1


def test_reports_share_a_page_without_sharing_anchors():
    both = Report("Both", "", (examples.graph_report(), examples.path_report()))
    assert len(set(headings(page(both)))) == 13


def test_the_page_is_the_same_under_any_matplotlib_style():
    plain = page(examples.path_report())
    with matplotlib.style.context(["dark_background", {"text.usetex": True}]):
        assert page(examples.path_report()) == plain


def test_boundary_captions_give_what_the_model_says():
    (boundary,) = examples.graph_report().boundaries.values()
    rows = graph_plots.boundary_cells(boundary, 4)
    assert len(rows) == 4
    for cells in rows:
        for side, cell in enumerate(cells[::2]):
            row = next(i for i, s in enumerate(boundary.sketches) if s is cells[1].sketch)
            graph = Batch.from_data_list([boundary.neighbours[row][side]])
            probability = float(examples.count_of_type_zero(graph).softmax(1)[0, side])
            assert probability > 0.5
            assert cell.caption.startswith(f"{percent(probability)} {boundary.classes[side]}")


@pytest.mark.parametrize(
    "keywords", [{"method": "graphex"}, {"forward": lambda model, batch: model(batch).argmax(1)}]
)
def test_the_papers_generator_and_hard_labels_have_pages(keywords):
    report = gs.explain(
        examples.count_of_type_zero, examples.typed_trees(), n=4, progress=False, **keywords
    )
    assert {"motifs", "prototypes", "boundary", "trust"} <= set(headings(page(report)))
    assert "none found" not in page(report)


@pytest.mark.parametrize("paths", [["AP"], ["APA"], ["APCPA"]])
def test_a_ranking_of_one_path_has_a_page(paths):
    ranking = examples.path_explainer().rank(paths)
    assert headings(page(ranking)) == ["findings", "schema", "ranking", "run"]
    assert page(ranking).count("<svg") == 3


def test_without_rdkit_molecules_get_a_legend_and_a_note(monkeypatch):
    report = examples.molecule_report()
    assert 'class="key"' not in page(report)
    monkeypatch.setattr(chem, "is_available", lambda: False)
    assert 'class="key"' in page(report) and "RDKit is not installed" in page(report)


def test_a_result_with_no_rows_says_why():
    explainer = gs.GraphExplainer(
        examples.count_of_type_zero, examples.typed_trees(), valid=lambda graph: False
    )
    empty = explainer.prototypes(1, n=5)
    assert len(empty) == 0
    assert empty.notes[0] in unescape(page(empty))
    assert "none found" in empty._repr_html_()


def test_large_graphs_make_a_shorter_gallery_not_a_larger_page(monkeypatch):
    rng = np.random.default_rng(0)
    large = Sketch(
        rng.integers(3, size=1000),
        rng.integers(1000, size=(2000, 2)),
        np.zeros(2000, int),
        score=1.0,
    )
    prototypes = examples.every_kind_of_result()["Prototypes"]
    prototypes = replace(prototypes, sketches=[large] * len(prototypes), real=[])
    whole = page(prototypes)
    assert len(whole) < 100_000 * len(prototypes)
    monkeypatch.setattr(html, "MOST_BYTES", len(whole) // 2)
    assert page(prototypes).count("<image") > 0 and len(page(prototypes)) <= len(whole) // 2

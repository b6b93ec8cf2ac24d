import dataclasses
import json
import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import gnnscope as gs
from gnnscope.report import page
from gnnscope.results import Result
from gnnscope.storage import store, values
from tests.report import examples


@pytest.fixture
def saved(tmp_path):
    examples.every_kind_of_result()["Ranking"].save(tmp_path / "result.json")
    return tmp_path / "result.json"


@pytest.mark.parametrize("kind", examples.KINDS)
def test_a_result_loads_back_equal_and_draws_the_same(kind, tmp_path):
    result = examples.every_kind_of_result()[kind]
    result.save(tmp_path / "result.json")
    json.loads((tmp_path / "result.json").read_bytes(), parse_constant=pytest.fail)
    loaded = gs.load(str(tmp_path / "result.json"))
    assert loaded == result and loaded is not result and type(loaded) is type(result)
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame(), check_exact=True)
    for ours, theirs in zip(
        getattr(loaded, "graphs", ()), getattr(result, "graphs", ()), strict=True
    ):
        torch.testing.assert_close(ours.to_dict(), theirs.to_dict(), rtol=0, atol=0)
    assert page(loaded) == page(result)


def test_results_that_differ_are_not_equal():
    assert examples.path_explainer().rank(["APA"]) != examples.path_explainer().rank(["APC"])


def test_every_kind_of_result_has_a_tag():
    def final_kinds(kind):
        below = kind.__subclasses__()
        return [leaf for child in below for leaf in final_kinds(child)] if below else [kind]

    homes = {(kind.__module__, kind.__name__) for kind in final_kinds(Result)}
    assert {home for home in homes if home[0].startswith("gnnscope")} == set(
        values.RECORDS.values()
    )


def test_files_of_format_one_still_open():
    """Never regenerate these files: users hold others like them."""
    folder = Path(__file__).parent / "format-1"
    graphs, paths = gs.load(folder / "graphs.json"), gs.load(folder / "paths.json")
    assert graphs.motifs["many"].to_frame()["effect"][0] > 0.3
    assert [graph.x.dtype for graph in graphs.prototypes["many"].graphs] == [torch.float32] * 2
    assert len(graphs.boundaries["few", "many"]) == 1 and len(graphs.shortcuts.to_frame()) == 5
    assert set(paths.ranking.to_frame()["path"]) == {"author-paper-author", "author-paper-term"}
    assert paths.ranking.run["edges"]["paper", "to", "author"] == 384
    assert [type(result).__name__ for result in paths.results[1:]] == [
        "PathSets",
        "LocalSets",
        "Baseline",
        "Comparison",
    ]
    assert all("<svg" in page(result) for result in (*graphs.results, *paths.results))


@pytest.mark.parametrize("name", ["result.json", "result.html"])
@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch, name, failure):
    def fail(*args):
        raise failure

    ranking = examples.every_kind_of_result()["Ranking"]
    (tmp_path / name).write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(failure):
        ranking.save(tmp_path / name)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "earlier")]


def test_a_value_that_cannot_be_stored_leaves_the_earlier_file_whole(saved):
    before = saved.read_bytes()
    with pytest.raises(gs.InputError, match=r"result\.run\['x'\]"):
        dataclasses.replace(gs.load(saved), run={"x": object()}).save(saved)
    assert saved.read_bytes() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(saved):
    saved.chmod(0o600)
    link = saved.with_name("link.json")
    link.symlink_to(saved)
    examples.path_report().save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o600
    assert gs.load(saved) == examples.path_report()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.csv", "End the name in .html"),
        ("missing/a.json", "does not exist"),
        (".", "is a folder"),
    ],
)
def test_a_bad_destination_is_named(tmp_path, name, cause):
    with pytest.raises(gs.InputError, match=cause):
        examples.path_report().save(tmp_path / name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: b"", "cut short"),
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: b"\x80\x04\x95" + text, "not JSON"),
        (lambda text: b"[" * 100_000, "not JSON"),
        (lambda text: b"[1, 2]", "not a result"),
        (lambda text: text.replace(b'"depth":4', b'"depth":5'), "content has changed"),
        (lambda text: text.replace(b'"result"', b'"other"'), "'result' is missing"),
        (lambda text: text.replace(b'"version":1', b'"version":"1"'), "no format version"),
        (lambda text: text.replace(b'"version":1', b'"version":2'), "newer gnnscope.*Upgrade"),
    ],
)
def test_a_damaged_or_newer_file_gets_a_clear_error(saved, damage, cause):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(gs.InputError, match=f"result.json .*{cause}"):
        gs.load(saved)


@pytest.mark.parametrize(
    "content",
    [
        {"$": "this.s", "fields": {}},
        {"$": "ranking", "fields": {"frame": 1}},
        {"$": "tensor", "dtype": "load", "shape": [], "values": [1]},
        {"$": "array", "dtype": "int64", "shape": [10**12], "values": [1]},
        {"$": "table", "index": 3, "columns": 4, "data": [5], "attrs": {}},
        {"$": "graph", "attributes": 3},
        [],
    ],
)
def test_a_well_formed_file_with_other_content_is_refused(saved, content):
    stored = json.loads(saved.read_bytes()) | {
        "result": content,
        "sha256": store._checksum(content),
    }
    saved.write_text(json.dumps(stored))
    with pytest.raises(gs.InputError, match="damaged"):
        gs.load(saved)
    assert "this" not in sys.modules


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_laid_out_again_still_loads(saved, encoding):
    result = gs.load(saved)
    text = json.dumps(json.loads(saved.read_bytes()), indent=2, ensure_ascii=False)
    saved.write_text(text, encoding, newline="\r\n")
    assert gs.load(saved) == result


def test_a_page_or_a_missing_file_does_not_load(tmp_path):
    with pytest.raises(gs.InputError, match="is a page"):
        gs.load(tmp_path / "report.html")
    with pytest.raises(gs.InputError, match="No such file"):
        gs.load(tmp_path / "report.json")


def test_an_open_file_is_not_taken_for_a_name(saved):
    with saved.open() as stream, pytest.raises(gs.InputError, match="name of a file"):
        gs.load(stream)

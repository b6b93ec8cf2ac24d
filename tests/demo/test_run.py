import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from urllib.error import URLError

import pytest

import gnnscope as gs
from gnnscope.demo import datasets, run
from gnnscope.demo.run import Demo

ROOT = Path(__file__).parents[2]
WITHOUT_EXTRAS = """
import sys
sys.path.insert(0, "site")
sys.modules.update(rdkit=None, distributed=None, dask=None)
import gnnscope.cli
assert "site" in gnnscope.cli.__file__
gnnscope.cli.main()
"""


def top_full_length_path(report):
    return report.ranking.to_frame().query("length == 4")["path"].iloc[0]


def test_the_demo_runs_from_a_wheel_without_extras(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    options = ["demo", "--cache", "cache", "-o", "demo.html", "-o", "demo.json"]
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "An HGT" in done.stderr and "epochs" not in done.stderr  # no bar in a pipe
    assert f"Cutting {datasets.PLANTED_PATH} " in done.stdout

    academic, wheels, cycles = gs.load(tmp_path / "demo.json").results
    assert top_full_length_path(academic) == academic.ranking.findings[0] == datasets.PLANTED_PATH
    assert list(wheels.prototypes) == ["wheel", "tree"]
    assert "red" in cycles.motifs["red cycle"].to_frame().query("effect > 0")["motif"].iloc[0]
    page = (tmp_path / "demo.html").read_text("utf-8")
    assert page.count("<svg") > 50 and len(page) < 5_000_000
    assert len(list((tmp_path / "cache" / "models").iterdir())) == 3


def test_the_planted_path_leads_on_another_seed(tmp_path):
    report = Demo(tmp_path, seed=1, progress=False).academic()
    assert top_full_length_path(report) == datasets.PLANTED_PATH
    assert report.ranking.run["accuracy"] > 0.9


@pytest.mark.parametrize("below", ["", "TU", "TU/MUTAG", "TU/MUTAG/raw"])
def test_a_copy_is_found_from_any_folder_above_it(data_root, below):
    assert {file.parent for file in run._raw_files(data_root / below, "mutag")} == {
        data_root / "TU/MUTAG/raw"
    }


def test_mutag_is_explained_as_molecules_and_its_copy_is_only_read(data_root, tmp_path):
    shutil.copytree(data_root / "TU/MUTAG/raw", tmp_path / "copy/TU/MUTAG/raw")
    before = set((tmp_path / "copy").rglob("*"))
    report = Demo(tmp_path, tmp_path / "copy", progress=False).mutag()
    assert all(report.prototypes["mutagenic"].to_smiles()) and not report.skipped
    assert set((tmp_path / "copy").rglob("*")) == before


def test_imdb_ranks_its_twelve_paths(data_root, tmp_path, monkeypatch):
    monkeypatch.setitem(run.REAL_RECIPE, "epochs", 2)
    ranking = Demo(tmp_path, data_root, progress=False).imdb().ranking
    assert (len(ranking.to_frame()), ranking.run["predictions"]) == (12, 3478)


def test_a_failed_download_names_the_option(tmp_path, monkeypatch):
    def offline(root):
        raise URLError("no route")

    monkeypatch.setattr(datasets, "dblp", offline)
    with pytest.raises(gs.InputError, match=r"no route.*--data-root"):
        Demo(tmp_path).dblp()

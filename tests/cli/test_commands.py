import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest

import gnnscope as gs
from gnnscope.cli import main
from tests.report import examples

SCRIPT = """
import argparse, os, pickle
from beside import RATE
from tests.report import examples

argparse.ArgumentParser().parse_args()


def graphs():
    return examples.count_of_type_zero, examples.typed_trees(), {"n": 2, "seed": 5}

def academic():
    os.chdir("..")
    return examples.academic_model()

def one_column():
    return lambda batch: examples.count_of_type_zero(batch)[:, 1], examples.typed_trees()

def swapped():
    return examples.academic_model()[::-1]

def only_a_model():
    return examples.count_of_type_zero

def needs(path):
    pass

def interrupted():
    raise KeyboardInterrupt

def broken():
    return 1 / RATE

def broken_model():
    def forward(batch):
        return 1 / RATE
    return forward, examples.typed_trees()

class Pickled:
    def __call__(self, batch):
        return examples.count_of_type_zero(batch)

def pickled_by_running_the_script():
    return pickle.loads(b"c__main__\\nPickled\\n)R."), examples.typed_trees(), {"n": 1}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds `my model/mine.py`. Gives status, stdout, stderr."""
    folder = tmp_path / "my model"
    folder.mkdir()
    (folder / "mine.py").write_text(SCRIPT)
    (folder / "beside.py").write_text("RATE = 0")
    (folder / "typo.py").write_text("def load(:")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["gnnscope", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0, *capsys.readouterr()

    yield command
    vars(sys.modules["__main__"]).pop("__getattr__", None)
    for name in ("mine", "beside", "typo"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("arguments", ["--help", "--version", "explain --help", ""])
def test_help_and_version_answer_without_torch(arguments):
    code = "import sys; sys.modules['torch'] = None; from gnnscope.cli import main; main()"
    command = [sys.executable, "-c", code, *arguments.split()]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (gs.__version__ if arguments == "--version" else "Usage: gnnscope") in printed


def test_explain_writes_the_page_that_report_draws_later(run):
    names = ["--class-names", 'few, "many, really"', "--seed", "0"]
    status, printed, _ = run("explain", "mine.py:graphs", "-o", "a.html", "-o", "b.json", *names)
    expected = gs.explain(
        examples.count_of_type_zero,
        examples.typed_trees(),
        n=2,
        class_names=["few", "many, really"],
    )
    assert status == 0 and repr(expected) in printed and gs.load("b.json") == expected
    assert run("report", "b.json", "-q")[:2] == (0, "")
    assert Path("b.html").read_bytes() == Path("a.html").read_bytes()


def test_path_options_reach_the_explainer(run):
    folder = Path.cwd()
    options = (
        "--target author --index test_mask --node-names paper=article --budget 5 --max-paths 2"
    )
    assert run("explain", "mine:academic", "-o", "a.json", "-q", *options.split()) == (0, "", "")
    sets = gs.load(folder / "a.json").sets
    assert (sets.run["predictions"], sets.run["node_names"]) == (32, {"paper": "article"})
    assert sets.max_paths == 2 and sets.evaluations <= 5


def test_a_scheduler_gives_the_same_ranking(run):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_port": 0, "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    folder = Path.cwd()
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, **local
    ) as cluster:
        options = ["--scheduler", cluster.scheduler_address, "--budget", "3", "-o", "a.json", "-q"]
        assert run("explain", "mine.py:academic", *options)[0] == 0
        assert cluster.scheduler.n_tasks > 0
    expected = examples.path_explainer().rank().to_frame()
    pd.testing.assert_frame_equal(gs.load(folder / "a.json").ranking.to_frame(), expected)


def test_ctrl_c_leaves_the_earlier_page(run):
    Path("report.html").write_text("earlier")
    status, _, errors = run("explain", "mine.py:interrupted")
    assert status == 130 and "Traceback" not in errors
    assert Path("report.html").read_text() == "earlier"


def test_a_model_that_the_script_pickled_whole_loads(run):
    assert run("explain", "mine.py:pickled_by_running_the_script", "--target", "1")[0] == 0
    assert "class 1" in Path("report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("explain", "Missing argument"),
        ("explian", "No such command"),
        ("explain mine.py", "as in mine.py:load"),
        ("explain mien.py:graphs", "Did you mean 'mine.py'"),
        ("explain mien:graphs", "no module 'mien'"),
        ("explain mine.py:graph", "Did you mean 'graphs'"),
        ("explain mine.py:needs", "without arguments"),
        ("explain mine.py:only_a_model", "must return (model, data)"),
        ("explain mine.py:swapped", "returns (data, model)"),
        ("explain mine.py:broken -o a.pdf", "End the name in .html"),
        ("explain mine.py:broken -o missing/a.html", "does not exist"),
        ("explain mine.py:graphs -n 0", "'-n'"),
        ("explain mine.py:graphs --depth 2", "does not apply"),
        ("explain mine.py:graphs --scheduler=", "needs an address"),
        ("explain mine.py:one_column", "--mode"),
        ("explain mine.py:academic --target auther", "Did you mean 'author'"),
        ("explain mine.py:academic --index val_mask", "test_mask"),
        ("report missing.json", "No such file"),
        ("report mine.py", "not JSON"),
        ("demo cora", "'mutag'"),
        ("demo --data-root .", "goes with a real dataset"),
        ("demo dblp --data-root .", "no whole copy of DBLP"),
    ],
)
def test_a_mistake_gives_one_line(run, arguments, cause):
    folder = Path.cwd()
    status, printed, errors = run(*arguments.split())
    assert status != 0 and printed == "" and errors.count("\n") == 1
    assert errors.startswith("gnnscope: ") and cause in errors
    assert not list(folder.glob("*.html"))


@pytest.mark.parametrize(
    ("source", "where", "error"),
    [
        ("mine.py:broken", "in broken", "ZeroDivisionError"),
        ("mine.py:broken_model", "in forward", "ZeroDivisionError"),
        ("typo.py:load", 'typo.py", line 1', "SyntaxError"),
    ],
)
def test_an_error_in_the_script_keeps_its_traceback(run, source, where, error):
    status, _, errors = run("explain", source, "-q")
    assert status != 0 and where in errors and error in errors and "typer" not in errors

import signal
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

import gnnscope as gs
from gnnscope.cli import main
from gnnscope.overview import Report
from gnnscope.paths.checkpoint import Checkpoint
from gnnscope.report import page
from gnnscope.storage import store
from tests.report import examples

WITHOUT_TORCH = """
import sys
from gnnscope.cli import main
try:
    main()
finally:
    assert "torch" not in sys.modules
"""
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

def streamed():
    model, data = examples.academic_model()
    batch = data.clone()
    batch["author"].batch_size = 7
    return model, iter([batch])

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

def exits():
    raise SystemExit(0)

def empty_weights():
    pickle.loads(b"")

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


LAYERS = """
from torch_geometric.nn import MessagePassing

class Doubling(MessagePassing):
    def forward(self, x, edge_index):
        return x + self.propagate(edge_index, x=x)

    def message(self, x_j):
        return 2 * x_j
"""
NETWORK = """
import torch
import layers
from torch_geometric.data import Data

class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = layers.Doubling()

    def forward(self, x, edge_index):
        return self.conv(self.conv(x, edge_index), edge_index)

def load():
    x, nodes = torch.arange(120.0).sin().view(40, 3), torch.arange(40)
    return Network(), Data(x=x, edge_index=torch.stack([nodes, nodes.roll(1)]))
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
    for name in ("mine", "beside", "typo", "layers", "network"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("arguments", ["--help", "--version", "explain --help", ""])
def test_help_and_version_answer_without_torch(arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments.split()]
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


def test_workers_run_a_model_whose_files_they_lack(run, client):
    Path("layers.py").write_text(LAYERS)
    Path("network.py").write_text(NETWORK)
    tasks = client.cluster.scheduler.n_tasks
    on_cluster = ["--scheduler", client.scheduler.address, "-o", "a.json"]
    assert run("explain", "network.py:load", *on_cluster)[0] == 0
    assert client.cluster.scheduler.n_tasks > tasks
    assert run("explain", "network:load", "-o", "b.json")[0] == 0
    pd.testing.assert_frame_equal(*(gs.load(f).ranking.to_frame() for f in ("a.json", "b.json")))


def test_ctrl_c_leaves_the_earlier_page(run):
    Path("report.html").write_text("earlier")
    status, _, errors = run("explain", "mine.py:interrupted")
    assert status == 130 and "Traceback" not in errors
    assert Path("report.html").read_text() == "earlier"


def test_relations_are_labelled_by_name(run):
    folder = Path.cwd()
    options = "--edge-names to=with --budget 1 -o a.json -q"
    assert run("explain", "mine.py:academic", *options.split())[0] == 0
    labels = gs.load(folder / "a.json").ranking.run["edge_names"]
    assert labels == dict.fromkeys(examples.academic_model()[1].edge_types, "with")


def test_a_stream_of_mini_batches_takes_a_target(run):
    options = "--target author --budget 1 -o a.json -q"
    assert run("explain", "mine.py:streamed", *options.split())[0] == 0
    assert gs.load("a.json").ranking.run["predictions"] == 7


def cuts_in(checkpoint):
    with closing(sqlite3.connect(checkpoint)) as db:
        return db.execute("SELECT count(*) FROM cuts").fetchone()[0]


def test_after_ctrl_c_the_checkpoint_resumes_to_the_same_report(run, monkeypatch):
    folder, written, write = Path.cwd(), [], Checkpoint.write

    def write_then_interrupt(self, part, states, tallies):
        write(self, part, states, tallies)
        written.extend(states)
        if is_first_run:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Checkpoint, "write", write_then_interrupt)
    command = ["explain", "mine.py:academic", "--checkpoint=cuts", "--budget=25", "-o", "a.json"]
    is_first_run, before = True, set(folder.iterdir())
    assert run(*command)[0] == 130
    kept = cuts_in(folder / "cuts")
    assert kept > 0 and set(folder.iterdir()) - before <= {folder / "cuts", folder / "__pycache__"}

    is_first_run = False
    monkeypatch.chdir(folder)
    assert run(*command)[0] == 0
    assert len(written) == len(set(written)) == cuts_in(folder / "cuts") > kept
    whole = gs.explain(*examples.academic_model(), budget=25)
    assert gs.load(folder / "a.json") == whole


def test_a_file_that_cannot_be_written_does_not_cost_the_others(run, monkeypatch):
    def full_for_json(path, content):
        if path.suffix == ".json":
            raise OSError(28, "No space left on device")
        path.write_bytes(content)

    examples.path_report().save("a.json")
    monkeypatch.setattr(store, "write_whole", full_for_json)
    status, printed, errors = run("report", "a.json", "-o", "b.json", "-o", "b.html")
    assert status == 1 and "b.json: No space left" in errors
    assert "Cutting" in printed and "b.json" not in printed and Path("b.html").exists()


def test_report_copies_the_data_whole(run):
    examples.graph_report().save("a.json")
    assert run("report", "a.json", "-o", "b.json", "-o", "b.html")[0] == 0
    assert gs.load("b.json") == examples.graph_report()


def test_a_saved_report_is_drawn_without_torch(tmp_path):
    both = Report("Both", "", (examples.molecule_report(), examples.path_report()))
    both.save(tmp_path / "a.json")
    command = [sys.executable, "-c", WITHOUT_TORCH, "report", tmp_path / "a.json", "-q"]
    subprocess.run(command, check=True)
    assert (tmp_path / "a.html").read_text("utf-8") == page(both)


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
        ("explain mine.py:exits", "exited (0) before it returned"),
        ("explain mine.py:graphs --checkpoint cuts", "plain graphs. Leave it out"),
        ("explain mine.py:swapped", "returns (data, model)"),
        ("explain mine.py:broken -o a.pdf", "End the name in .html"),
        ("explain mine.py:broken -o missing/a.html", "does not exist"),
        ("explain mine.py:graphs -n 0", "'-n'"),
        ("explain mine.py:graphs --depth 2", "does not apply"),
        ("explain mine.py:graphs --scheduler=", "needs an address"),
        ("explain mine.py:one_column", "--mode"),
        ("explain mine.py:academic --target auther", "Did you mean 'author'"),
        ("explain mine.py:academic --index val_mask", "test_mask"),
        ("explain mine.py:academic --target term --index test_mask", "no 'test_mask'"),
        ("explain mine.py:graphs --index test_mask", "index= does not apply"),
        ("explain mine.py:academic --edge-names too=of", "no relation 'too'"),
        ("explain mine.py:broken --checkpoint missing/cuts", "does not exist"),
        ("explain mine.py:broken --checkpoint report.html", "both the checkpoint and an output"),
        ("explain mine.py:academic --checkpoint beside.py", "cannot be used as a checkpoint"),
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
        ("mine.py:empty_weights", "in empty_weights", "EOFError"),
        ("typo.py:load", 'typo.py", line 1', "SyntaxError"),
    ],
)
def test_an_error_in_the_script_keeps_its_traceback(run, source, where, error):
    status, _, errors = run("explain", source, "-q")
    assert status != 0 and where in errors and error in errors and "typer" not in errors

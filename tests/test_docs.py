"""The manual's examples run, its links lead somewhere, and its commands exist."""

import inspect
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
import torch
import typer
from matplotlib import pyplot

import gnnscope as gs
from gnnscope.cli import commands, main
from gnnscope.demo.run import Demo
from tests.paths import zoo
from tests.report import examples

ROOT = Path(__file__).parents[1]
PAGES = {
    file.relative_to(ROOT).as_posix(): file.read_text("utf-8")
    for file in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# They install software, or need SLURM.
CANNOT_RUN = ("pip ", "dask ", "srun ", "python explain.py")
MY_PROJECT = """
from gnnscope.demo import training
from tests.report import examples

def load_graph():
    return examples.academic_model()[1]

def MyModel():
    return training.new_node_classifier(load_graph(), "author")
"""


@pytest.fixture
def reader(tmp_path, monkeypatch):
    """What the examples take for granted: a model, its data, and a folder with their files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)
    # The demo's own tests train its models. Here its command lines need only reach it.
    for name in ("generated", *commands.RealSet):
        monkeypatch.setattr(Demo, name, lambda self: examples.path_report())
    model, data = examples.academic_model()
    Path("my_project.py").write_text(MY_PROJECT)
    torch.save(model.state_dict(), "weights.pt")
    torch.save(data, "batch.pt")
    yield {
        "__name__": "__main__",
        "gs": gs,
        "model": model,
        "data": data,
        "ranking": examples.path_report().ranking,
        "batch_files": [tmp_path / "batch.pt"],
    }
    pyplot.close("all")
    vars(sys.modules["__main__"]).pop("__getattr__", None)
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


def share_the_cluster(client, monkeypatch):
    """An example's own cluster is the suite's, which stays on the loopback."""
    real = type(client.cluster)

    def shared(**keywords):
        assert keywords.keys() <= inspect.signature(real).parameters.keys()
        return client.cluster

    monkeypatch.setattr("dask.distributed.LocalCluster", shared)


def run_command(line, monkeypatch):
    words = shlex.split(line, comments=True)
    if not words or line.startswith(CANNOT_RUN):
        return
    if words[0] == "gnnscope":
        monkeypatch.setattr(sys, "argv", words)
        with pytest.raises(SystemExit) as exit:
            main()
        assert not exit.value.code, line
    elif words[0] == "make":
        subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
    else:  # benchmarks take minutes; another test checks that they exist
        assert "python -m benchmarks." in line, f"No test runs {line!r}"


def check_the_planted_path(names, printed):
    assert printed == "author-paper-conference-paper-author\n"
    assert len(names["why"].to_frame()) > 0


def check_the_rule(names, printed):
    assert (
        gs.PathExplainer(names["AllRelations"](), zoo.hetero_graph(), "author").engine == "traced"
    )


def check_the_page(names, printed):
    assert "Cutting author-paper" in Path("report.html").read_text("utf-8")


def check_the_command(names, printed):
    assert Path("again.html").exists() and gs.load("report.json").ranking.run["predictions"] == 32
    assert "“A”" in Path("report.html").read_text("utf-8")


def check_the_motif(names, printed):
    assert names["ex"].motifs("red").to_frame()["cause"].any()


def check_the_cluster(names, printed):
    assert len(names["sets"].to_frame()) > 0 and names["ranking"].evaluations > 0


CHECKS = {
    "README.md": check_the_page,
    "docs/command.md": check_the_command,
    "docs/graphs.md": check_the_motif,
    "docs/models.md": check_the_rule,
    "docs/paths.md": check_the_planted_path,
    "docs/report.md": check_the_page,
    "docs/scaling.md": check_the_cluster,
}


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if BLOCK.search(text)])
def test_examples_run(page, reader, request, monkeypatch, capsys):
    """In order, as one program. A block that opens with `# name.py` is that file."""
    names, given = reader, {}
    if "LocalCluster(" in PAGES[page]:
        given["client"] = request.getfixturevalue("client")
        share_the_cluster(given["client"], monkeypatch)
    for language, block in BLOCK.findall(PAGES[page]):
        if language == "sh":
            for line in block.replace("\\\n", " ").splitlines():
                run_command(line, monkeypatch)
        elif file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        else:
            names |= given
            exec(compile(block, page, "exec"), names)
    if page in CHECKS:
        CHECKS[page](names, capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES)
def test_links_and_benchmarks_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", PAGES[page])):
        file = (ROOT / page).parent / path if path else ROOT / page
        assert file.exists(), path
        headings = (
            re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE) if anchor else [""]
        )
        words = (re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings)
        assert anchor in [text.lower().replace(" ", "-") for text in words]
    for module in re.findall(r"python -m (benchmarks[\w.]*\w)", PAGES[page]):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module


def test_the_readme_leads_to_every_page():
    assert set(re.findall(r"\((docs/[\w-]+\.md)", PAGES["README.md"])) == set(PAGES) - {"README.md"}


def test_every_option_is_documented():
    documented = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", PAGES["docs/command.md"]))
    for name, command in typer.main.get_command(commands.app).commands.items():
        for option in command.params:
            assert option.param_type_name == "argument" or documented & set(option.opts), name

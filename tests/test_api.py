"""docs/api.md names every public name and keyword, and nothing else."""

import dataclasses
import inspect
import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest

import gnnscope as gs
from gnnscope import report
from gnnscope.graphs.results import GraphTable
from gnnscope.overview.of_graphs import explain_graphs
from gnnscope.overview.of_paths import explain_paths
from gnnscope.results import Result
from gnnscope.storage.values import RECORDS
from tests.report import examples

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
RESULTS = [
    getattr(import_module(module), name)
    for module, name in RECORDS.values()
    if name not in ("Legend", "Sketch")
]


def code(text):
    return set(re.findall(r"`([^`]+)`", text))


def parameters(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature([p for p in bare if p.name != "self"])).replace("'", '"')


def spelled(owner, names):
    """Methods with their parameters, and other members by name."""
    members = {name: getattr(owner, name, None) for name in names if not name.startswith("_")}
    return {name + (parameters(m) if inspect.isroutine(m) else "") for name, m in members.items()}


def test_top_level_names():
    members = {name: getattr(gs, name) for name in gs.__all__}
    assert {span for span in code(PAGE) if span.startswith("gs.")} == {
        f"gs.{name}{'' if name.endswith('Error') else parameters(member)}"
        for name, member in members.items()
    }


def test_the_keywords_that_explain_adds():
    for analyses in (explain_graphs, explain_paths):
        own = parameters(analyses).partition("seed, ")[2].removesuffix(", **keywords)")
        assert own in code(PAGE)


def test_plot_functions():
    named = {span for span in code(PAGE) if span.startswith("gnnscope.report.")}
    plots = [name for name in report.__all__ if name.startswith("plot_")]
    assert named == {f"gnnscope.report.{call}" for call in spelled(report, plots)}


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("PathExplainer", examples.path_explainer),
        (
            "GraphExplainer",
            lambda: gs.GraphExplainer(examples.count_of_type_zero, examples.typed_trees()),
        ),
        ("Result", lambda: Result),
    ],
)
def test_methods_and_attributes(name, make):
    table, owner = PAGE.partition(f"| `{name}` | Gives |\n")[2].partition("\n\n")[0], make()
    first_column = " ".join(row.split(" | ")[0] for row in table.splitlines())
    assert code(first_column) == spelled(owner, dir(owner))


def members(kind):
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return spelled(kind, {*dir(kind), *(field.name for field in fields)})


@pytest.mark.parametrize("kind", [*RESULTS, GraphTable], ids=attrgetter("__name__"))
def test_members_of_results(kind):
    base = GraphTable if GraphTable in kind.__bases__ else Result
    (row,) = re.findall(rf"^\| `{kind.__name__}` \| (.*)$", PAGE, flags=re.MULTILINE)
    assert code(row) == members(kind) - members(base)
